// The best of some contiguous elements, on one thread. Reading an element twice changes nothing,
// so a ragged end is covered by a vector that overlaps the one before, never by a mask.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_ARGMAX_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_ARGMAX_SCAN_INL_H
#undef SAMEBITS_OPS_ARGMAX_SCAN_INL_H
#else
#define SAMEBITS_OPS_ARGMAX_SCAN_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "cpu/prefetch.h"
#include "ops/argmax/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::argmax::HWY_NAMESPACE {

/// Few enough that a block's number fits in a 16-bit lane.
inline constexpr int64_t kMaxScanLength = 64 << 10;

/// Scans kLanes to kMaxScanLength elements.
template <class T, Nan kNan, int64_t kLanes>
class Scanner {
 public:
  static HWY_INLINE Candidate<> scan(const T* values, int64_t length, cpu::Prefetcher prefetch) {
    if (kLanes < kFullLanes<T> || length <= 2 * kLanes) return scan_pair(values, length);
    if constexpr (kLanes == kFullLanes<T>) {
      if (length >= kBlock) return scan_blocks(values, length, prefetch);
    }
    Keys best = keys(values + length - kLanes);
    for (int64_t i = 0; i + kLanes < length; i += kLanes) best = hn::Max(best, keys(values + i));
    best = hn::MaxOfLanes(kKeys, best);
    return {hn::GetLane(best), find(values, length, best)};
  }

 private:
  using Vectors = KeyVectors<T, kNan, kLanes>;
  using Keys = typename Vectors::Keys;
  static constexpr auto kKeys = Vectors::kKeys;
  static constexpr int64_t kBlock = Vectors::kBlock;
  static constexpr int64_t kPrefetchElements = 4096 / sizeof(T);

  static HWY_INLINE Keys keys(const T* values) { return Vectors::keys(values); }

  /// Two vectors cover the row, and no branch depends on where the maximum is.
  static HWY_INLINE Candidate<> scan_pair(const T* values, int64_t length) {
    const Keys left = keys(values);
    const Keys right = keys(values + length - kLanes);
    const Keys best = hn::MaxOfLanes(kKeys, hn::Max(left, right));
    const uint64_t found = Vectors::bits_of(hn::Eq(left, best)) |
                           Vectors::bits_of(hn::Eq(right, best)) << (length - kLanes);
    return {hn::GetLane(best), std::countr_zero(found)};
  }

  /// The first index of `key`, which is there.
  static HWY_INLINE int64_t find(const T* values, int64_t length, Keys key) {
    for (int64_t i = 0;; i += kLanes) {
      const int64_t start = std::min(i, length - kLanes);
      const intptr_t lane = hn::FindFirstTrue(kKeys, hn::Eq(keys(values + start), key));
      // Stopping at the end regardless keeps a row that another thread is changing in bounds.
      if (lane >= 0 || start == length - kLanes) return start + std::max<intptr_t>(lane, 0);
    }
  }

  /// Keeps each lane's best key and the block it came from, then reads the winning block again.
  static HWY_NOINLINE Candidate<> scan_blocks(const T* values, int64_t length,
                                              cpu::Prefetcher prefetch) {
    Keys best = hn::Set(kKeys, kLowestKey<T>);
    Keys best_block = hn::Zero(kKeys);
    Keys block = hn::Zero(kKeys);
    for (int64_t i = 0; i < length; i += kBlock) {
      const T* start = values + std::min(i, length - kBlock);
      prefetch(start + kPrefetchElements, kBlock * sizeof(T));
      const Keys contender = Vectors::block_keys(start);
      best_block = hn::IfThenElse(hn::Gt(contender, best), block, best_block);
      best = hn::Max(best, contender);
      block = hn::Add(block, hn::Set(kKeys, 1));
    }
    const Keys winner = hn::MaxOfLanes(kKeys, best);
    const Keys blocks = hn::IfThenElse(hn::Eq(best, winner), best_block, block);
    const int64_t first_block = hn::GetLane(hn::MinOfLanes(kKeys, blocks));
    const int64_t start = std::min(first_block * kBlock, length - kBlock);
    return {hn::GetLane(winner), start + find(values + start, kBlock, winner)};
  }
};

/// Too few elements for a vector.
template <class T, Nan kNan>
class Scanner<T, kNan, 1> {
 public:
  static HWY_INLINE Candidate<> scan(const T* values, int64_t length,
                                     cpu::Prefetcher /*prefetch*/) {
    Candidate<> best{key_of<kNan>(load<T>(values)), 0};
    for (int64_t i = 1; i < length; ++i) {
      const int64_t key = key_of<kNan>(load<T>(values + i));
      best.index = key > best.key ? i : best.index;
      best.key = std::max(key, best.key);
    }
    return best;
  }
};

/// Scans up to kMaxScanLength elements, with the widest vector that they fill.
template <class T, Nan kNan, int64_t kLanes = kFullLanes<T>>
HWY_INLINE Candidate<> scan(const T* values, int64_t length, cpu::Prefetcher prefetch) {
  if constexpr (kLanes > 1) {
    constexpr int64_t kFewerLanes = kLanes * sizeof(Key<T>) > 16 ? kLanes / 2 : 1;
    if (length < kLanes) return scan<T, kNan, kFewerLanes>(values, length, prefetch);
  }
  return Scanner<T, kNan, kLanes>::scan(values, length, prefetch);
}

}  // namespace samebits::ops::argmax::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
