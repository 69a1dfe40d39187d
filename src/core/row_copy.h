#pragma once

#include <cstddef>
#include <cstdint>

#include "core/walk.h"
#include "samebits/view.h"

namespace samebits {

/// A copy between two non-empty views of one shape and dtype, as rows of contiguous bytes.
struct RowCopy {
  enum Array : uint8_t { kFrom, kTo };

  RowCopy(const View& source, const MutableView& destination);

  int64_t bytes() const { return rows.size() * width; }
  /// The OR of every address, stride and width, which gives their alignment.
  uint64_t address_bits() const;

  const std::byte* from;
  std::byte* to;
  Walk<2> rows;  ///< In bytes, and in the order of the destination's memory.
  int64_t width;
};

}  // namespace samebits
