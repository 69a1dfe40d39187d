// The blocks that share a task and can read each other's shared memory. Before Hopper it is one.
#pragma once

#include <cooperative_groups.h>

#include <cstdint>

namespace samebits::cuda::cluster {

/// The most blocks that every GPU with clusters allows.
inline constexpr int kMostBlocks = 8;

#if __CUDA_ARCH__ >= 900

__device__ inline uint32_t size() { return cooperative_groups::this_cluster().num_blocks(); }

__device__ inline void sync() {
  if (size() == 1) return __syncthreads();
  cooperative_groups::this_cluster().sync();
}

/// Another block's copy of a shared variable. That block must not end before a later `sync`.
template <class T>
__device__ const T& of_block(uint32_t block, T& shared) {
  return size() == 1 ? shared : *cooperative_groups::this_cluster().map_shared_rank(&shared, block);
}

#else

__device__ inline uint32_t size() { return 1; }
__device__ inline void sync() { __syncthreads(); }

template <class T>
__device__ const T& of_block(uint32_t /*block*/, T& shared) {
  return shared;
}

#endif

}  // namespace samebits::cuda::cluster
