#pragma once

#include <array>
#include <cstdint>

#include "core/portable.h"
#include "cpu/backend.h"
#include "cuda/backend.h"

namespace samebits::ops::segments {

/// Sorts positions 0 to `count` - 1 by their keys, stably, and makes a segment of each run of one
/// key. No key is above `dropped`, and those equal to it end up in no segment.
struct Grouping {
  int64_t count;  ///< At least 1.
  int64_t dropped;
  /// Two arrays of each, which trade places. The first keys are the input.
  std::array<int64_t*, 2> keys;
  std::array<int64_t*, 2> positions;
  int64_t* bounds;  ///< With room for `count` + 1.
  int64_t* bound_count;

  /// Once sorted: whether a segment begins at `k`, or the last one ends there.
  SAMEBITS_SHARED bool operator()(int64_t k) const {
    return k == 0 || keys[0][k - 1] != (k < count ? keys[0][k] : dropped);
  }
};

/// Afterwards, the first array of each pair is the sorted one.
void group(const Cpu& backend, Grouping& job);
void group(const Cuda& backend, Grouping& job);

}  // namespace samebits::ops::segments
