#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/walk.h"
#include "cuda/divisor.cuh"

namespace samebits::cuda {

template <size_t N>
struct IndexedAxis {
  using Offsets = typename Walk<N>::Offsets;

  IndexedAxis() = default;
  IndexedAxis(const Walk<N>& walk, int axis) : extent(walk.shape[axis]) {
    for (size_t array = 0; array < N; ++array) strides[array] = walk.strides[array][axis];
  }

  __device__ void advance(Offsets& at, int64_t steps) const {
    for (size_t array = 0; array < N; ++array) at[array] += steps * strides[array];
  }

  Divisor extent;
  Offsets strides{};
};

/// `Walk::offsets` for kernels.
template <size_t N>
class Indexer {
 public:
  using Offsets = typename Walk<N>::Offsets;

  explicit Indexer(const Walk<N>& walk) : inner_axes_(walk.rank() - 1) {
    for (size_t array = 0; array < N; ++array) outer_strides_[array] = walk.strides[array][0];
    for (int i = 0; i < inner_axes_; ++i) inner_[i] = {walk, inner_axes_ - i};
  }

  __device__ Offsets operator()(int64_t position) const {
    Offsets at{};
#pragma unroll 1
    for (int i = 0; i < inner_axes_; ++i) {
      const auto [outer, index] = inner_[i].extent.divide(position);
      inner_[i].advance(at, index);
      position = outer;
    }
    for (size_t array = 0; array < N; ++array) at[array] += position * outer_strides_[array];
    return at;
  }

 private:
  int inner_axes_;
  Offsets outer_strides_{};
  std::array<IndexedAxis<N>, kMaxRank - 1> inner_;  ///< Innermost first.
};

}  // namespace samebits::cuda
