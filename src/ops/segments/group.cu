#include <thrust/iterator/counting_iterator.h>

#include <algorithm>
#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "core/scratch.h"
#include "cuda/launch.cuh"
#include "ops/segments/group.h"

namespace samebits::ops::segments {
namespace {

__global__ void count_up_kernel(int64_t* positions, int64_t count) {
  cuda::wait_for_turn();
  const int64_t k = cuda::thread_in_grid();
  if (k < count) positions[k] = k;
}

}  // namespace

void group(const Cuda& backend, Grouping& job) {
  constexpr int kThreads = 256;
  const int key_bits = std::max<int>(std::bit_width<uint64_t>(job.dropped), 1);
  cub::DoubleBuffer keys(job.keys[0], job.keys[1]);
  cub::DoubleBuffer positions(job.positions[0], job.positions[1]);
  // With no memory, CUB only says how much it needs.
  const auto sort = [&](void* memory, size_t bytes) {
    backend.check(cub::DeviceRadixSort::SortPairs(memory, bytes, keys, positions, job.count, 0,
                                                  key_bits, backend.stream()),
                  "a sort");
    return bytes;
  };
  const auto find_bounds = [&](void* memory, size_t bytes) {
    backend.check(
        cub::DeviceSelect::If(memory, bytes, thrust::counting_iterator<int64_t>(0), job.bounds,
                              job.bound_count, job.count + 1, job, backend.stream()),
        "a selection");
    return bytes;
  };
  const size_t bytes = std::max(sort(nullptr, 0), find_bounds(nullptr, 0));
  const Scratch memory(backend, static_cast<int64_t>(bytes));

  cuda::launch(backend, count_up_kernel, {ceil_div(job.count, kThreads), kThreads},
               job.positions[0], job.count);
  sort(memory.get(), bytes);
  job.keys = {keys.Current(), keys.Alternate()};
  job.positions = {positions.Current(), positions.Alternate()};
  find_bounds(memory.get(), bytes);
}

}  // namespace samebits::ops::segments
