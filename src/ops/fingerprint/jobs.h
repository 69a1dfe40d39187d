// Cuts grids into columns, one for each thread of a GPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/fingerprint/grids.h"

namespace samebits::ops::fingerprint {

inline constexpr int kThreads = 256;
inline constexpr int kResidentBlocks = 2;
inline constexpr int kPacketBytes = 16;
inline constexpr int kLoadsInFlight = 7;
/// The most rows that a thread is meant to have. Rounding may double them.
inline constexpr int kTargetDepth = 640;

struct Job {
  Grid grid;
  /// A row's columns start at the multiple of this that is before it. It is 1 where a row is read
  /// as one element.
  uint32_t alignment;
  uint32_t columns;
  uint32_t spacing;  ///< Between a thread's rows. The threads sweep through memory side by side.
  uint32_t depth;    ///< The most rows that a thread has.
};

SAMEBITS_SHARED int64_t thread_count(const Job& job) {
  return job.grid.planes.count * job.spacing * job.columns;
}

inline int64_t block_count(const Job& job) { return ceil_div(thread_count(job), kThreads); }

/// Whether its rows cut across packets or global words.
bool is_ragged(const Grid& grid);

/// Each has fewer than 2^32 threads.
std::vector<Job> plan_jobs(std::span<const Grid> grids, int multiprocessors);

}  // namespace samebits::ops::fingerprint
