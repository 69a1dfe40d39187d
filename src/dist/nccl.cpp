// The transport over NCCL. Transfers run on a stream of their own, beside the caller's, and nothing
// waits on the host. Whatever is in host memory goes over the bootstrap communicator.

#include "dist/nccl.h"

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>

#include "cuda/event.h"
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
    // NCCL would wait for every graph that has captured it to go, and those need the watchdog too.
    if (comm_ == nullptr || was_captured_ || cudaStreamQuery(stream_) != cudaSuccess) {
      [[maybe_unused]] const Watchdog* kept = watchdog_.release();
      return;
    }
    watchdog_.reset();
    abort_(comm_);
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
    was_captured_ |= caller.is_capturing();
    cuda::Event(caller).order_before(own);
    watchdog.tick_on_stream(own);
    // The first message to a peer waits here for a connection.
    watchdog.tick_on_host();
    const int status = enqueue(exchange);
    watchdog.tick_on_host();
    watchdog.tick_on_stream(own);
    verify(check, status, "a transfer over NCCL");
    ended_.emplace(own);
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
    const auto watched = std::make_shared<std::atomic<Nccl::Comm>>();
    watchdog_ = std::make_unique<Watchdog>(backend, rank(), timeout_,
                                           [watched] { return failure_of(*watched); });
    Nccl::Comm comm = nullptr;
    watchdog_->tick_on_host();
    const int status = nccl().comm_init_rank(&comm, size(), id, rank());
    watchdog_->tick_on_host();
    verify(check, status, "ncclCommInitRank");
    *watched = comm_ = comm;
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

  static std::string failure_of(Nccl::Comm comm) {
    int status = 0;
    if (comm != nullptr) nccl().get_async_error(comm, &status);
    return status == 0 || status == Nccl::kInProgress ? "" : nccl().error_string(status);
  }

  Communicator bootstrap_;
  Timeout timeout_;
  Device device_;
  Stream stream_ = nullptr;
  Nccl::Comm comm_ = nullptr;
  Nccl::Function<Nccl::Comm> abort_ = nccl().comm_abort;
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
