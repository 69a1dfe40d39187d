// The two ways to meet a bad value in a device array: look for it first, or trap on it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <optional>

#include "core/portable.h"
#include "core/scratch.h"
#include "cuda/indexer.cuh"
#include "cuda/launch.cuh"

namespace samebits::cuda {

/// The first thread to get here prints its message and ends the kernel. The others return.
template <class... Values>
__device__ void report_and_trap(const char* format, Values... values) {
  static __device__ int reported = 0;
  if (atomicExch(&reported, 1) != 0) return;
  printf(format, values...);
  __trap();
}

template <class T, class Predicate>
__global__ void find_invalid_kernel(const T* values, const __grid_constant__ Indexer<1> indexer,
                                    int64_t size, Predicate valid, unsigned long long* first) {
  wait_for_turn();
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t position = thread_in_grid(); position < size; position += step) {
    if (!valid(values[indexer(position)[0]])) {
      atomicMin(first, position);
      return;
    }
  }
}

/// Calls `search(first)`, which queues kernels that lower `*first` atomically, and waits for them.
template <class Search>
std::optional<int64_t> find_first(const Cuda& backend, Search search) {
  backend.require_waitable();
  int64_t position = -1;
  const Scratch first(backend, sizeof(position));
  backend.check(cudaMemsetAsync(first.get(), 0xFF, sizeof(position), backend.stream()),
                "cudaMemsetAsync");
  search(first.get<unsigned long long>());
  backend.copy_now(&position, first.get(), sizeof(position));
  return position >= 0 ? std::optional(position) : std::nullopt;
}

/// The row-major position of the first element that isn't `valid`. It waits for the stream.
template <class T, class Predicate>
std::optional<int64_t> find_invalid(const Cuda& backend, const View& view, Predicate valid) {
  constexpr int kThreads = 256;
  constexpr int64_t kMaxBlocks = 4096;
  if (view.size() == 0) return std::nullopt;
  return find_first(backend, [&](unsigned long long* first) {
    launch(backend, find_invalid_kernel<T, Predicate>,
           {std::min(ceil_div(view.size(), kThreads), kMaxBlocks), kThreads},
           static_cast<const T*>(view.data), Indexer<1>(Walk<1>(view.shape, view.strides)),
           view.size(), valid, first);
  });
}

}  // namespace samebits::cuda
