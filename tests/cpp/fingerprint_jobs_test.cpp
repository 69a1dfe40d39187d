#include <gtest/gtest.h>

#include <cstdint>

#include "ops/fingerprint/jobs.h"

namespace samebits::ops::fingerprint {
namespace {

// Broadcast arrays can be far larger than any memory.
TEST(FingerprintJobs, CoverAHugeGridWithThreadsThatCanBeCounted) {
  const int64_t rows = (int64_t{1} << 45) + 3;
  const Grid grid{nullptr, 0, 48, {rows, 0, 48}, {}, 0};
  int64_t position = 0;
  for (const Job& job : plan_jobs({&grid, 1}, 132)) {
    EXPECT_LE(thread_count(job), UINT32_MAX);
    EXPECT_GE(int64_t{job.spacing} * job.depth, job.grid.rows.count);
    EXPECT_EQ(job.grid.position, position);
    position += job.grid.bytes();
  }
  EXPECT_EQ(position, grid.bytes());
}

}  // namespace
}  // namespace samebits::ops::fingerprint
