#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace samebits::dist {

class Transport;

/// How long a rank waits for the others before it ends the job.
using Timeout = std::chrono::duration<double>;
inline constexpr Timeout kDefaultTimeout{600};

/// One rank's handle on its group. Copies refer to the same rank. Making one is collective, and a
/// rank makes one call at a time on it.
class Communicator {
 public:
  explicit Communicator(std::shared_ptr<Transport> transport) : transport_(std::move(transport)) {}

  /// A duplicate of the communicator whose `MPI_Comm_c2f` is `handle`, or of MPI_COMM_WORLD. It
  /// loads Open MPI or MPICH, and starts it if need be. Device arrays pass through host memory.
  static Communicator mpi(std::optional<int> handle = {}, Timeout timeout = kDefaultTimeout);

  /// The same ranks, with NCCL for device arrays. Each rank keeps to one GPU.
  static Communicator nccl(const Communicator& bootstrap, Timeout timeout = kDefaultTimeout);

  int rank() const;
  int size() const;

  /// Collective. Host memory for a result that ranks on one host write into directly.
  std::shared_ptr<void> allocate(int64_t bytes) const;

  Transport& transport() const { return *transport_; }

 private:
  std::shared_ptr<Transport> transport_;
};

/// Calls `body` on `ranks` new threads, which share out `num_threads()`, and waits for them. If a
/// rank throws, the others' collectives fail, and the first exception is rethrown here.
void run_threads(int ranks, const std::function<void(const Communicator&)>& body);

}  // namespace samebits::dist
