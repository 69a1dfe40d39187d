#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <cstdint>
#include <string>

#include "cuda/backend.h"

namespace samebits::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

/// What a multiprocessor holds, on the architecture that is being compiled for.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
inline constexpr int kMostResidentThreads = 2048;
#else
inline constexpr int kMostResidentThreads = 1536;
#endif

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;    ///< Every GPU has room for 99 KiB.
  int cluster_blocks = 1;  ///< More need `has_hopper_code`.
};

/// Every kernel calls this in every thread, before it touches global memory that can change. From
/// Hopper on, a kernel starts while the one before it is finishing, which hides about a
/// microsecond.
__device__ inline void wait_for_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Whether this device runs code that has that wait, and clusters.
bool has_hopper_code(const Cuda& backend);

template <class... Parameters, class... Arguments>
void launch(const Cuda& backend, void (*kernel)(Parameters...), Grid grid,
            const Arguments&... arguments) {
  if (grid.blocks > INT_MAX) {
    throw Error(Error::Kind::Value,
                std::string(backend.op()) + ": the arrays are too large for one GPU call");
  }
  constexpr int kSharedBytesUnasked = 48 << 10;
  if (grid.shared_bytes > kSharedBytesUnasked) {
    backend.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       grid.shared_bytes),
                  "cudaFuncSetAttribute");
  }
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {static_cast<unsigned>(grid.cluster_blocks), 1, 1};
  const unsigned wanted = grid.cluster_blocks > 1 ? 2 : 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.blocks)),
                                  dim3(grid.threads),
                                  static_cast<size_t>(grid.shared_bytes),
                                  backend.stream(),
                                  attributes,
                                  has_hopper_code(backend) ? wanted : 0U};
  backend.check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel launch");
}

__device__ inline int64_t thread_in_grid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

}  // namespace samebits::cuda
