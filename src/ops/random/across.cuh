// Fills an array whose memory doesn't run along its last axis, such as a transposed one. A thread
// takes a stretch of one row at a time. Neighbouring threads take neighbours in memory, and stay in
// the same column however their rows fall among the Philox groups.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "cuda/launch.cuh"
#include "ops/random/draw.cuh"

namespace samebits::ops::random::across {

enum Array : uint8_t { kIn, kOut, kPosition, kColumn };

struct Stretches {
  int64_t count;
  int64_t first_position;
  int64_t row_length;
  int64_t in_step;
  int64_t out_step;
  int length;
  int for_block;
  cuda::RunIndexer<4> places;
};

inline constexpr int kThreads = 256;
/// For each thread. They share the cost of finding their place, and of a group that is cut in two.
inline constexpr int64_t kMostElements = 64;
static_assert(kMostElements * kThreads <= cuda::RunIndexer<4>::kMostNear);

/// The four values from `skipped` on, of one group and the next.
template <class Group>
__device__ Group shifted(const Group& group, const Group& next, int skipped) {
  typename Group::value_type values[] = {group[0], group[1], group[2], group[3],
                                         next[0],  next[1],  next[2]};
#pragma unroll
  for (int k = 0; k <= kGroupWords; ++k) values[k] = (skipped & 2) != 0 ? values[k + 2] : values[k];
#pragma unroll
  for (int k = 0; k < kGroupWords; ++k) values[k] = (skipped & 1) != 0 ? values[k + 1] : values[k];
  return {values[0], values[1], values[2], values[3]};
}

template <class Sampler, class Finish>
__device__ void fill_stretch(const Drawer<Sampler>& drawer, const Finish& finish,
                             const typename Finish::In* in, typename Finish::Out* out,
                             const Stretches& stretches, uint64_t position, int length) {
  const uint64_t counter = drawer.counter();
  const auto skipped = static_cast<int>(position % kGroupWords);
  uint64_t number = position / kGroupWords;
  auto group = drawer.draw(counter, number);
#pragma unroll 1
  for (int left = length; left > 0; left -= kGroupWords) {
    typename Finish::In values[kGroupWords] = {};
#pragma unroll
    for (int k = 0; HasInput<Finish> && k < kGroupWords; ++k, in += stretches.in_step) {
      if (k < left) values[k] = *in;
    }
    const auto next = skipped + left > kGroupWords ? drawer.draw(counter, ++number) : group;
    const auto drawn = shifted(std::exchange(group, next), next, skipped);
#pragma unroll
    for (int k = 0; k < kGroupWords; ++k, out += stretches.out_step) {
      if (k < left) *out = finish(drawn[k], values[k]);
    }
  }
}

template <class Sampler, class Finish>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(const __grid_constant__ Drawer<Sampler> drawer, const Finish finish,
                const typename Finish::In* in, typename Finish::Out* out,
                const __grid_constant__ Stretches stretches) {
  const int64_t first = int64_t{blockIdx.x} * stretches.for_block;
  const auto count = static_cast<int>(min(stretches.count - first, int64_t{stretches.for_block}));
  cuda::wait_for_turn();
  stretches.places.with_near(first, count, [&](const auto& base, const auto& locate) {
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += kThreads) {
      const auto at = locate(i);
      const int64_t left = stretches.row_length - base[kColumn] - at[kColumn];
      fill_stretch(drawer, finish, in + base[kIn] + at[kIn], out + base[kOut] + at[kOut], stretches,
                   stretches.first_position + base[kPosition] + at[kPosition],
                   static_cast<int>(min(left, int64_t{stretches.length})));
    }
  });
}

/// Nothing, unless this kernel suits the fill.
inline std::optional<Stretches> stretches_of(const Fill& fill, int multiprocessors) {
  Walk<4> rows(fill.out.shape, fill.in.strides, fill.out.strides, fill.positions.strides,
               Dims::filled(fill.out.rank(), 0));
  const int64_t in_step = rows.run_stride(kIn);
  const int64_t out_step = rows.run_stride(kOut);
  const auto is_closer = [&](int64_t stride) { return std::abs(stride) < std::abs(out_step); };
  if (rows.run_stride(kPosition) != 1 || std::ranges::none_of(rows.strides[kOut], is_closer))
    return std::nullopt;

  // A small array is spread thin enough to fill the GPU.
  const int64_t groups = rows.size() / (int64_t{multiprocessors} * 8 * kThreads * kGroupWords);
  const int64_t elements = std::clamp<int64_t>(groups * kGroupWords, kGroupWords, kMostElements);
  const int64_t row_length = rows.run_length();
  const int64_t length = std::min(elements, row_length);
  const int last = rows.rank() - 1;
  rows.shape[last] = ceil_div(row_length, length);
  rows.strides[kColumn][last] = 1;
  for (Dims& strides : rows.strides) strides[last] *= length;
  return Stretches{rows.size(),
                   fill.positions.first,
                   row_length,
                   in_step,
                   out_step,
                   static_cast<int>(length),
                   static_cast<int>(elements / length * kThreads),
                   cuda::RunIndexer<4>(rows.in_order_of(kOut))};
}

template <class Sampler, class Finish>
void launch(const Cuda& backend, const Fill& fill, const Stretches& stretches,
            const Drawer<Sampler>& drawer, const Finish& finish) {
  cuda::launch(backend, fill_kernel<Sampler, Finish>,
               {ceil_div(stretches.count, stretches.for_block), kThreads}, drawer, finish,
               static_cast<const typename Finish::In*>(fill.in.data),
               static_cast<typename Finish::Out*>(fill.out.data), stretches);
}

}  // namespace samebits::ops::random::across
