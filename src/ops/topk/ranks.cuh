// Where a kernel's ranks come from.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "cuda/launch.cuh"
#include "ops/topk/kernels.h"
#include "ops/topk/ranking.h"

namespace samebits::ops::topk {

/// A source of ranks: `length` elements of a row, from element `first` on.
template <class T, class R>
struct RowRanks {
  using Rank = R;
  using Value =
      std::conditional_t<Float<T>, std::conditional_t<sizeof(T) == 8, double, float>, Key<T>>;

  __device__ T load(uint32_t i) const { return values[i * step]; }
  __device__ Rank rank(T value, uint32_t i) const {
    return ranking.rank(key_of<Nan::Wins>(value), first + i);
  }

  /// Values in an order that agrees with the keys', NaN aside, and that one instruction compares.
  static __device__ Value comparable(T value) {
    if constexpr (Float<T>) {
      return widen(value);
    } else {
      return key_of<Nan::Wins>(value);
    }
  }

  /// A quick test that passes every element whose rank is at least `low`, and few others.
  class Sieve {
   public:
    __device__ Sieve(const RowRanks& row, Rank low) {
      const auto key = row.ranking.template key<Key<T>>(low);
      const int64_t last = row.ranking.index(low) - row.first;
      first_later_ = static_cast<uint32_t>(std::clamp<int64_t>(last + 1, 0, row.length));
      bar_ = value_at(key);
      later_bar_ = value_at(key < std::numeric_limits<Key<T>>::max() ? key + 1 : key);
    }

    /// For element `i`, or any after it.
    __device__ bool passes(T value, uint32_t i) const {
      return !(comparable(value) < (i < first_later_ ? bar_ : later_bar_));
    }

   private:
    static __device__ Value value_at(Key<T> key) {
      if constexpr (Float<T>) {
        constexpr auto kInfinity = static_cast<Key<T>>(Format<T>::kInfinity);
        return widen(argmax::value_of<T>(std::clamp<Key<T>>(key, -kInfinity, kInfinity)));
      } else {
        return key;
      }
    }

    uint32_t first_later_;  ///< From here on, an equal key ranks lower.
    Value bar_;
    Value later_bar_;
  };

  const T* values;  ///< Element `first`.
  int64_t step;
  int64_t first;
  uint32_t length;
  Ranking<Rank> ranking;
};

template <class R>
struct StoredRanks {
  using Rank = R;

  __device__ Rank load(uint32_t i) const { return ranks[i]; }
  static __device__ Rank rank(Rank value, uint32_t /*i*/) { return value; }

  static __device__ Rank comparable(Rank value) { return value; }

  struct Sieve {
    __device__ Sieve(const StoredRanks& /*source*/, Rank low) : low(low) {}
    __device__ bool passes(Rank value, uint32_t /*i*/) const { return value >= low; }
    Rank low;
  };

  const Rank* ranks;
  uint32_t length;
};

/// Calls `visit(value, i, an i no later)` for every `lanes`-th element, from `lane` on.
template <class Source, class Visitor>
__device__ void for_each_value(const Source& source, uint32_t lane, uint32_t lanes, Visitor visit) {
  constexpr uint32_t kBatch = 8;
  decltype(source.load(0)) loaded[kBatch];
  uint32_t first = lane;
#pragma unroll 1
  for (; first + (kBatch - 1) * lanes < source.length; first += kBatch * lanes) {
#pragma unroll
    for (uint32_t i = 0; i < kBatch; ++i) loaded[i] = source.load(first + i * lanes);
#pragma unroll
    for (uint32_t i = 0; i < kBatch; ++i) visit(loaded[i], first + i * lanes, first);
  }
  if (first >= source.length) return;
#pragma unroll
  for (uint32_t i = 0; i < kBatch - 1; ++i)
    loaded[i] = source.load(min(first + i * lanes, source.length - 1));
#pragma unroll
  for (uint32_t i = 0; i < kBatch - 1; ++i) {
    if (first + i * lanes >= source.length) return;
    visit(loaded[i], first + i * lanes, first);
  }
}

template <class Rank>
inline constexpr int kRankWords = sizeof(Rank) / sizeof(uint32_t);

template <class Rank>
__device__ uint32_t word_of(Rank rank, int word) {
  return static_cast<uint32_t>(rank >> (32 * word));
}

template <class Rank>
__device__ Rank highest_in_warp(Rank rank) {
  Rank highest = 0;
  bool is_level = true;
#pragma unroll
  for (int word = kRankWords<Rank> - 1; word >= 0; --word) {
    const uint32_t top = __reduce_max_sync(cuda::kWholeWarp, is_level ? word_of(rank, word) : 0);
    is_level &= top == word_of(rank, word);
    highest = highest << 32 | top;
  }
  return highest;
}

}  // namespace samebits::ops::topk
