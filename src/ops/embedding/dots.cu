#include "cuda/launch.cuh"
#include "ops/embedding/dots.h"

namespace samebits::ops::embedding {
namespace {

constexpr int kThreads = 128;
static_assert(kDotLanes == cuda::kWarp);

/// A warp does an id.
template <class T>
__global__ void dots_kernel(const __grid_constant__ Dots job) {
  const int64_t k = cuda::thread_in_grid() / kDotLanes;
  const int lane = static_cast<int>(threadIdx.x) % kDotLanes;
  cuda::wait_for_turn();
  if (k >= job.count) return;
  Wide<T> sum = 0;
  if (const int64_t row = job.rows[k]; row < job.weight.rows) {
    const int64_t bag = job.bag_of[k];
#pragma unroll 4
    for (int64_t j = lane; j < job.weight.columns; j += kDotLanes)
      sum += widen(*job.weight.at<T>(row, j)) * widen(*job.grad.at<T>(bag, j));
  }
  for (int half = kDotLanes / 2; half > 0; half /= 2)
    sum += __shfl_down_sync(cuda::kWholeWarp, sum, half);
  if (lane == 0) static_cast<T*>(job.out)[k] = narrow<T>(sum);
}

}  // namespace

void run(const Cuda& backend, DType dtype, const Dots& job) {
  visit_float(dtype, [&]<class T>(Tag<T>) {
    cuda::launch(backend, dots_kernel<T>, {ceil_div(job.count * kDotLanes, kThreads), kThreads},
                 job);
  });
}

}  // namespace samebits::ops::embedding
