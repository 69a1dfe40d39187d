#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "cuda/launch.cuh"
#include "dist/watchdog.h"

namespace samebits::dist {
namespace {

using Clock = std::chrono::steady_clock;

__global__ void tick_kernel(volatile uint64_t* ticks) {
  cuda::wait_for_turn();
  *ticks = *ticks + 1;
  __threadfence_system();
}

std::shared_ptr<volatile uint64_t> new_counter(const Cuda& backend) {
  uint64_t* counter = nullptr;
  backend.check(cudaMallocHost(&counter, sizeof(*counter)), "cudaMallocHost");
  *counter = 0;
  return std::shared_ptr<uint64_t>(counter, cudaFreeHost);
}

/// Follows a count of ticks, which is odd while something is under way.
struct Stopwatch {
  Timeout stalled_for(uint64_t ticks) {
    if (std::exchange(last_ticks, ticks) != ticks || ticks % 2 == 0) since = Clock::now();
    return Clock::now() - since;
  }

  uint64_t last_ticks = 0;
  Clock::time_point since;
};

}  // namespace

Watchdog::Watchdog(const Cuda& backend, int rank, Timeout timeout,
                   std::function<std::string()> failure)
    : rank_(rank),
      timeout_(timeout),
      failure_(std::move(failure)),
      stream_ticks_(new_counter(backend)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Watchdog::tick_on_stream(const Cuda& backend) const {
  cuda::launch(backend, tick_kernel, {1, 1}, stream_ticks_.get());
}

void Watchdog::run(const std::stop_token& stop) const {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  Stopwatch stream;
  Stopwatch host;
  while (!never.wait_for(lock, stop, std::chrono::milliseconds(100),
                         [&] { return stop.stop_requested(); })) {
    const Timeout stall =
        std::max(stream.stalled_for(*stream_ticks_), host.stalled_for(host_ticks_));
    if (stall > timeout_) {
      fprintf(stderr, "samebits: rank %d waited %g s for the other ranks, and ends the process\n",
              rank_, timeout_.count());
    } else if (const std::string reason = failure_(); !reason.empty()) {
      fprintf(stderr, "samebits: rank %d lost a rank (%s), and ends the process\n", rank_,
              reason.c_str());
    } else {
      continue;
    }
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace samebits::dist
