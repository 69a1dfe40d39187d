// A block for each id and band of columns reads all the ids. That of a row's first id sums the row,
// in the order of segments/tree.h. The work grows with the square of their count, but is one
// launch.

#include <cub/block/block_scan.cuh>

#include "ops/embedding/few_ids.h"
#include "ops/embedding/report.cuh"

namespace samebits::ops::embedding {
namespace {

using segments::kFanIn;

constexpr int kThreads = 256;
constexpr int kIdsPerThread = 4;
constexpr int kMostIds = kThreads * kIdsPerThread;
constexpr int64_t kMostBlocks = 4096;
static_assert(kMostIds <= kFanIn * kFanIn, "a tree has leaves and a root");

/// Lists the positions that have `id`, in order. Returns their count.
__device__ int list_positions(const FewIds& job, uint64_t id, uint16_t* positions) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ Scan::TempStorage memory;
  const int first = static_cast<int>(threadIdx.x) * kIdsPerThread;
  unsigned matches = 0;
#pragma unroll
  for (int i = 0; i < kIdsPerThread; ++i) {
    if (first + i < job.grad.rows && job.ids.integer(first + i) == id) matches |= 1U << i;
  }
  int place = 0;
  int total = 0;
  Scan(memory).ExclusiveSum(__popc(matches), place, total);
  for (; matches != 0; matches &= matches - 1) positions[place++] = first + __ffs(matches) - 1;
  __syncthreads();
  return total;
}

template <class T>
__device__ Wide<T> sum_column(const FewIds& job, const uint16_t* positions, int count,
                              int64_t column) {
  constexpr int kBatch = 16;
  Wide<T> root = 0;
  for (int first = 0; first < count; first += kFanIn) {
    const int end = min(first + int{kFanIn}, count);
    Wide<T> leaf = 0;
#pragma unroll 1
    for (int k = first; k < end; k += kBatch) {
      T values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        values[i] = k + i < end ? *job.grad.at<T>(positions[k + i], column) : T{};
#pragma unroll
      for (const T value : values) leaf += widen(value);
    }
    root += leaf;
  }
  return root;
}

template <class T, class Out>
__global__ void __launch_bounds__(kThreads)
    few_ids_kernel(const __grid_constant__ FewIds job, const __grid_constant__ Reporter reporter) {
  __shared__ uint16_t positions[kMostIds];
  const auto ids = static_cast<uint32_t>(job.grad.rows);
  const uint32_t position = blockIdx.x % ids;
  const int64_t column = blockIdx.x / ids * kThreads + threadIdx.x;
  cuda::wait_for_turn();
  const uint64_t id = job.ids.integer(position);
  if (id >= job.num_rows) {
    if (column == 0) reporter.bad_id(job.num_rows, id, job.ids.is_signed(), position);
    return;
  }
  if (!job.held.has(id)) return;
  const int count = list_positions(job, id, positions);
  if (positions[0] != position || column >= job.grad.columns) return;
  const Wide<T> sum = sum_column<T>(job, positions, count, column);
  Out* to = job.out.matrix.at<Out>(id - job.held.first, column);
  *to = narrow<Out>(job.out.accumulates ? widen(*to) + sum : sum);
}

}  // namespace

bool are_few(int64_t ids, int64_t columns) {
  return ids > 0 && columns > 0 && ids <= kMostIds &&
         ceil_div(columns, kThreads) <= kMostBlocks / ids;
}

void run(const Cuda& backend, DType dtype, const FewIds& job) {
  const cuda::Grid grid{job.grad.rows * ceil_div(job.grad.columns, kThreads), kThreads};
  visit_float(dtype, [&]<class T>(Tag<T>) {
    const bool is_wide = job.out.matrix.element_size != sizeof(T);
    cuda::launch(backend, is_wide ? few_ids_kernel<T, Wide<T>> : few_ids_kernel<T, T>, grid, job,
                 Reporter(backend));
  });
}

}  // namespace samebits::ops::embedding
