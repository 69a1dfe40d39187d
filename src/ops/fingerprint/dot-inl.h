// The dot product of a block's words with their weights. A word's weight is that of its vector
// times that of its place in the vector. The first is a broadcast, which leaves the load ports to
// the data, and the second is applied once, to the sums.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_FINGERPRINT_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_FINGERPRINT_DOT_INL_H
#undef SAMEBITS_OPS_FINGERPRINT_DOT_INL_H
#else
#define SAMEBITS_OPS_FINGERPRINT_DOT_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "cpu/prefetch.h"
#include "ops/fingerprint/arith.h"
#include "ops/fingerprint/grids.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::fingerprint::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint64_t> kPairs;
inline constexpr int64_t kVectorBytes = hn::MaxLanes(kPairs) * sizeof(uint64_t);
inline constexpr int64_t kVectorWords = kVectorBytes / kWordBytes;

/// A word times a limb has 53 bits, so this many products add up without a carry.
inline constexpr int64_t kBlockVectors = 1024;
inline constexpr int64_t kBlockBytes = kBlockVectors * kVectorBytes;

struct Weights {
  using Limbs = std::array<uint32_t, kLanes * kLimbs>;

  void set_vector(int64_t vector, const Residues& weight) {
    for (int i = 0; i < kLanes * kLimbs; ++i) {
      vectors[vector][i] = limb_of(weight.lanes[i / kLimbs], i % kLimbs);
    }
  }

  void set_place(int64_t place, const Residues& weight) {
    for (int lane = 0; lane < kLanes; ++lane)
      places[lane][place % 2][place / 2] = weight.lanes[lane];
  }

  uint64_t places[kLanes][2][kVectorWords / 2];  ///< The even places, then the odd ones.
  std::array<Limbs, kBlockVectors> vectors;
};

/// Rows that each start `skipped` bytes into a vector, and take whole vectors.
struct Block {
  const std::byte* first;
  int64_t skipped;
  int64_t width;
  int64_t rows = 1;
  int64_t step = 0;
};

using Pairs = hn::Vec<decltype(kPairs)>;

HWY_INLINE Pairs load_vector(const void* address) {
  return hn::LoadU(kPairs, static_cast<const uint64_t*>(address));
}

/// The products of the lanes' low halves.
HWY_INLINE Pairs multiply_halves(Pairs a, Pairs b) {
  const hn::Repartition<uint32_t, decltype(kPairs)> words;
  return hn::MulEven(hn::BitCast(words, a), hn::BitCast(words, b));
}

/// In the lanes' low halves. The high ones are left to what loads fastest.
HWY_INLINE Pairs broadcast(uint32_t word) {
  return hn::BitCast(kPairs, hn::Set(hn::Repartition<uint32_t, decltype(kPairs)>{}, word));
}

/// Congruent to `x` times 2^kBits, and little over 2^61.
template <int kBits>
HWY_INLINE Pairs shifted(Pairs x) {
  return hn::Add(hn::And(hn::ShiftLeft<kBits>(x), hn::Set(kPairs, kPrime)),
                 hn::ShiftRight<kPrimeBits - kBits>(x));
}

HWY_INLINE Pairs join_limbs(Pairs low, Pairs middle, Pairs high) {
  return hn::Add(low, hn::Add(shifted<kLimbBits>(middle), shifted<2 * kLimbBits>(high)));
}

/// Congruent to the product, and below 2^63.
HWY_INLINE Pairs multiply(Pairs x, Pairs residues) {
  const Pairs mask = hn::Set(kPairs, (uint64_t{1} << kLimbBits) - 1);
  const Pairs low = hn::And(residues, mask);
  const Pairs middle = hn::And(hn::ShiftRight<kLimbBits>(residues), mask);
  const Pairs high = hn::ShiftRight<2 * kLimbBits>(residues);
  const auto times = [&](Pairs half) HWY_ATTR {
    return join_limbs(multiply_halves(half, low), multiply_halves(half, middle),
                      multiply_halves(half, high));
  };
  return hn::Add(times(x), shifted<32>(times(hn::ShiftRight<32>(x))));
}

class Sums {
 public:
  HWY_INLINE Sums() {
#pragma GCC unroll 12
    for (Pairs& sum : sums_) sum = hn::Zero(kPairs);
  }

  HWY_INLINE void add(Pairs even, const Weights::Limbs& limbs) {
    const Pairs odd = hn::ShiftRight<32>(even);
#pragma GCC unroll 6
    for (size_t i = 0; i < limbs.size(); ++i) {
      sums_[2 * i] = hn::Add(sums_[2 * i], multiply_halves(even, broadcast(limbs[i])));
      sums_[2 * i + 1] = hn::Add(sums_[2 * i + 1], multiply_halves(odd, broadcast(limbs[i])));
    }
  }

  HWY_INLINE Residues total(const Weights& weights) const {
    Residues result;
#pragma GCC unroll 2
    for (int lane = 0; lane < kLanes; ++lane) {
      const Pairs* sums = &sums_[2 * kLimbs * lane];
      const Pairs even = join_limbs(sums[0], sums[2], sums[4]);
      const Pairs odd = join_limbs(sums[1], sums[3], sums[5]);
      HWY_ALIGN uint64_t terms[kVectorWords / 2];
      hn::Store(hn::Add(multiply(even, load_vector(weights.places[lane][0])),
                        multiply(odd, load_vector(weights.places[lane][1]))),
                kPairs, terms);
      result.lanes[lane] = reduce(std::accumulate(terms, std::end(terms), __uint128_t{0}));
    }
    return result;
  }

 private:
  Pairs sums_[2 * kLanes * kLimbs];
};

/// Bytes [begin, end) of a vector, and zeros.
class Edge {
 public:
  HWY_INLINE Edge(int64_t begin, int64_t end)
      : begin_(begin),
        end_(std::min(end, kVectorBytes)),
        mask_(hn::AndNot(first_bytes(begin_), first_bytes(end_))) {}

  HWY_INLINE Pairs load(const std::byte* vector, const Bounds& bounds) const {
    if (HWY_LIKELY(bounds.contain(vector, kVectorBytes)))
      return hn::And(load_vector(vector), mask_);
    // A loop, because a call would push the sums out of their registers.
    std::array<std::byte, kVectorBytes> copy{};
    for (int64_t i = begin_; i < end_; ++i) static_cast<volatile std::byte&>(copy[i]) = vector[i];
    return load_vector(copy.data());
  }

 private:
  static HWY_INLINE Pairs first_bytes(int64_t count) {
    static constexpr auto kOnesThenZeros = [] {
      std::array<uint8_t, 2 * kVectorBytes> bytes{};
      std::fill_n(bytes.begin(), kVectorBytes, 0xFF);
      return bytes;
    }();
    return load_vector(&kOnesThenZeros[kVectorBytes - count]);
  }

  int64_t begin_;
  int64_t end_;
  Pairs mask_;
};

/// For at most kBlockVectors. It reads past a row's ends only within `bounds`.
HWY_NOINLINE inline Residues dot(const Weights& weights, const Block block, const Bounds bounds) {
  constexpr int64_t kPrefetchBytes = 4096;
  const int64_t end = block.skipped + block.width;
  const int64_t last = (end - 1) / kVectorBytes * kVectorBytes;
  const Edge head(block.skipped, end);
  const Edge tail(0, end - last);
  const int64_t ahead = block.rows == 1 || block.width > 2 * kPrefetchBytes
                            ? kPrefetchBytes
                            : ceil_div(kPrefetchBytes, block.width) * block.step;
  const cpu::Prefetcher prefetch;

  Sums sums;
  const Weights::Limbs* weight = weights.vectors.data();
  const std::byte* row = block.first - block.skipped;
  for (int64_t i = 0; i < block.rows; ++i, row += block.step) {
    prefetch(row + ahead);
    sums.add(head.load(row, bounds), *weight++);
    if (last == 0) continue;
    for (int64_t offset = kVectorBytes; offset < last; offset += kVectorBytes) {
      prefetch(row + offset + ahead);
      sums.add(load_vector(row + offset), *weight++);
    }
    prefetch(row + last + ahead);
    sums.add(tail.load(row + last, bounds), *weight++);
  }
  return sums.total(weights);
}

}  // namespace samebits::ops::fingerprint::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
