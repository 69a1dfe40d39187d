#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "cuda/event.h"
#include "samebits/communicator.h"

namespace samebits::dist {

/// Ends the process if a transfer on the GPU stalls or fails. No caller is waiting who could take
/// an exception, and cancelling the transfer would let later kernels run on garbage.
class Watchdog {
 public:
  /// `failure()` is asked now and then, and gives a reason or nothing.
  Watchdog(int rank, Timeout timeout, std::function<std::string()> failure);

  /// The clock runs from when `begun` is done until `ended` is.
  void watch(cuda::Event begun, cuda::Event ended);
  /// For a call on the host, from now until `rest`.
  void watch_call();
  void rest();

 private:
  using Clock = std::chrono::steady_clock;

  void run(const std::stop_token& stop);
  bool is_overdue();

  int rank_;
  Timeout timeout_;
  std::function<std::string()> failure_;
  std::mutex mutex_;
  std::deque<std::pair<cuda::Event, cuda::Event>> transfers_;
  std::optional<Clock::time_point> transfer_began_;
  std::optional<Clock::time_point> call_began_;
  std::jthread thread_;
};

}  // namespace samebits::dist
