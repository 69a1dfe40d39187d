// The transport over NCCL. Transfers run on a stream of their own, beside the caller's, and nothing
// waits on the host. Whatever is in host memory goes over the bootstrap communicator.

#include "dist/nccl.h"

#include <cuda_runtime_api.h>

#include <array>
#include <cstdlib>
#include <mutex>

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
  static constexpr std::array kNames{"libnccl.so.2"};

  template <class... Parameters>
  using Function = int (*)(Parameters...);

  Library library{kCheck, kNames};
  Function<UniqueId*> get_unique_id = library["ncclGetUniqueId"];
  Function<Comm*, int, UniqueId, int> comm_init_rank = library["ncclCommInitRank"];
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

/// One thread at a time may use an NCCL communicator.
struct Connection {
  std::string failure() {
    int status = 0;
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock || comm == nullptr) return "";
    if (const int asked = nccl().get_async_error(comm, &status); asked != 0) status = asked;
    return status == 0 ? "" : nccl().error_string(status);
  }

  std::mutex mutex;
  Nccl::Comm comm = nullptr;
};

class NcclTransport final : public Transport {
 public:
  NcclTransport(Communicator bootstrap, Timeout timeout)
      : bootstrap_(std::move(bootstrap)), timeout_(timeout) {}

  /// Ending an NCCL communicator is collective, which a destructor can't be. So it stays, and with
  /// it the watchdog, for work that is still queued or in a graph.
  ~NcclTransport() override { [[maybe_unused]] const Watchdog* kept = watchdog_.release(); }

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
    progress_.record(caller).order_before(own);
    watchdog.tick_on_stream(own);
    // The first message to a peer waits here for a connection.
    watchdog.tick_on_host();
    const int status = enqueue(exchange);
    watchdog.tick_on_host();
    watchdog.tick_on_stream(own);
    verify(check, status, "a transfer over NCCL");
    progress_.record(own);
  }

  void finish(const Site& site) override {
    if (site.device.is_cpu()) return host().finish(site);
    progress_.order_before(Cuda(site.check.op(), site.device, site.context));
  }

  Mailboxes* mailboxes() override { return host().mailboxes(); }

  std::span<const MutableView> share(const Site& site, uint64_t purpose, const View& x,
                                     const MutableView& out) override {
    return site.device.is_cpu() ? host().share(site, purpose, x, out)
                                : std::span<const MutableView>{};
  }

  void settle(const Site& site, std::exception_ptr failure) override {
    host().settle(site, failure);
  }

  bool always_shares(Device device) const override {
    return device.is_cpu() && host().always_shares(device);
  }

  std::shared_ptr<void> allocate(const Check& check, int64_t bytes) override {
    return host().allocate(check, bytes);
  }

 private:
  Transport& host() const { return bootstrap_.transport(); }

  /// The first device array says which GPU is this rank's.
  Watchdog& connect(const Check& check, const Cuda& backend) {
    if (connection_->comm != nullptr) {
      if (backend.device() != device_)
        check.value_error("arrays on " + to_string(device_) + ", as before", backend.device());
      return *watchdog_;
    }
    if (backend.is_capturing())
      check.value_error("one call outside a CUDA graph first, to connect the ranks", "none");
    struct {
      int status = 0;
      Nccl::UniqueId id{};
    } first;
    if (rank() == 0) first.status = nccl().get_unique_id(&first.id);
    all_gather(check, {reinterpret_cast<const char*>(&first), sizeof(first)})
        .front()
        .copy(reinterpret_cast<char*>(&first), sizeof(first));
    verify(check, first.status, "ncclGetUniqueId");
    device_ = backend.device();
    backend.check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
    watchdog_ = std::make_unique<Watchdog>(backend, rank(), timeout_,
                                           [watched = connection_] { return watched->failure(); });
    Nccl::Comm comm = nullptr;
    watchdog_->tick_on_host();
    const int status = nccl().comm_init_rank(&comm, size(), first.id, rank());
    watchdog_->tick_on_host();
    verify(check, status, "ncclCommInitRank");
    const std::scoped_lock lock(connection_->mutex);
    connection_->comm = comm;
    return *watchdog_;
  }

  /// Returns the first status that isn't success. A group always has to be closed.
  int enqueue(const Exchange& exchange) const {
    const std::scoped_lock lock(connection_->mutex);
    Nccl::Comm comm = connection_->comm;
    if (exchange.gathered != nullptr) {
      return nccl().all_gather(exchange.gathered + rank() * exchange.slot_bytes, exchange.gathered,
                               exchange.slot_bytes, Nccl::kUint8, comm, stream_);
    }
    int status = nccl().group_start();
    const auto note = [&](int next) { status = status != 0 ? status : next; };
    for (const auto& [peer, data, bytes] : exchange.sends)
      note(nccl().send(data, bytes, Nccl::kUint8, peer, comm, stream_));
    for (const auto& [peer, data, bytes] : exchange.receives)
      note(nccl().recv(data, bytes, Nccl::kUint8, peer, comm, stream_));
    note(nccl().group_end());
    return status;
  }

  Communicator bootstrap_;
  Timeout timeout_;
  Device device_;
  Stream stream_ = nullptr;
  std::shared_ptr<Connection> connection_ = std::make_shared<Connection>();
  cuda::Event progress_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace

std::shared_ptr<Transport> make_nccl_transport(const Communicator& bootstrap, Timeout timeout) {
  agree(kCheck, bootstrap, {}, {}, [&] {
    checked_timeout(kCheck, timeout);
    // It would let a call return before its work is on the stream.
    if (const char* blocks = getenv("NCCL_COMM_BLOCKING"); blocks != nullptr && *blocks == '0')
      kCheck.value_error("NCCL_COMM_BLOCKING to be 1 or unset", blocks);
    nccl();
    return "ranks";
  });
  return std::make_shared<NcclTransport>(bootstrap, timeout);
}

}  // namespace samebits::dist
