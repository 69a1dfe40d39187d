// Fills an array whose memory doesn't run along its last axis, such as a transposed one. A thread
// takes one Philox group of one row at a time, and neighbouring threads take neighbours in memory.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "cuda/launch.cuh"
#include "ops/random/draw.cuh"

namespace samebits::ops::random::across {

enum Array : uint8_t { kIn, kOut, kPosition, kColumn };

struct Groups {
  int64_t count;
  int64_t first_position;
  int64_t length;  ///< Of a row.
  int64_t in_step;
  int64_t out_step;
  cuda::RunIndexer<4> places;
};

inline constexpr int kThreads = 256;
/// For each thread. They share the cost of finding their place.
inline constexpr int kGroups = 4;

template <class Sampler, class Finish, class Offsets>
__device__ void fill_group(const Drawer<Sampler>& drawer, const Finish& finish,
                           const typename Finish::In* in, typename Finish::Out* out,
                           const Groups& groups, const Walk<4>::Offsets& base, const Offsets& at) {
  const uint64_t position = groups.first_position + base[kPosition] + at[kPosition];
  const auto skipped = static_cast<int>(position % kGroupWords);
  const int64_t column = base[kColumn] + at[kColumn];
  const int begin = column == 0 ? skipped : 0;
  const auto end = static_cast<int>(min(groups.length - column + skipped, int64_t{kGroupWords}));
  if (end <= 0) return;
  in += base[kIn] + at[kIn] - skipped * groups.in_step;
  out += base[kOut] + at[kOut] - skipped * groups.out_step;

  typename Finish::In values[kGroupWords] = {};
#pragma unroll
  for (int k = 0; HasInput<Finish> && k < kGroupWords; ++k) {
    if (k >= begin && k < end) values[k] = in[k * groups.in_step];
  }
  const auto drawn = drawer.draw(drawer.counter(), position / kGroupWords);
#pragma unroll
  for (int k = 0; k < kGroupWords; ++k) {
    if (k >= begin && k < end) out[k * groups.out_step] = finish(drawn[k], values[k]);
  }
}

template <class Sampler, class Finish>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(const __grid_constant__ Drawer<Sampler> drawer, const Finish finish,
                const typename Finish::In* in, typename Finish::Out* out,
                const __grid_constant__ Groups groups) {
  const int64_t first = int64_t{blockIdx.x} * kThreads * kGroups;
  const auto count = static_cast<int>(min(groups.count - first, int64_t{kThreads} * kGroups));
  cuda::wait_for_turn();
  groups.places.with_near(first, count, [&](const auto& base, const auto& locate) {
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += kThreads)
      fill_group(drawer, finish, in, out, groups, base, locate(i));
  });
}

/// The most groups that a row touches. `stride_bits` is the OR of the steps between rows'
/// positions.
inline int64_t groups_in_row(int64_t length, int64_t first_position, uint64_t stride_bits) {
  const int64_t most_skipped =
      stride_bits % kGroupWords == 0 ? first_position % kGroupWords : kGroupWords - 1;
  return ceil_div(most_skipped + length, kGroupWords);
}

/// Nothing, unless this kernel suits the fill.
inline std::optional<Groups> groups_of(const Fill& fill) {
  Walk<4> rows(fill.out.shape, fill.in.strides, fill.out.strides, fill.positions.strides,
               Dims::filled(fill.out.rank(), 0));
  const int64_t in_step = rows.run_stride(kIn);
  const int64_t out_step = rows.run_stride(kOut);
  const auto is_closer = [&](int64_t stride) { return std::abs(stride) < std::abs(out_step); };
  if (rows.run_stride(kPosition) != 1 || std::ranges::none_of(rows.strides[kOut], is_closer))
    return std::nullopt;

  const int last = rows.rank() - 1;
  const int64_t length = std::exchange(rows.shape[last], 1);
  rows.shape[last] = groups_in_row(length, fill.positions.first, rows.stride_bits(kPosition));
  rows.strides[kColumn][last] = 1;
  for (Dims& strides : rows.strides) strides[last] *= kGroupWords;
  return Groups{rows.size(), fill.positions.first,
                length,      in_step,
                out_step,    cuda::RunIndexer<4>(rows.in_order_of(kOut))};
}

template <class Sampler, class Finish>
void launch(const Cuda& backend, const Fill& fill, const Groups& groups,
            const Drawer<Sampler>& drawer, const Finish& finish) {
  cuda::launch(backend, fill_kernel<Sampler, Finish>,
               {ceil_div(groups.count, int64_t{kThreads} * kGroups), kThreads}, drawer, finish,
               static_cast<const typename Finish::In*>(fill.in.data),
               static_cast<typename Finish::Out*>(fill.out.data), groups);
}

}  // namespace samebits::ops::random::across
