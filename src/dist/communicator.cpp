#include "dist/agreement.h"
#include "dist/nccl.h"
#include "dist/transport.h"

namespace samebits::dist {

int Communicator::rank() const { return transport_->rank(); }

int Communicator::size() const { return transport_->size(); }

std::shared_ptr<void> Communicator::allocate(int64_t bytes) const {
  constexpr Check kCheck("empty");
  agree(kCheck, *this, {}, {}, [&] {
    if (bytes < 0) kCheck.value_error("a size of 0 or more", bytes);
    return "shared memory";
  });
  return transport_->allocate(kCheck, bytes);
}

Communicator Communicator::nccl([[maybe_unused]] const Communicator& bootstrap,
                                [[maybe_unused]] Timeout timeout) {
#if SAMEBITS_WITH_CUDA
  return Communicator(make_nccl_transport(bootstrap, timeout));
#else
  Check("Communicator.nccl").value_error("a build of samebits with CUDA", "one without");
#endif
}

}  // namespace samebits::dist
