// Adds up the threads' columns of each job.

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <numeric>

#include "cuda/job_table.cuh"
#include "cuda/launch.cuh"
#include "cuda/pinned.h"
#include "ops/fingerprint/column.cuh"
#include "ops/fingerprint/kernels.h"

namespace samebits::ops::fingerprint {
namespace {

__device__ const Powers kDevicePowers;

template <bool kIsRagged>
__device__ Residues sum_for_thread(const Job& job, int64_t thread, const Residues* row_weights) {
  const Grid& grid = job.grid;
  if (thread >= thread_count(job)) return {};
  // A job's threads number less than 2^32, which makes these divisions cheap.
  auto index = static_cast<uint32_t>(thread);
  const auto take_digit = [&](uint32_t base) {
    const uint32_t digit = index % base;
    index /= base;
    return int64_t{digit};
  };
  const int64_t column_index = take_digit(job.columns);
  const int64_t row = take_digit(job.spacing);
  const auto rows = static_cast<int>((grid.rows.count - row - 1) / job.spacing + 1);

  const std::byte* first = grid.data + index * grid.planes.step + row * grid.rows.step;
  const auto skipped = static_cast<int>(reinterpret_cast<uintptr_t>(first) & (job.alignment - 1));
  const int64_t start = column_index * kPacketBytes - skipped;
  if (start <= -kPacketBytes || start >= grid.width) return {};
  // A packet may start before the tensor does, so positions are counted from a packet earlier.
  const uint64_t position = grid.position + index * grid.planes.global_step +
                            row * grid.rows.global_step + start + kPacketBytes;
  const int64_t step = grid.rows.step * job.spacing;
  const Column column{first + start,
                      step,
                      rows,
                      static_cast<int>(max(-start, int64_t{0})),
                      static_cast<int>(min(grid.width - start, int64_t{kPacketBytes})),
                      static_cast<int>(position % kWordBytes)};
  const Residues sum = kIsRagged && job.alignment == 1
                           ? sum_elements(column, row_weights)
                           : sum_column<kIsRagged>(column, row_weights, grid.bounds());
  return sum * kDevicePowers(position / kWordBytes);
}

/// Each block writes its sum straight to the host, so that a call is one launch.
template <class Table, bool kIsRagged>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    sum_kernel(const __grid_constant__ Table table, Residues* results) {
  __shared__ uint4 weight_memory[2 * kTargetDepth];
  auto* row_weights = reinterpret_cast<Residues*>(weight_memory);
  __shared__ uint32_t block_sums[kLanes * kLimbs];
  const int index = table.find(blockIdx.x);
  const Job& job = table.jobs[index];
  const uint64_t words_per_step = uint64_t{job.spacing} * job.grid.rows.global_step / kWordBytes;
  for (uint32_t row = threadIdx.x; row < job.depth; row += kThreads)
    row_weights[row] = kDevicePowers(row * words_per_step);
  if (threadIdx.x < kLanes * kLimbs) block_sums[threadIdx.x] = 0;
  __syncthreads();

  cuda::wait_for_turn();
  const Residues sum = sum_for_thread<kIsRagged>(
      job, (blockIdx.x - table.first_task[index]) * kThreads + threadIdx.x, row_weights);
#pragma unroll
  for (int i = 0; i < kLanes * kLimbs; ++i) {
    const uint32_t limb =
        __reduce_add_sync(cuda::kWholeWarp, limb_of(sum.lanes[i / kLimbs], i % kLimbs));
    if (threadIdx.x % cuda::kWarp == 0) atomicAdd(&block_sums[i], limb);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  Residues total;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    __uint128_t whole = 0;
    for (int limb = 0; limb < kLimbs; ++limb)
      whole += __uint128_t{block_sums[lane * kLimbs + limb]} << (kLimbBits * limb);
    total.lanes[lane] = reduce(whole);
  }
  reinterpret_cast<uint4*>(results)[blockIdx.x] = bit_copy<uint4>(total);
}

/// Where the blocks' sums land, and whose they are.
class BlockSums {
 public:
  explicit BlockSums(size_t arrays) : arrays_(arrays) {}

  template <class Table, class Launch>
  void collect(const Cuda& backend, const Table& table, Launch launch) {
    auto& memory = memory_.emplace_back(backend, table.tasks * int64_t{sizeof(Residues)});
    auto* results = reinterpret_cast<Residues*>(memory.data());
    memory.write(backend, [&] { launch(results); });
    for (int i = 0; i < table.size; ++i) {
      const int64_t array = table.jobs[i].grid.array;
      const Residues* end = results + (i + 1 < table.size ? table.first_task[i + 1] : table.tasks);
      if (i == 0 || runs_.back().array != array)
        runs_.push_back({array, results + table.first_task[i], end});
      runs_.back().end = end;
    }
  }

  /// The first call waits, and gives the pinned memory back.
  Residues total(size_t array) {
    const std::scoped_lock lock(mutex_);
    if (totals_.empty()) {
      for (const cuda::PinnedBlock& memory : memory_) memory.wait();
      totals_.resize(arrays_);
      for (const auto& [owner, begin, end] : runs_)
        totals_[owner] = std::accumulate(begin, end, totals_[owner]);
      memory_.clear();
      runs_ = {};
    }
    return totals_[array];
  }

 private:
  struct Run {
    int64_t array;
    const Residues* begin;
    const Residues* end;
  };

  size_t arrays_;
  std::mutex mutex_;
  std::list<cuda::PinnedBlock> memory_;
  std::vector<Run> runs_;
  std::vector<Residues> totals_;
};

template <bool kIsRagged>
void add_grids(const Cuda& backend, std::span<const Grid> grids, BlockSums& sums) {
  const std::vector<Job> jobs = plan_jobs(grids, backend.multiprocessors());
  cuda::for_each_table<Job>(jobs, block_count, [&]<class Table>(const Table& table) {
    sums.collect(backend, table, [&](Residues* results) {
      cuda::launch(backend, sum_kernel<Table, kIsRagged>, {table.tasks, kThreads}, table, results);
    });
  });
}

}  // namespace

std::function<Residues(size_t)> sum(const Cuda& backend, std::span<const Placed> arrays) {
  backend.require_waitable();
  const auto sums = std::make_shared<BlockSums>(arrays.size());
  for_each_batch(arrays, kThreads * kPacketBytes, [&](std::span<const Grid> grids) {
    // The kernel for ragged grids takes any, and up to this size costs less than a second launch.
    constexpr int64_t kFewBytes = 64 << 20;
    std::array<std::vector<Grid>, 2> kinds;
    int64_t even_bytes = 0;
    for (const Grid& grid : grids) {
      kinds.at(is_ragged(grid) ? 1 : 0).push_back(grid);
      even_bytes += is_ragged(grid) ? 0 : grid.bytes();
    }
    if (!kinds[1].empty() && even_bytes <= kFewBytes) return add_grids<true>(backend, grids, *sums);
    add_grids<false>(backend, kinds[0], *sums);
    add_grids<true>(backend, kinds[1], *sums);
  });
  return [sums](size_t array) {
    static const Residues kPacketBack = kPowers(kPrime - 1 - kPacketBytes / kWordBytes);
    return sums->total(array) * kPacketBack;
  };
}

}  // namespace samebits::ops::fingerprint
