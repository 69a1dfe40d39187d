// Threads that look for one winner together: from one to a whole block.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/launch.cuh"
#include "ops/argmax/arith.h"

namespace samebits::ops::argmax {

/// In registers. Indices count from the start of the part, so they take 32 bits.
template <class T>
using Best = Candidate<std::conditional_t<sizeof(T) == 8, int64_t, int32_t>, uint32_t>;

/// A thread's place among teams of 2^shift, which have a task each. Teams past the end repeat the
/// last task, so that warps stay whole for the shuffles.
struct Team {
  __device__ Team(int shift, int64_t tasks)
      : lanes(1U << shift),
        lane(threadIdx.x & (lanes - 1)),
        task(min(cuda::thread_in_grid() >> shift, tasks - 1)),
        is_writer(cuda::thread_in_grid() == task << shift) {}

  uint32_t lanes;
  uint32_t lane;
  int64_t task;
  bool is_writer;
};

/// The best of each aligned run of `lanes` threads in a warp, in all of them.
template <class K, class Index>
__device__ Candidate<K, Index> best_of_warp(Candidate<K, Index> best, uint32_t lanes) {
  if constexpr (sizeof(K) == 4) {
    if (lanes == cuda::kWarp) {
      const K key = __reduce_max_sync(cuda::kWholeWarp, best.key);
      return {key, __reduce_min_sync(cuda::kWholeWarp, best.key == key ? best.index : UINT32_MAX)};
    }
  }
  for (uint32_t distance = lanes / 2; distance > 0; distance /= 2) {
    best.merge({__shfl_xor_sync(cuda::kWholeWarp, best.key, static_cast<int>(distance)),
                __shfl_xor_sync(cuda::kWholeWarp, best.index, static_cast<int>(distance))});
  }
  return best;
}

/// The best of a team, in its first thread. A team is part of a warp, or the whole block.
template <class K, class Index>
__device__ Candidate<K, Index> best_of_team(Candidate<K, Index> best, uint32_t lanes) {
  if (lanes <= cuda::kWarp) return best_of_warp(best, lanes);
  __shared__ K keys[cuda::kWarp];
  __shared__ Index indices[cuda::kWarp];
  best = best_of_warp(best, cuda::kWarp);
  if (threadIdx.x % cuda::kWarp == 0) {
    keys[threadIdx.x / cuda::kWarp] = best.key;
    indices[threadIdx.x / cuda::kWarp] = best.index;
  }
  __syncthreads();
  if (threadIdx.x >= cuda::kWarp) return best;
  if (threadIdx.x < lanes / cuda::kWarp) best = {keys[threadIdx.x], indices[threadIdx.x]};
  return best_of_warp(best, cuda::kWarp);
}

}  // namespace samebits::ops::argmax
