#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/portable.h"
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "cuda/backend.h"

namespace samebits::dist {

/// A shape's row-major positions, as offsets in one array.
struct Offsets {
  SAMEBITS_SHARED int64_t operator()(int64_t position) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis >= 0; position /= shape[axis--])
      offset += position % shape[axis] * strides[axis];
    return offset;
  }

  Offsets(const Dims& extents, const Dims& steps) {
    const Walk<1> walk(extents, steps);
    rank = walk.rank();
    std::ranges::copy(walk.shape, shape.begin());
    std::ranges::copy(walk.strides[0], strides.begin());
  }

  int rank;
  std::array<int64_t, kMaxRank> shape{};
  std::array<int64_t, kMaxRank> strides{};
};

/// For each of some dense indices along one axis of the source, copies the element that it names,
/// and then adds `shift` to the index.
struct Take {
  SAMEBITS_SHARED void operator()(int64_t item) const {
    const std::byte* from = source + (source_rows(item) + indices[item] * step) * element_size;
    std::byte* to = out + out_offsets(item) * element_size;
    for (int64_t i = 0; i < element_size; ++i) to[i] = from[i];
    indices[item] += shift;
  }

  int64_t items;
  int64_t* indices;
  int64_t shift;
  const std::byte* source;
  Offsets source_rows;
  int64_t step;
  std::byte* out;
  Offsets out_offsets;
  int64_t element_size;
};

inline void run(const Cpu& /*backend*/, const Take& step) { cpu::run_step(step, 256); }
void run(const Cuda& backend, const Take& step);

}  // namespace samebits::dist
