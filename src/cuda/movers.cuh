// Ways for a thread to move its column of a row. Each loads first and stores later, so that the
// loads of several rows overlap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/portable.h"

namespace samebits::cuda {

struct RowEnds {
  const std::byte* from;  ///< Null for a row of zeros.
  std::byte* to;
  int64_t from_step = 0;  ///< Between the source's elements, if they aren't adjacent.
};

/// Moves one Unit of a row, where everything is aligned to that.
template <class Unit>
struct AlignedMover {
  static constexpr int kRowsPerThread = 4;
  static int64_t columns(int64_t width) { return width / int64_t{sizeof(Unit)}; }

  __device__ void load(RowEnds row, int64_t column, int64_t width) {
    if (column * int64_t{sizeof(Unit)} >= width) return;
    to = reinterpret_cast<Unit*>(row.to) + column;
    if (row.from != nullptr) value = reinterpret_cast<const Unit*>(row.from)[column];
  }

  __device__ void store() const {
    if (to != nullptr) *to = value;
  }

  Unit* to = nullptr;
  Unit value{};
};

/// Moves a few Units of a row, a quarter of it apart, which then share the cost of finding the row.
template <class Unit>
struct SpreadMover {
  static constexpr int kRowsPerThread = 1;
  static constexpr int kUnits = 4;
  static __host__ __device__ int64_t columns(int64_t width) {
    return ceil_div(width / int64_t{sizeof(Unit)}, kUnits);
  }

  __device__ void load(RowEnds row, int64_t column, int64_t width) {
    const int64_t gap = columns(width);
    const int64_t from_step = row.from_step != 0 ? row.from_step : sizeof(Unit);
    to = reinterpret_cast<Unit*>(row.to) + column;
    to_gap = gap;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (column >= gap || (column + i * gap) * int64_t{sizeof(Unit)} >= width) break;
      ++count;
      if (row.from != nullptr)
        values[i] = *reinterpret_cast<const Unit*>(row.from + (column + i * gap) * from_step);
    }
  }

  __device__ void store() const {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (i < count) to[i * to_gap] = values[i];
    }
  }

  Unit* to = nullptr;
  int64_t to_gap = 0;
  int count = 0;
  Unit values[kUnits] = {};
};

/// Moves the part of a row that lands in one aligned 16 bytes, wherever it starts in the source.
/// A row's ragged ends go a Unit at a time.
template <class Unit>
struct ShiftingMover {
  static constexpr int kUnit = sizeof(Unit);
  static constexpr int kRowsPerThread = 2;
  static int64_t columns(int64_t width) { return ceil_div(width + 15, 16); }

  __device__ void load(RowEnds row, int64_t column, int64_t width) {
    const int64_t start = 16 * column - static_cast<int>(reinterpret_cast<uintptr_t>(row.to) % 16);
    to = row.to + start;
    begin = start < 0 ? static_cast<int>(-start) : 0;
    end = static_cast<int>(std::clamp<int64_t>(width - start, 0, 16));
    if (row.from == nullptr) return;

    const std::byte* from = row.from + start;
    const auto skew = static_cast<int>(reinterpret_cast<uintptr_t>(from) % 4);
    if (start >= skew && start - skew + 20 <= width) {
      shift = 8 * skew;
      for (int i = 0; i < 5; ++i) words[i] = reinterpret_cast<const uint32_t*>(from - skew)[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < 16; i += kUnit) {
      if (i < begin || i >= end) continue;
      words[i / 4] |= uint32_t{*reinterpret_cast<const Unit*>(from + i)} << (i % 4 * 8);
    }
  }

  __device__ void store() const {
    uint32_t out[4];
    for (int i = 0; i < 4; ++i) out[i] = __funnelshift_r(words[i], words[i + 1], shift);
    if (end - begin == 16) {
      *reinterpret_cast<uint4*>(to) = {out[0], out[1], out[2], out[3]};
      return;
    }
#pragma unroll
    for (int i = 0; i < 16; i += kUnit) {
      if (i < begin || i >= end) continue;
      *reinterpret_cast<Unit*>(to + i) = static_cast<Unit>(out[i / 4] >> (i % 4 * 8));
    }
  }

  std::byte* to = nullptr;
  int begin = 0;
  int end = 0;
  int shift = 0;
  uint32_t words[5] = {};
};

}  // namespace samebits::cuda
