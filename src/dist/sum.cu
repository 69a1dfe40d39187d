#include "cuda/indexer.cuh"
#include "cuda/launch.cuh"
#include "dist/sum.h"

namespace samebits::dist {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 8;

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_kernel(const Terms terms, int64_t size, T* out,
               const __grid_constant__ cuda::Indexer<1> offsets) {
  const int64_t first = int64_t{blockIdx.x} * kThreads * kPerThread + threadIdx.x;
  typename Adder<T>::Sum sums[kPerThread];
#pragma unroll
  for (auto& sum : sums) sum = Adder<T>::zero();
  cuda::wait_for_turn();
  for (int64_t term = 0; term < terms.count; ++term) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i)
      sums[i] += Adder<T>::widened(terms.get<T>(term)[min(first + i * kThreads, size - 1)]);
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int64_t position = first + i * kThreads;
    if (position < size) out[offsets(position)[0]] = Adder<T>::rounded(sums[i]);
  }
}

}  // namespace

void add_up(const Cuda& backend, const Terms& terms, const MutableView& out) {
  visit_summable(out.dtype, [&]<class T>(Tag<T>) {
    cuda::launch(backend, sum_kernel<T>, {ceil_div(out.size(), kThreads * kPerThread), kThreads},
                 terms, out.size(), static_cast<T*>(out.data),
                 cuda::Indexer<1>(Walk<1>(out.shape, out.strides)));
  });
}

}  // namespace samebits::dist
