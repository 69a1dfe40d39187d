// A warp pops the leaders of a short row one by one. A longer row takes a block, or several, which
// each select k from a part, and then one more picks among those. The larger k is, the more it
// takes to order them: the same block, a block of their own, or the whole GPU.

#include <algorithm>
#include <cub/block/block_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <functional>
#include <optional>

#include "cuda/cub.cuh"
#include "cuda/indexer.cuh"
#include "ops/topk/select.cuh"

namespace samebits::ops::topk {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMostPopped = 64;
constexpr uint32_t kMostCounted = 160;
/// For each thread of a block that merges. An odd count spreads over the banks.
constexpr int kMergedItems = 9;
constexpr int kMostMergingThreads = 512;

template <class Rank>
struct Job {
  template <class T>
  __device__ RowRanks<T, Rank> source(int64_t row, int64_t first, int64_t count) const {
    const int64_t step = arrays.steps[kIn];
    return {static_cast<const T*>(arrays.in) + rows(row)[kIn] + first * step, step, first,
            static_cast<uint32_t>(count), ranking};
  }

  Arrays arrays;
  int64_t row_count;
  int64_t length;
  int64_t k;
  Ranking<Rank> ranking;
  cuda::Indexer<3> rows;
};

/// Rows cut into parts, whose leaders go to scratch memory.
template <class Rank>
struct Parts {
  int64_t count = 1;
  int64_t length;
  int64_t quota;  ///< Ranks for each part. Only where `row_shift` is set may a part have fewer.
  Rank* finalists = nullptr;
  /// If not 0, finalists carry their row there, so that one sort does all, and a part that is short
  /// adds zeros, which rank last.
  int row_shift = 0;
};

/// Each lane holds the best of its own elements. When that is popped, the warp finds it the next.
template <class T, class Rank>
__global__ void __launch_bounds__(kThreads) pop_kernel(const __grid_constant__ Job<Rank> job) {
  const int64_t row = cuda::thread_in_grid() / cuda::kWarp;
  const uint32_t lane = threadIdx.x % cuda::kWarp;
  cuda::wait_for_turn();
  if (row >= job.row_count) return;
  const auto source = job.template source<T>(row, 0, job.length);
  const auto k = static_cast<uint32_t>(job.k);
  Rank own = 0;
  for_each_value(source, lane, cuda::kWarp, [&](T value, uint32_t i, uint32_t) {
    own = std::max(own, source.rank(value, i));
  });

  for (uint32_t first = 0; first < k; first += cuda::kWarp) {
    uint32_t mine = 0;
    for (uint32_t place = first; place < min(first + cuda::kWarp, k); ++place) {
      const Rank best = highest_in_warp(own);
      const auto index = static_cast<uint32_t>(job.ranking.index(best));
      if (place - first == lane) mine = index;
      Rank next = 0;
#pragma unroll 1
      for (uint32_t i = index % cuda::kWarp + lane * cuda::kWarp; i < source.length;
           i += cuda::kWarp * cuda::kWarp) {
        if (const Rank rank = source.rank(source.load(i), i); rank < best)
          next = std::max(next, rank);
      }
      next = highest_in_warp(next);
      if (lane == index % cuda::kWarp) own = next;
    }
    if (first + lane < k) job.arrays.write(job.rows(row), first + lane, mine);
  }
}

/// Puts the source's `k` leaders at `to`, in any order.
template <class Source, class Rank>
__device__ void select(const Source& source, uint32_t k, Rank highest, Rank* to) {
  Selector selector(source);
  const Rank cut = k == source.length ? 0 : selector.find_leaders(0, highest, k);
  selector.collect(cut, highest, to, k);
}

/// A bitonic sort, highest first, of at most twice the block's threads.
template <class Rank>
__device__ void sort_in_block(Rank* ranks, uint32_t count) {
  for (uint32_t size = 2; size < 2 * count; size *= 2) {
    for (uint32_t gap = size / 2; gap > 0; gap /= 2) {
      const uint32_t low = threadIdx.x + (threadIdx.x & -gap);
      const uint32_t high = low ^ (gap == size / 2 ? size - 1 : gap);
      if (high < count && ranks[low] < ranks[high]) std::swap(ranks[low], ranks[high]);
      // A warp's pairs lie within 64 ranks of its own, unless this gap or the next is wider.
      (gap == 1 ? size : gap) > cuda::kWarp ? __syncthreads() : __syncwarp();
    }
  }
  __syncthreads();
}

/// For a k of at most a block's threads. Among few, a leader's place is the count that beat it.
template <class Source, class Rank>
__device__ void select_and_write(const Job<Rank>& job, const Source& source, Rank highest) {
  const auto k = static_cast<uint32_t>(job.k);
  Rank* leaders = Selector<Source>::spare();
  select(source, k, highest, leaders);
  const bool sorts = k > kMostCounted;
  if (sorts) sort_in_block(leaders, k);
  if (threadIdx.x >= k) return;
  const Rank own = leaders[threadIdx.x];
  uint32_t place = sorts ? threadIdx.x : 0;
#pragma unroll 8
  for (uint32_t i = 0; !sorts && i < k; ++i) place += leaders[i] > own ? 1 : 0;
  job.arrays.write(job.rows(blockIdx.x), place, job.ranking.index(own));
}

template <class T, class Rank>
__global__ void __launch_bounds__(kMaxSelectThreads)
    parts_kernel(const __grid_constant__ Job<Rank> job, const Parts<Rank> parts) {
  const uint32_t row = blockIdx.x / static_cast<uint32_t>(parts.count);
  const int64_t first = blockIdx.x % static_cast<uint32_t>(parts.count) * parts.length;
  const auto source = job.template source<T>(row, first, min(parts.length, job.length - first));
  const Rank highest = job.ranking.rank(std::numeric_limits<Key<T>>::max(), 0);
  cuda::wait_for_turn();
  if (parts.finalists == nullptr) return select_and_write(job, source, highest);

  Rank* finalists = parts.finalists + blockIdx.x * parts.quota;
  const uint32_t found = min(static_cast<uint32_t>(parts.quota), source.length);
  select(source, found, highest, finalists);
  if (parts.row_shift == 0) return;
  const Rank tag = static_cast<Rank>(job.row_count - 1 - row) << parts.row_shift;
  for (uint32_t i = threadIdx.x; i < parts.quota; i += blockDim.x)
    finalists[i] = tag | (i < found ? finalists[i] : 0);
}

/// Writes the results, or if there are `leaders`, leaves each row's there in any order.
template <class Rank>
__global__ void __launch_bounds__(kMaxSelectThreads)
    final_kernel(const __grid_constant__ Job<Rank> job, const Parts<Rank> parts, int rank_bits,
                 Rank* leaders) {
  const int64_t count = parts.count * parts.quota;
  const StoredRanks<Rank> source{parts.finalists + blockIdx.x * count,
                                 static_cast<uint32_t>(count)};
  const Rank highest = ~Rank{0} >> (8 * sizeof(Rank) - rank_bits);
  cuda::wait_for_turn();
  if (leaders == nullptr) return select_and_write(job, source, highest);
  select(source, static_cast<uint32_t>(job.k), highest, leaders + blockIdx.x * job.k);
}

template <class Rank, int kBlock>
using MergeSort = cub::BlockMergeSort<Rank, kBlock, kMergedItems>;

template <class Rank, int kBlock>
__global__ void __launch_bounds__(kBlock)
    merge_kernel(const __grid_constant__ Job<Rank> job, const Rank* leaders) {
  using Sort = MergeSort<Rank, kBlock>;
  extern __shared__ uint4 merge_memory[];
  const auto k = static_cast<uint32_t>(job.k);
  Rank ranks[kMergedItems];
  cuda::wait_for_turn();
#pragma unroll
  for (uint32_t i = 0; i < kMergedItems; ++i) {
    const uint32_t place = i * kBlock + threadIdx.x;
    ranks[i] = place < k ? leaders[blockIdx.x * job.k + place] : 0;
  }
  Sort(*reinterpret_cast<typename Sort::TempStorage*>(merge_memory)).Sort(ranks, std::greater{});

  // Neighbouring threads write neighbouring results.
  auto* indices = reinterpret_cast<int64_t*>(merge_memory);
  __syncthreads();
#pragma unroll
  for (uint32_t i = 0; i < kMergedItems; ++i)
    indices[threadIdx.x * kMergedItems + i] = job.ranking.index(ranks[i]);
  __syncthreads();
  const auto row = job.rows(blockIdx.x);
  for (uint32_t place = threadIdx.x; place < k; place += kBlock)
    job.arrays.write(row, place, indices[place]);
}

template <class Rank, int kBlock = kMostMergingThreads>
void merge_and_write(const Cuda& backend, const Job<Rank>& job, const Rank* leaders) {
  if constexpr (kBlock > cuda::kWarp) {
    if (job.k <= kBlock / 2 * kMergedItems)
      return merge_and_write<Rank, kBlock / 2>(backend, job, leaders);
  }
  constexpr int kBytes = sizeof(typename MergeSort<Rank, kBlock>::TempStorage);
  cuda::launch(backend, merge_kernel<Rank, kBlock>, {job.row_count, kBlock, kBytes}, job, leaders);
}

template <class Rank>
__global__ void __launch_bounds__(kThreads)
    write_kernel(const __grid_constant__ Job<Rank> job, const Rank* sorted, int64_t per_row,
                 cuda::Divisor k) {
  const auto [row, place] = k.divide(cuda::thread_in_grid());
  cuda::wait_for_turn();
  if (row < job.row_count)
    job.arrays.write(job.rows(row), place, job.ranking.index(sorted[row * per_row + place]));
}

template <class Rank>
void sort_and_write(const Cuda& backend, const Job<Rank>& job, const Parts<Rank>& parts) {
  const int64_t per_row = parts.count * parts.quota;
  const int64_t count = job.row_count * per_row;
  const int bits = parts.row_shift + std::bit_width<uint64_t>(job.row_count - 1);
  cub::DoubleBuffer ranks(parts.finalists, parts.finalists + count);
  cuda::run_cub(backend, "a sort", [&](void* memory, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeysDescending(memory, bytes, ranks, count, 0, bits,
                                                    backend.stream());
  });
  cuda::launch(backend, write_kernel<Rank>, {ceil_div(job.row_count * job.k, kThreads), kThreads},
               job, ranks.Current(), per_row, cuda::Divisor(job.k));
}

/// Enough parts to fill the GPU, as long as each is much longer than what it passes on.
int64_t count_parts(const Selection& selection, int multiprocessors) {
  const int64_t most = selection.length / std::max<int64_t>(8 * selection.k, 8192);
  const int64_t wanted = std::min(multiprocessors / selection.rows.size(), most);
  return std::max(wanted, ceil_div(selection.length, kMaxSelectLength / 2));
}

template <class T, class Rank>
void launch_topk(const Cuda& backend, const Selection& selection) {
  const auto& [arrays, dtype, rows, length, k] = selection;
  const Job<Rank> job{arrays, rows.size(),           length,
                      k,      Ranking<Rank>(length), cuda::Indexer<3>(rows)};
  const int multiprocessors = backend.multiprocessors();
  const bool has_many_rows = are_many(job.row_count, multiprocessors);
  if (has_many_rows ? k <= kMostPopped && length <= 4096 : k <= kMostPopped / 4 && length <= 1024) {
    return cuda::launch(backend, pop_kernel<T, Rank>,
                        {ceil_div(job.row_count * cuda::kWarp, kThreads), kThreads}, job);
  }

  Parts<Rank> parts{};
  parts.length = ceil_div(length, count_parts(selection, multiprocessors));
  parts.count = ceil_div(length, parts.length);
  parts.quota = std::min(k, parts.length);
  const int rank_bits = 8 * sizeof(Key<T>) + job.ranking.index_bits();
  const bool sorts = k > kMostMergingThreads * kMergedItems;
  const bool merges = !sorts && k > (has_many_rows ? int{kMostCounted} : kMaxSelectThreads);
  const int64_t finalists = job.row_count * parts.count * parts.quota;
  // With one part, the finalists are the leaders.
  const int64_t leader_count = merges && parts.count > 1 ? job.row_count * k : 0;
  std::optional<Scratch> memory;
  if (parts.count > 1 || sorts || merges) {
    const int64_t spare = sorts ? finalists : leader_count;
    parts.finalists =
        memory.emplace(backend, (finalists + spare) * sizeof(Rank)).template get<Rank>();
    parts.row_shift = sorts ? rank_bits : 0;
  }
  const int64_t least_threads = sorts || merges ? 0 : k;
  const int64_t threads = std::max(select_threads(parts.length, has_many_rows), least_threads);
  cuda::launch(backend, parts_kernel<T, Rank>, select_grid(job.row_count * parts.count, threads),
               job, parts);
  if (sorts) return sort_and_write(backend, job, parts);

  const int64_t first_leader = leader_count > 0 ? finalists : 0;
  Rank* leaders = merges ? parts.finalists + first_leader : nullptr;
  if (parts.count > 1) {
    cuda::launch(backend, final_kernel<Rank>,
                 select_grid(job.row_count, std::max(parts.count * k / 2, k)), job, parts,
                 rank_bits, leaders);
  }
  if (merges) merge_and_write(backend, job, leaders);
}

}  // namespace

void run(const Cuda& backend, const Selection& selection) {
  const auto bits = [](int64_t count) { return std::bit_width<uint64_t>(count - 1); };
  const int place_bits = bits(selection.length) + bits(selection.rows.size());
  argmax::visit_ordered(selection.dtype, [&]<class T>(Tag<T>) {
    if constexpr (sizeof(T) < 8) {
      // A 16-bit key leaves room for more places than any memory has.
      if (sizeof(T) < 4 || place_bits < 32) return launch_topk<T, uint64_t>(backend, selection);
    }
    if constexpr (sizeof(T) >= 4) launch_topk<T, WideRank>(backend, selection);
  });
}

}  // namespace samebits::ops::topk
