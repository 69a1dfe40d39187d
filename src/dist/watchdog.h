#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "cuda/backend.h"
#include "samebits/communicator.h"

namespace samebits::dist {

/// Ends the process if a transfer on the GPU stalls or fails. No caller is waiting who could take
/// an exception, and cancelling the transfer would let later kernels run on garbage. Its thread
/// makes no CUDA call, since that could queue behind the stall.
class Watchdog {
 public:
  /// `failure()` is asked now and then, and gives a reason or nothing.
  Watchdog(const Cuda& backend, int rank, Timeout timeout, std::function<std::string()> failure);

  /// Each is called before and after what it watches: work on the stream, or a call on the host.
  void tick_on_stream(const Cuda& backend) const;
  void tick_on_host() { ++host_ticks_; }

 private:
  void run(const std::stop_token& stop) const;

  int rank_;
  Timeout timeout_;
  std::function<std::string()> failure_;
  std::shared_ptr<volatile uint64_t> stream_ticks_;  ///< In pinned memory, so replays count too.
  std::atomic<uint64_t> host_ticks_ = 0;
  std::jthread thread_;
};

}  // namespace samebits::dist
