#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "samebits/dims.h"

namespace samebits {

/// A row-major walk over N arrays of one shape, with axes merged wherever all the arrays allow.
/// It has at least one axis. The last one is the run that kernels loop over.
template <size_t N>
struct Walk {
  using Offsets = std::array<int64_t, N>;

  Dims shape;
  std::array<Dims, N> strides;

  template <class... Strides>
  explicit Walk(const Dims& full_shape, const Strides&... full_strides) {
    for (int axis = 0; axis < full_shape.size(); ++axis) {
      if (full_shape[axis] != 1) append(full_shape[axis], {full_strides[axis]...});
    }
    if (shape.empty()) append_unit_axis();
  }

  constexpr int rank() const { return shape.size(); }
  int64_t size() const { return shape.product(); }
  int64_t run_length() const { return shape.back(); }
  int64_t run_stride(size_t array) const { return strides[array].back(); }

  /// The OR of one array's strides, whose low bits give the alignment that they keep.
  uint64_t stride_bits(size_t array) const {
    uint64_t bits = 0;
    for (int axis = 0; axis < rank(); ++axis) {
      if (shape[axis] > 1) bits |= strides[array][axis];
    }
    return bits;
  }

  /// Whether one array's positions follow one another, `step` apart.
  bool is_dense(size_t array, int64_t step) const {
    for (int axis = rank() - 1; axis >= 0; step *= shape[axis--]) {
      if (shape[axis] > 1 && strides[array][axis] != step) return false;
    }
    return true;
  }

  /// Removes the last axis, which leaves a walk over the runs' first elements. Returns its length.
  int64_t pop_run() {
    const int64_t length = run_length();
    const int last = rank() - 1;
    shape.erase(last);
    for (Dims& array : strides) array.erase(last);
    if (shape.empty()) append_unit_axis();
    return length;
  }

  void append_unit_axis() {
    shape.push_back(1);
    for (Dims& array : strides) array.push_back(1);
  }

  /// The same elements, in the order of one array's memory.
  Walk in_order_of(size_t array) const {
    Dims axes = shape;
    std::iota(axes.begin(), axes.end(), 0);
    const auto step = [&](int i) { return std::abs(strides[array][int(axes[i])]); };
    // By insertion: GCC warns that std::sort's path for long ranges would overrun the array.
    for (int next = 1; next < axes.size(); ++next) {
      for (int i = next; i > 0 && step(i) > step(i - 1); --i) std::swap(axes[i], axes[i - 1]);
    }
    Walk sorted;
    for (const int64_t axis : axes) {
      Offsets steps;
      for (size_t i = 0; i < N; ++i) steps[i] = strides[i][int(axis)];
      sorted.append(shape[int(axis)], steps);
    }
    return sorted;
  }

  /// Turns one array's strides from elements into bytes.
  void scale(size_t array, int64_t element_size) {
    for (int64_t& stride : strides[array]) stride *= element_size;
  }

  constexpr Offsets offsets(int64_t position) const {
    Offsets result{};
    for (int axis = rank() - 1; axis > 0; --axis) {
      advance(result, axis, position % shape[axis]);
      position /= shape[axis];
    }
    advance(result, 0, position);
    return result;
  }

  /// Calls `visit(offsets, length)` for the pieces of runs that make up positions [begin, end).
  template <class Visitor>
  __attribute__((always_inline)) void for_each_run(int64_t begin, int64_t end,
                                                   Visitor visit) const {
    if (begin >= end) return;
    const int last = rank() - 1;
    Offsets at = offsets(begin);
    // Runs step along the axis before them without dividing, until that axis wraps.
    int64_t column = last == 0 ? begin : begin % shape[last];
    int64_t row = last == 0 ? 0 : begin / shape[last] % shape[last - 1];
    while (true) {
      const int64_t length = std::min(shape[last] - column, end - begin);
      visit(at, length);
      begin += length;
      if (begin == end) return;
      if (++row < shape[last - 1]) {
        advance(at, last, -column);
        advance(at, last - 1, 1);
      } else {
        at = offsets(begin);
        row = 0;
      }
      column = 0;
    }
  }

  /// Calls `visit(offsets)` for each of positions [begin, end).
  template <class Visitor>
  __attribute__((always_inline)) void for_each(int64_t begin, int64_t end, Visitor visit) const {
    for_each_run(begin, end, [&](Offsets at, int64_t length) {
      for (int64_t i = 0; i < length; ++i, advance(at, rank() - 1, 1)) visit(at);
    });
  }

 private:
  Walk() = default;

  constexpr void advance(Offsets& at, int axis, int64_t steps) const {
    for (size_t array = 0; array < N; ++array) at[array] += steps * strides[array][axis];
  }

  void append(int64_t extent, const Offsets& steps) {
    bool merges = !shape.empty();
    for (size_t array = 0; merges && array < N; ++array) {
      merges = run_stride(array) == steps[array] * extent;
    }
    if (!merges) {
      shape.push_back(1);
      for (Dims& array : strides) array.push_back(0);
    }
    const int last = rank() - 1;
    shape[last] *= extent;
    for (size_t array = 0; array < N; ++array) strides[array][last] = steps[array];
  }
};

}  // namespace samebits
