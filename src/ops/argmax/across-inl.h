// The best of each of several rows that lie side by side in memory: a lane for each row.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_ARGMAX_ACROSS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_ARGMAX_ACROSS_INL_H
#undef SAMEBITS_OPS_ARGMAX_ACROSS_INL_H
#else
#define SAMEBITS_OPS_ARGMAX_ACROSS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/prefetch.h"
#include "ops/argmax/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::argmax::HWY_NAMESPACE {

/// The most rows at a time: their state stays in L1, and each step reads a long run.
inline constexpr int64_t kAcross = 1024;

/// Merges elements [begin, end) of `rows` rows into `best`. Element j of row i is
/// `first[i + j * step]`. The rows fill at least a vector.
template <class T, Nan kNan>
HWY_NOINLINE void scan_across(const T* first, int64_t rows, int64_t step, int64_t begin,
                              int64_t end, Candidate<>* best) {
  using Vectors = KeyVectors<T, kNan>;
  using K = Key<T>;
  constexpr auto kKeys = Vectors::kKeys;
  constexpr int64_t kLanes = kFullLanes<T>;
  // An index within a stretch fits a lane. Several steps share a load and a store of the state.
  constexpr int64_t kStretch = 1 << 14;
  constexpr int64_t kTogether = 4;
  alignas(64) std::array<K, kAcross> keys;
  alignas(64) std::array<K, kAcross> indices;
  const int64_t padded = ceil_div(rows, kLanes) * kLanes;
  const int64_t lead = ceil_div(4096, rows * sizeof(T) * kTogether) * kTogether * step;
  const cpu::Prefetcher prefetch;

  for (int64_t start = begin; start < end; start += kStretch) {
    const int64_t count = std::min(kStretch, end - start);
    std::fill_n(keys.begin(), padded, kLowestKey<T>);
    std::fill_n(indices.begin(), padded, 0);
    for (int64_t j = 0; j < count; j += kTogether) {
      for (int64_t i = 0; i < padded; i += kLanes) {
        auto key = hn::Load(kKeys, &keys[i]);
        auto index = hn::Load(kKeys, &indices[i]);
        SAMEBITS_UNROLL
        for (int64_t n = 0; n < kTogether; ++n) {
          // At either edge it reads something again, which changes nothing.
          const int64_t at = std::min(j + n, count - 1);
          const T* values = first + (start + at) * step + std::min(i, rows - kLanes);
          prefetch(values + lead);
          const auto contender = Vectors::keys(values);
          index = hn::IfThenElse(hn::Gt(contender, key), hn::Set(kKeys, static_cast<K>(at)), index);
          key = hn::Max(key, contender);
        }
        hn::Store(key, kKeys, &keys[i]);
        hn::Store(index, kKeys, &indices[i]);
      }
    }
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t slot = i < padded - kLanes ? i : i + padded - rows;
      best[i].merge({keys[slot], start + indices[slot]});
    }
  }
}

}  // namespace samebits::ops::argmax::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
