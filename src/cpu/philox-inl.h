// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_CPU_PHILOX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_CPU_PHILOX_INL_H
#undef SAMEBITS_CPU_PHILOX_INL_H
#else
#define SAMEBITS_CPU_PHILOX_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

#include "core/philox.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int64_t kGroupWords = Philox::kGroupWords;

inline constexpr hn::ScalableTag<uint64_t> kWide;
inline constexpr hn::ScalableTag<uint32_t> kNarrow;
inline constexpr int64_t kLanes = hn::MaxLanes(kWide);
/// Independent vectors that hide the multiplier's latency.
inline constexpr int64_t kChains = 4;
inline constexpr int64_t kBatch = kChains * kLanes;

using Lanes = hn::Vec<decltype(kNarrow)>;

HWY_INLINE Lanes high_word(Lanes pairs) {
  return hn::BitCast(kNarrow, hn::ShiftRight<32>(hn::BitCast(kWide, pairs)));
}

/// Philox on kBatch groups. Each word sits in the low half of a 64-bit lane, where MulEven wants
/// it, and nothing reads the high half.
HWY_INLINE void draw_batch(const Philox& philox, uint64_t counter, const uint64_t* groups,
                           uint32_t* words) {
  const Lanes multiplier0 = hn::Set(kNarrow, Philox::kMultiplier0);
  const Lanes multiplier1 = hn::Set(kNarrow, Philox::kMultiplier1);

  // On Arm, a std::array's constructor would lack the target's attributes.
  Lanes chains[kChains][kGroupWords];
  for (int64_t i = 0; i < kChains; ++i) {
    const Lanes group = hn::BitCast(kNarrow, hn::Load(kWide, groups + i * kLanes));
    chains[i][0] = hn::Set(kNarrow, static_cast<uint32_t>(counter));
    chains[i][1] = hn::Set(kNarrow, static_cast<uint32_t>(counter >> 32));
    chains[i][2] = group;
    chains[i][3] = high_word(group);
  }
#pragma GCC unroll 10
  for (int round = 0; round < Philox::kRounds; ++round) {
    const Lanes key0 = hn::Set(kNarrow, philox.keys0[round]);
    const Lanes key1 = hn::Set(kNarrow, philox.keys1[round]);
#pragma GCC unroll 4
    for (auto& x : chains) {
      const Lanes product0 = hn::BitCast(kNarrow, hn::MulEven(x[0], multiplier0));
      const Lanes product1 = hn::BitCast(kNarrow, hn::MulEven(x[2], multiplier1));
      x[0] = hn::Xor3(x[1], key0, high_word(product1));
      x[1] = product1;
      x[2] = hn::Xor3(x[3], key1, high_word(product0));
      x[3] = product0;
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < kChains; ++i) {
    const auto& x = chains[i];
    uint64_t pairs[2 * kLanes];  // Highway's portable target stores by type, so not to `words`.
    hn::StoreInterleaved2(hn::BitCast(kWide, hn::OddEven(hn::DupEven(x[1]), x[0])),
                          hn::BitCast(kWide, hn::OddEven(hn::DupEven(x[3]), x[2])), kWide, pairs);
    memcpy(words + i * kLanes * kGroupWords, pairs, sizeof(pairs));
  }
}

/// The words of `count` groups. Both arrays have room for whole batches.
HWY_NOINLINE inline void draw_words(const Philox& philox, uint64_t counter, const uint64_t* groups,
                                    int64_t count, uint32_t* words) {
  for (int64_t i = 0; i < count; i += kBatch)
    draw_batch(philox, counter, groups + i, words + i * kGroupWords);
}

}  // namespace samebits::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
