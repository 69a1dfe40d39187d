// A block finds where a row's leading elements end, by their count or by their weight. Each pass
// makes a histogram of a range of ranks, and narrows the range to one bin. Once what is left fits
// in shared memory it is kept there, so a row is usually read twice.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "ops/topk/ranks.cuh"

namespace samebits::ops::topk {

inline constexpr int kMaxSelectThreads = 1024;
/// A source has at most this many elements, so that counts take 32 bits.
inline constexpr int64_t kMaxSelectLength = int64_t{1} << 31;

/// Per thread: 16 bytes of kept ranks, and two bins of three words.
inline cuda::Grid select_grid(int64_t blocks, int64_t wanted_threads) {
  const auto threads = static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted_threads, cuda::kWarp, kMaxSelectThreads)));
  return {blocks, threads, 40 * threads};
}

/// The threads to give a source. Among many rows, small blocks overlap each other's pauses.
inline int64_t select_threads(int64_t length, bool has_many_rows) {
  return has_many_rows ? std::min<int64_t>(length / 16, 256) : length / 4;
}

struct ByCount {};

/// Every thread of the block makes the same calls.
template <class Source>
class Selector {
 public:
  using Rank = typename Source::Rank;
  static constexpr Rank kTop = ~Rank{0};

  __device__ explicit Selector(const Source& source) : source_(source) {
    if (source.length <= capacity()) keep(0, kTop);
  }

  /// Calls `visit(rank)` for this thread's share of the ranks in [low, high].
  template <class Visitor>
  __device__ void for_each(Rank low, Rank high, Visitor visit) const {
    const auto filtered = [&](Rank rank) {
      if (rank >= low && rank <= high) visit(rank);
    };
    if (!is_kept(low, high)) return for_each_rank(source_, threadIdx.x, blockDim.x, filtered);
    for (uint32_t i = threadIdx.x; i < kept_count_; i += blockDim.x) filtered(kept()[i]);
  }

  /// Copies the ranks in [low, high] to `to`, in any order, and returns their count.
  __device__ uint32_t collect(Rank low, Rank high, Rank* to) const {
    __shared__ uint32_t count;
    __syncthreads();
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    for_each(low, high, [&](Rank rank) { to[atomicAdd(&count, 1)] = rank; });
    __syncthreads();
    return count;
  }

  /// Room for a rank a thread, until the next `find_cut`.
  static __device__ Rank* spare() { return reinterpret_cast<Rank*>(counts()); }

  /// Of the ranks in [low, high], those at or above the result are the fewest leading ones whose
  /// weights reach `target(total weight)`, which is in [1, total]. No rank is above `high`.
  template <class Weigh, class Target>
  __device__ Rank find_cut(Rank low, Rank high, Weigh weigh, Target target) {
    uint64_t needed = 0;
    uint32_t ahead = 0;
    while (true) {
      const int shift = std::max(width(high - low) - (32 - __clz(blockDim.x)), 0);
      const Spread spread = fill_bins(low, high, shift, weigh);
      const Bin bin = choose_bin<Weigh>(needed, target);
      high -= Rank{bin.number} << shift;
      low = high - std::min<Rank>(high - low, (Rank{1} << shift) - 1);
      needed = bin.needed;
      if (bin.count == 1 || (std::is_same_v<Weigh, ByCount> && needed == bin.count)) return low;

      // Equal values, or small integers, would take several more passes to get past their bits.
      low = std::max(low, spread.in_all);
      high = std::min(high, spread.in_any);
      ahead += bin.ahead;
      if (bin.count <= capacity() && !is_kept(low, high))
        keep(low, ahead + bin.count <= capacity() ? kTop : high);
    }
  }

 private:
  /// The bits that all ranks have, and that any has. Every rank lies between the two.
  struct Spread {
    Rank in_all;
    Rank in_any;
  };

  struct Bin {
    uint32_t number;  ///< From the top.
    uint32_t count;
    uint32_t ahead;   ///< The count of the bins before it.
    uint64_t needed;  ///< The weight that it has to give.
  };

  struct Sums {
    uint64_t weight;
    uint32_t count;
  };

  static __device__ uint32_t capacity() { return blockDim.x * 16 / sizeof(Rank); }
  static __device__ Rank* kept() {
    extern __shared__ uint4 select_memory[];
    return reinterpret_cast<Rank*>(select_memory);
  }
  /// Three arrays of bins: counts, and the low and high words of weights.
  static __device__ uint32_t* counts(int array = 0) {
    return reinterpret_cast<uint32_t*>(kept() + capacity()) + array * 2 * blockDim.x;
  }

  static __device__ int width(Rank span) {
    const auto top = static_cast<uint64_t>(span >> (8 * sizeof(Rank) - 64));
    return top != 0 ? 8 * sizeof(Rank) - __clzll(top) : 64 - __clzll(static_cast<uint64_t>(span));
  }

  __device__ bool is_kept(Rank low, Rank high) const {
    return low >= kept_low_ && high <= kept_high_;
  }

  __device__ void keep(Rank low, Rank high) {
    kept_low_ = kTop;
    kept_high_ = 0;
    kept_count_ = collect(low, high, kept());
    kept_low_ = low;
    kept_high_ = high;
  }

  template <class Weigh>
  __device__ Spread fill_bins(Rank low, Rank high, int shift, Weigh weigh) const {
    __shared__ uint32_t in_all[kRankWords<Rank>];
    __shared__ uint32_t in_any[kRankWords<Rank>];
    __syncthreads();
    for (int i = 0; i < 6; ++i) counts()[i * blockDim.x + threadIdx.x] = 0;
    if (threadIdx.x < kRankWords<Rank>) in_all[threadIdx.x] = ~(in_any[threadIdx.x] = 0);
    __syncthreads();

    // Weights for one bin wait in a register: a warp's additions to one word would take turns.
    uint32_t waiting_bin = 0;
    uint32_t waiting = 0;
    const auto flush = [&] {
      if (waiting != 0 && atomicAdd(&counts(1)[waiting_bin], waiting) > ~waiting)
        atomicAdd(&counts(2)[waiting_bin], 1);
    };
    Spread own{kTop, 0};
    for_each(low, high, [&](Rank rank) {
      own = {own.in_all & rank, own.in_any | rank};
      const auto bin = static_cast<uint32_t>((high - rank) >> shift);
      atomicAdd(&counts()[bin], 1);
      if constexpr (!std::is_same_v<Weigh, ByCount>) {
        if (bin != waiting_bin) {
          flush();
          waiting_bin = bin;
          waiting = 0;
        }
        const uint32_t weight = weigh(rank);
        if ((waiting += weight) < weight) atomicAdd(&counts(2)[bin], 1);
      }
    });
    flush();

#pragma unroll
    for (int word = 0; word < kRankWords<Rank>; ++word) {
      const uint32_t all = __reduce_and_sync(cuda::kWholeWarp, word_of(own.in_all, word));
      const uint32_t any = __reduce_or_sync(cuda::kWholeWarp, word_of(own.in_any, word));
      if (threadIdx.x % cuda::kWarp != 0) continue;
      atomicAnd(&in_all[word], all);
      atomicOr(&in_any[word], any);
    }
    __syncthreads();
    return {load<Rank>(in_all), load<Rank>(in_any)};
  }

  static __device__ Sums running_sums_in_warp(Sums sums) {
    for (unsigned distance = 1; distance < cuda::kWarp; distance *= 2) {
      const Sums before{__shfl_up_sync(cuda::kWholeWarp, sums.weight, distance),
                        __shfl_up_sync(cuda::kWholeWarp, sums.count, distance)};
      if (threadIdx.x % cuda::kWarp >= distance)
        sums = {sums.weight + before.weight, sums.count + before.count};
    }
    return sums;
  }

  /// The bin in which the weights reach `needed`, or if that is 0, the target.
  template <class Weigh, class Target>
  static __device__ Bin choose_bin(uint64_t needed, Target target) {
    __shared__ Sums of_warps[cuda::kWarp];
    __shared__ Bin chosen;
    const auto sums_of = [](uint32_t bin) -> Sums {
      if constexpr (std::is_same_v<Weigh, ByCount>) return {counts()[bin], counts()[bin]};
      return {uint64_t{counts(2)[bin]} << 32 | counts(1)[bin], counts()[bin]};
    };
    const Sums own[2] = {sums_of(2 * threadIdx.x), sums_of(2 * threadIdx.x + 1)};
    Sums after = running_sums_in_warp({own[0].weight + own[1].weight, own[0].count + own[1].count});
    const uint32_t lane = threadIdx.x % cuda::kWarp;
    const uint32_t warp = threadIdx.x / cuda::kWarp;
    if (lane == cuda::kWarp - 1) of_warps[warp] = after;
    __syncthreads();

    const Sums warps =
        running_sums_in_warp(lane < blockDim.x / cuda::kWarp ? of_warps[lane] : Sums{});
    if (needed == 0) needed = target(__shfl_sync(cuda::kWholeWarp, warps.weight, cuda::kWarp - 1));
    if (warp > 0) {
      after.weight += __shfl_sync(cuda::kWholeWarp, warps.weight, warp - 1);
      after.count += __shfl_sync(cuda::kWholeWarp, warps.count, warp - 1);
    }
#pragma unroll
    for (int i = 1; i >= 0; --i) {
      const Sums before{after.weight - own[i].weight, after.count - own[i].count};
      if (before.weight < needed && needed <= after.weight)
        chosen = {2 * threadIdx.x + i, own[i].count, before.count, needed - before.weight};
      after = before;
    }
    __syncthreads();
    return chosen;
  }

  const Source& source_;
  Rank kept_low_ = kTop;
  Rank kept_high_ = 0;
  uint32_t kept_count_ = 0;
};

}  // namespace samebits::ops::topk
