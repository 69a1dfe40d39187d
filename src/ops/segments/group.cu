#include <thrust/iterator/counting_iterator.h>

#include <algorithm>
#include <bit>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "cuda/cub.cuh"
#include "cuda/steps.cuh"
#include "ops/segments/group.h"

namespace samebits::ops::segments {
namespace {

struct CountUp {
  __device__ void operator()(int64_t k) const { positions[k] = k; }

  int64_t items;
  int64_t* positions;
};

/// All of a small job in one launch, in place of four or more.
template <int kThreads, int kItems>
struct InBlock {
  using Exchange = cub::BlockExchange<uint32_t, kThreads, kItems>;
  using Sort = cub::BlockRadixSort<uint32_t, kThreads, kItems, uint16_t, 6>;
  using Scan = cub::BlockScan<int, kThreads>;
  union Memory {
    typename Exchange::TempStorage exchange;
    typename Sort::TempStorage sort;
    typename Scan::TempStorage scan;
  };

  static __device__ int place(int item) { return item * kThreads + static_cast<int>(threadIdx.x); }

  static __device__ void sort(const Grouping& job, int key_bits, Memory& memory) {
    uint32_t keys[kItems];
    uint16_t positions[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      keys[i] = static_cast<uint32_t>(place(i) < job.count ? job.keys[0][place(i)] : job.dropped);
      positions[i] = static_cast<uint16_t>(threadIdx.x * kItems + i);
    }
    Exchange(memory.exchange).StripedToBlocked(keys);
    __syncthreads();
    Sort(memory.sort).SortBlockedToStriped(keys, positions, 0, key_bits);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (place(i) >= job.count) continue;
      job.keys[0][place(i)] = keys[i];
      job.positions[0][place(i)] = positions[i];
    }
  }

  static __device__ void find_bounds(const Grouping& job, Memory& memory) {
    uint32_t is_bound[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) is_bound[i] = place(i) <= job.count && job(place(i)) ? 1 : 0;
    Exchange(memory.exchange).StripedToBlocked(is_bound);
    __syncthreads();
    int found = 0;
    int total = 0;
    Scan(memory.scan)
        .ExclusiveSum(static_cast<int>(cub::ThreadReduce(is_bound, ::cuda::std::plus<>{})), found,
                      total);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (is_bound[i] != 0) job.bounds[found++] = threadIdx.x * kItems + i;
    }
    if (threadIdx.x == 0) *job.bound_count = total;
  }
};

template <int kThreads, int kItems>
__global__ void __launch_bounds__(kThreads)
    group_in_block_kernel(const Grouping job, int key_bits) {
  using Block = InBlock<kThreads, kItems>;
  extern __shared__ uint4 group_memory[];
  auto& memory = *reinterpret_cast<typename Block::Memory*>(group_memory);
  cuda::wait_for_turn();
  Block::sort(job, key_bits, memory);
  __syncthreads();
  Block::find_bounds(job, memory);
}

template <int kThreads, int kItems>
bool group_in_block(const Cuda& backend, const Grouping& job, int key_bits) {
  if (job.count >= int64_t{kThreads} * kItems || key_bits > 32) return false;
  constexpr int kBytes = sizeof(typename InBlock<kThreads, kItems>::Memory);
  cuda::launch(backend, group_in_block_kernel<kThreads, kItems>, {1, kThreads, kBytes}, job,
               key_bits);
  return true;
}

}  // namespace

void group(const Cuda& backend, Grouping& job) {
  const int key_bits = std::max<int>(std::bit_width<uint64_t>(job.dropped), 1);
  if (group_in_block<128, 5>(backend, job, key_bits) ||
      group_in_block<256, 17>(backend, job, key_bits) ||
      group_in_block<512, 33>(backend, job, key_bits))
    return;
  cub::DoubleBuffer keys(job.keys[0], job.keys[1]);
  cub::DoubleBuffer positions(job.positions[0], job.positions[1]);
  cuda::run_step(backend, CountUp{job.count, job.positions[0]});
  cuda::run_cub(backend, "a sort", [&](void* memory, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, keys, positions, job.count, 0, key_bits,
                                           backend.stream());
  });
  job.keys = {keys.Current(), keys.Alternate()};
  job.positions = {positions.Current(), positions.Alternate()};
  cuda::run_cub(backend, "a selection", [&](void* memory, size_t& bytes) {
    return cub::DeviceSelect::If(memory, bytes, thrust::counting_iterator<int64_t>(0), job.bounds,
                                 job.bound_count, job.count + 1, job, backend.stream());
  });
}

}  // namespace samebits::ops::segments
