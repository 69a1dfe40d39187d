// The transport over NCCL. Transfers run on a stream of their own, beside the caller's, and nothing
// waits on the host. Whatever is in host memory goes over the bootstrap communicator.

#include "dist/nccl.h"

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>

#include "dist/agreement.h"
#include "dist/library.h"
#include "dist/processes.h"
#include "dist/watchdog.h"

namespace samebits::dist {
namespace {

constexpr Check kCheck("Communicator.nccl");

/// The part of nccl.h that we use, which has been stable since NCCL 2.7.
struct Nccl {
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  using Comm = void*;
  static constexpr int kUint8 = 1;
  static constexpr int kInProgress = 7;
  static constexpr std::array kNames{"libnccl.so.2"};

  template <class... Parameters>
  using Function = int (*)(Parameters...);

  Library library{kCheck, kNames};
  Function<UniqueId*> get_unique_id = library["ncclGetUniqueId"];
  Function<Comm*, int, UniqueId, int> comm_init_rank = library["ncclCommInitRank"];
  Function<Comm> comm_abort = library["ncclCommAbort"];
  Function<Comm, int*> get_async_error = library["ncclCommGetAsyncError"];
  Function<> group_start = library["ncclGroupStart"];
  Function<> group_end = library["ncclGroupEnd"];
  Function<const void*, size_t, int, int, Comm, Stream> send = library["ncclSend"];
  Function<void*, size_t, int, int, Comm, Stream> recv = library["ncclRecv"];
  Function<const void*, void*, size_t, int, Comm, Stream> all_gather = library["ncclAllGather"];
  const char* (*error_string)(int) = library["ncclGetErrorString"];
};

const Nccl& nccl() {
  static const Nccl kLibrary;
  return kLibrary;
}

void verify(const Check& check, int status, const char* call) {
  if (status == 0) return;
  throw Error(Error::Kind::Runtime,
              fmt::format("{}: {} failed: {}", check.op(), call, nccl().error_string(status)));
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(Communicator bootstrap, Timeout timeout)
      : bootstrap_(std::move(bootstrap)), timeout_(timeout) {}

  ~NcclTransport() override {
    // NCCL waits for every graph that has captured it to be destroyed, which may be never.
    if (comm_ == nullptr || was_captured_ || cudaStreamQuery(stream_) != cudaSuccess) return;
    watchdog_.reset();
    nccl().comm_abort(comm_);
    cudaStreamDestroy(stream_);
  }

  int rank() const override { return bootstrap_.rank(); }
  int size() const override { return bootstrap_.size(); }

  std::vector<std::string> all_gather(const Check& check, const std::string& message) override {
    return host().all_gather(check, message);
  }

  void start(const Site& site, const Exchange& exchange) override {
    if (site.device.is_cpu()) return host().start(site, exchange);
    const Check& check = site.check;
    const Cuda caller(check.op(), site.device, site.context);
    Watchdog& watchdog = connect(check, caller);
    const Cuda own(check.op(), site.device, {stream_});
    const cuda::Event begun(caller);
    begun.order_before(own);
    // The first message to a peer waits here for a connection.
    watchdog.watch_call();
    const int status = enqueue(exchange);
    watchdog.rest();
    verify(check, status, "a transfer over NCCL");
    const cuda::Event& ended = ended_.emplace(own);
    if (caller.is_capturing()) {
      was_captured_ = true;
    } else {
      watchdog.watch(begun, ended);
    }
  }

  void finish(const Site& site) override {
    if (site.device.is_cpu()) return host().finish(site);
    if (ended_) ended_->order_before(Cuda(site.check.op(), site.device, site.context));
  }

  std::vector<MutableView> share(const Site& site, const View& x, const MutableView& out) override {
    return site.device.is_cpu() ? host().share(site, x, out) : std::vector<MutableView>{};
  }

  void settle(const Site& site, std::exception_ptr failure) override {
    host().settle(site, failure);
  }

  std::shared_ptr<void> allocate(const Check& check, int64_t bytes) override {
    return host().allocate(check, bytes);
  }

 private:
  Transport& host() const { return bootstrap_.transport(); }

  /// The first device array says which GPU is this rank's.
  Watchdog& connect(const Check& check, const Cuda& backend) {
    if (comm_ != nullptr) {
      if (backend.device() != device_)
        check.value_error("arrays on " + to_string(device_) + ", as before", backend.device());
      return *watchdog_;
    }
    if (backend.is_capturing())
      check.value_error("one call outside a CUDA graph first, to connect the ranks", "none");
    Nccl::UniqueId id{};
    if (rank() == 0) verify(check, nccl().get_unique_id(&id), "ncclGetUniqueId");
    all_gather(check, rank() == 0 ? std::string(id.bytes.data(), id.bytes.size()) : "")
        .front()
        .copy(id.bytes.data(), id.bytes.size());
    device_ = backend.device();
    backend.check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
    watchdog_ = std::make_unique<Watchdog>(rank(), timeout_, [this] { return failure(); });
    watchdog_->watch_call();
    Nccl::Comm comm = nullptr;
    const int status = nccl().comm_init_rank(&comm, size(), id, rank());
    watchdog_->rest();
    verify(check, status, "ncclCommInitRank");
    comm_ = comm;
    return *watchdog_;
  }

  /// Returns the first status that isn't success. A group always has to be closed.
  int enqueue(const Exchange& exchange) const {
    if (exchange.gathered != nullptr) {
      return nccl().all_gather(exchange.gathered + rank() * exchange.slot_bytes, exchange.gathered,
                               exchange.slot_bytes, Nccl::kUint8, comm_, stream_);
    }
    int status = nccl().group_start();
    const auto note = [&](int next) { status = status != 0 ? status : next; };
    for (const auto& [peer, data, bytes] : exchange.sends)
      note(nccl().send(data, bytes, Nccl::kUint8, peer, comm_, stream_));
    for (const auto& [peer, data, bytes] : exchange.receives)
      note(nccl().recv(data, bytes, Nccl::kUint8, peer, comm_, stream_));
    note(nccl().group_end());
    return status;
  }

  std::string failure() const {
    int status = 0;
    if (comm_ != nullptr) nccl().get_async_error(comm_, &status);
    if (status == 0 || status == Nccl::kInProgress) return {};
    return fmt::format("lost a rank ({})", nccl().error_string(status));
  }

  Communicator bootstrap_;
  Timeout timeout_;
  Device device_;
  Stream stream_ = nullptr;
  std::atomic<Nccl::Comm> comm_ = nullptr;
  bool was_captured_ = false;
  std::optional<cuda::Event> ended_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace

std::shared_ptr<Transport> make_nccl_transport(const Communicator& bootstrap, Timeout timeout) {
  agree(kCheck, bootstrap, {}, {}, [&] {
    checked_timeout(kCheck, timeout);
    nccl();
    return "ranks";
  });
  return std::make_shared<NcclTransport>(bootstrap, timeout);
}

}  // namespace samebits::dist
