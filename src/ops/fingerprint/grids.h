// A sum can be taken in any order, so a shard is read in the order of its memory, as a few grids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "core/portable.h"
#include "core/positions.h"
#include "samebits/view.h"

namespace samebits::ops::fingerprint {

/// Steps in bytes: through local memory, and through the global tensor.
struct Axis {
  int64_t count = 1;
  int64_t step = 0;
  int64_t global_step = 0;
};

/// Addresses that are all in one allocation, and so safe to read.
struct Bounds {
  SAMEBITS_SHARED bool contain(const std::byte* first, int64_t size) const {
    return first >= begin && first + size <= end;
  }

  const std::byte* begin;
  const std::byte* end;
};

/// Planes of rows, each `width` bytes that are consecutive both in memory and globally.
struct Grid {
  int64_t bytes() const { return width * rows.count * planes.count; }

  /// A row's address, and its position in the global tensor.
  std::pair<const std::byte*, int64_t> row(int64_t plane, int64_t index) const {
    return {data + plane * planes.step + index * rows.step,
            position + plane * planes.global_step + index * rows.global_step};
  }

  SAMEBITS_SHARED Bounds bounds() const {
    const int64_t row_reach = (rows.count - 1) * rows.step;
    const int64_t plane_reach = (planes.count - 1) * planes.step;
    const int64_t down = (row_reach < 0 ? row_reach : 0) + (plane_reach < 0 ? plane_reach : 0);
    return {data + down, data + width + row_reach + plane_reach - down};
  }

  const std::byte* data;
  int64_t position;  ///< Of the first byte, in the global tensor.
  int64_t width;
  Axis rows;
  Axis planes;
  int64_t array;  ///< Whose sum this adds to.
};

/// An array and its place in the global tensor.
struct Placed {
  const View* view;
  Positions positions;
};

inline constexpr int64_t kNoFolds = INT64_MAX;

/// Calls `visit` for non-empty grids that cover the array. A few very long rows are folded into
/// many of `folded_width`, for a kernel that shares out whole rows.
void for_each_grid(const Placed& placed, int64_t array, int64_t folded_width,
                   const std::function<void(const Grid&)>& visit);

}  // namespace samebits::ops::fingerprint
