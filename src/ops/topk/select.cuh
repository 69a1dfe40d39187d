// A block, or a cluster with a part each, finds where a row's leading elements end, by their count
// or by their weight. Each pass makes a histogram of a range of ranks, and narrows the range to one
// bin. Once what is left fits in shared memory it is kept there, so a row is usually read twice.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "cuda/cluster.cuh"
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

inline bool are_many(int64_t rows, int multiprocessors) { return rows >= 8 * multiprocessors; }

/// The threads to give a source. Among many rows, small blocks overlap each other's pauses.
inline int64_t select_threads(int64_t length, bool has_many_rows) {
  return has_many_rows ? std::min<int64_t>(length / 16, 256) : length / 4;
}

struct ByCount {};

/// Every thread of the cluster makes the same calls.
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
    if (is_kept(low, high)) {
      for (uint32_t i = threadIdx.x; i < kept_count_; i += blockDim.x) filtered(kept()[i]);
      return;
    }
    const typename Source::Sieve sieve(source_, low);
    for_each_value(source_, threadIdx.x, blockDim.x, [&](auto value, uint32_t i, uint32_t batch) {
      if (sieve.passes(value, batch)) filtered(source_.rank(value, i));
    });
  }

  /// Counts this block's ranks in [low, high], and copies up to `room` to `to`, in any order.
  __device__ uint32_t collect(Rank low, Rank high, Rank* to, uint32_t room) const {
    __shared__ uint32_t count;
    __syncthreads();
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    for_each(low, high, [&](Rank rank) {
      if (const uint32_t place = atomicAdd(&count, 1); place < room) to[place] = rank;
    });
    __syncthreads();
    return count;
  }

  /// Room for a rank a thread, until the next `find_cut`.
  static __device__ Rank* spare() { return reinterpret_cast<Rank*>(counts()); }

  /// `find_cut` for `k` ranks of equal weight.
  __device__ Rank find_leaders(Rank low, Rank high, uint32_t k) {
    if (k <= cuda::cluster::size() * blockDim.x / 2) {
      low = std::max(low, rank_that_many_reach(k));
      if (!is_kept(low, high)) keep(low, kTop);
    }
    return find_cut(low, high, ByCount{}, [k](uint64_t /*total*/) { return k; });
  }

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

  /// Each thread finds a high rank of its own, and each warp vouches for its share of `k`.
  __device__ Rank rank_that_many_reach(uint32_t k) const {
    __shared__ Rank of_warps[cuda::kWarp];
    Rank own = 0;
    if (threadIdx.x < source_.length) {
      uint32_t best_index = threadIdx.x;
      auto best = source_.comparable(source_.load(best_index));
      for_each_value(source_, threadIdx.x, blockDim.x, [&](auto value, uint32_t i, uint32_t) {
        if (!(source_.comparable(value) > best)) return;
        best = source_.comparable(value);
        best_index = i;
      });
      own = source_.rank(source_.load(best_index), best_index);
    }
    const uint32_t warps = blockDim.x / cuda::kWarp;
    Rank reached = 0;
    for (uint32_t vouched = 0; vouched < k; vouched += warps * cuda::cluster::size()) {
      reached = highest_in_warp(own);
      if (own == reached) own = 0;
    }
    const uint32_t lane = threadIdx.x % cuda::kWarp;
    if (lane == 0) of_warps[threadIdx.x / cuda::kWarp] = reached;
    cuda::cluster::sync();
    for (uint32_t block = 0; lane < warps && block < cuda::cluster::size(); ++block)
      reached = std::min(reached, cuda::cluster::of_block(block, of_warps[lane]));
    return ~highest_in_warp<Rank>(~reached);
  }

  /// Keeps this block's ranks in the range, if they fit.
  __device__ void keep(Rank low, Rank high) {
    kept_low_ = kTop;
    kept_high_ = 0;
    kept_count_ = collect(low, high, kept(), capacity());
    if (kept_count_ > capacity()) return;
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
        waiting += weight;
        if (waiting < weight) atomicAdd(&counts(2)[bin], 1);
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
    cuda::cluster::sync();
    const uint32_t block = threadIdx.x % cuda::kWarp;
    Spread spread{0, 0};
#pragma unroll
    for (int word = kRankWords<Rank> - 1; word >= 0; --word) {
      const bool is_block = block < cuda::cluster::size();
      const uint32_t all = is_block ? cuda::cluster::of_block(block, in_all[word]) : UINT32_MAX;
      const uint32_t any = is_block ? cuda::cluster::of_block(block, in_any[word]) : 0;
      spread = {spread.in_all << 32 | __reduce_and_sync(cuda::kWholeWarp, all),
                spread.in_any << 32 | __reduce_or_sync(cuda::kWholeWarp, any)};
    }
    return spread;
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
    const auto pair_of = [](uint32_t block, int array) {
      return cuda::cluster::of_block(block, reinterpret_cast<uint2*>(counts(array))[threadIdx.x]);
    };
    Sums own[2] = {};
#pragma unroll 4
    for (uint32_t block = 0; block < cuda::cluster::size(); ++block) {
      const uint2 count = pair_of(block, 0);
      const bool is_counted = std::is_same_v<Weigh, ByCount> || (count.x | count.y) == 0;
      const uint2 low = is_counted ? count : pair_of(block, 1);
      const uint2 high = is_counted ? uint2{} : pair_of(block, 2);
      own[0] = {own[0].weight + (uint64_t{high.x} << 32 | low.x), own[0].count + count.x};
      own[1] = {own[1].weight + (uint64_t{high.y} << 32 | low.y), own[1].count + count.y};
    }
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
    cuda::cluster::sync();
    return chosen;
  }

  const Source& source_;
  Rank kept_low_ = kTop;
  Rank kept_high_ = 0;
  uint32_t kept_count_ = 0;
};

}  // namespace samebits::ops::topk
