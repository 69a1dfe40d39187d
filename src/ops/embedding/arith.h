#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portable.h"

namespace samebits::ops::embedding {

/// Kernels read ids as unsigned integers of their size. A negative id is then a large one.
struct IsValidId {
  template <class Id>
  SAMEBITS_SHARED bool operator()(Id id) const {
    return id < limit;
  }

  uint64_t limit;
};

/// The rows of the table that a call works on: those that this rank holds, less one.
struct HeldRows {
  static constexpr uint64_t kNoRow = UINT64_MAX;

  SAMEBITS_SHARED bool has(uint64_t id) const { return id - first < count && id != excluded; }

  uint64_t first;
  uint64_t count;
  uint64_t excluded = kNoRow;
};

struct Table {
  /// Null for an id that gives zeros.
  SAMEBITS_SHARED const std::byte* row(uint64_t id, int64_t column_offset) const {
    if (!held.has(id)) return nullptr;
    return data + static_cast<int64_t>(id - held.first) * row_step + column_offset;
  }

  const std::byte* data;
  int64_t row_step;
  HeldRows held;
};

}  // namespace samebits::ops::embedding
