#include "dist/watchdog.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <cstdlib>

namespace samebits::dist {

Watchdog::Watchdog(int rank, Timeout timeout, std::function<std::string()> failure)
    : rank_(rank),
      timeout_(timeout),
      failure_(std::move(failure)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Watchdog::watch(cuda::Event begun, cuda::Event ended) {
  const std::scoped_lock lock(mutex_);
  transfers_.emplace_back(std::move(begun), std::move(ended));
}

void Watchdog::watch_call() {
  const std::scoped_lock lock(mutex_);
  call_began_ = Clock::now();
}

void Watchdog::rest() {
  const std::scoped_lock lock(mutex_);
  call_began_.reset();
}

bool Watchdog::is_overdue() {
  while (!transfers_.empty() && transfers_.front().second.is_done()) {
    transfers_.pop_front();
    transfer_began_.reset();
  }
  const auto now = Clock::now();
  if (!transfer_began_ && !transfers_.empty() && transfers_.front().first.is_done())
    transfer_began_ = now;
  return now - std::min(transfer_began_.value_or(now), call_began_.value_or(now)) > timeout_;
}

void Watchdog::run(const std::stop_token& stop) {
  // Otherwise asking about an event would spoil another thread's graph capture.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  std::condition_variable_any never;
  std::unique_lock lock(mutex_);
  while (!never.wait_for(lock, stop, std::chrono::milliseconds(100),
                         [&] { return stop.stop_requested(); })) {
    std::string reason;
    try {
      reason = is_overdue() ? fmt::format("waited {} s for the other ranks", timeout_.count())
                            : failure_();
    } catch (const Error&) {
      return;  // The CUDA context is lost or closing, and the caller's next call says so.
    }
    if (reason.empty()) continue;
    fmt::print(stderr, "samebits: rank {} {}, and ends the process\n", rank_, reason);
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace samebits::dist
