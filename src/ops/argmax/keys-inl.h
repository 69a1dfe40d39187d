// The comparison rule, a vector at a time.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_ARGMAX_KEYS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_ARGMAX_KEYS_INL_H
#undef SAMEBITS_OPS_ARGMAX_KEYS_INL_H
#else
#define SAMEBITS_OPS_ARGMAX_KEYS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "ops/argmax/arith.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::argmax::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int64_t kFullLanes = hn::MaxLanes(hn::ScalableTag<Key<T>>{});

template <class T, Nan kNan, int64_t kLanes = kFullLanes<T>>
struct KeyVectors {
  using K = Key<T>;
  static constexpr hn::CappedTag<K, kLanes> kKeys{};
  using Keys = hn::Vec<decltype(kKeys)>;

  static constexpr int64_t kBlock = 8 * kLanes;

  /// Lane i is bit i.
  static HWY_INLINE uint64_t bits_of(hn::Mask<decltype(kKeys)> mask) {
    uint8_t bytes[8] = {};
    hn::StoreMaskBits(kKeys, mask, bytes);
    return load<uint64_t>(bytes);
  }

  /// `key_of`, for a vector of floats' bits.
  static HWY_INLINE Keys float_keys(Keys bits) {
    const Keys magnitude = hn::And(bits, hn::Set(kKeys, K{Format<T>::kMagnitude}));
    const Keys key = hn::IfThenElse(hn::Lt(bits, hn::Zero(kKeys)), hn::Neg(magnitude), magnitude);
    const auto is_nan = hn::Gt(magnitude, hn::Set(kKeys, K{Format<T>::kInfinity}));
    return hn::IfThenElse(is_nan, hn::Set(kKeys, kNanKey<T, kNan>), key);
  }

  static HWY_INLINE Keys keys(const T* values) {
    if constexpr (std::is_same_v<T, Truth>) {
      const auto* bytes = reinterpret_cast<const uint8_t*>(values);
      return hn::Min(KeyVectors<uint8_t, kNan, kLanes>::keys(bytes), hn::Set(kKeys, 1));
    } else if constexpr (sizeof(T) == 1) {
      return hn::PromoteTo(kKeys, hn::LoadU(hn::Rebind<T, decltype(kKeys)>{}, values));
    } else if constexpr (Float<T>) {
      return float_keys(hn::LoadU(kKeys, reinterpret_cast<const K*>(values)));
    } else {
      const Keys bits = hn::LoadU(kKeys, reinterpret_cast<const K*>(values));
      return hn::Xor(bits, hn::Set(kKeys, kKeyBias<T>));
    }
  }

  /// Each lane's highest key in a block.
  static HWY_INLINE Keys block_keys(const T* values) {
    if constexpr (std::is_floating_point_v<T>) {
      // The hardware's maximum is cheaper than keys, but mishandles NaN, which a sum reveals.
      const hn::CappedTag<T, kLanes> floats;
      auto best = hn::LoadU(floats, values);
      auto sum = best;
      for (int64_t i = kLanes; i < kBlock; i += kLanes) {
        const auto vector = hn::LoadU(floats, values + i);
        best = hn::Max(best, vector);
        sum = hn::Add(sum, vector);
      }
      if (HWY_LIKELY(hn::AllTrue(floats, hn::Eq(sum, sum)))) {
        return float_keys(hn::BitCast(kKeys, best));
      }
    }
    Keys best = keys(values);
    for (int64_t i = kLanes; i < kBlock; i += kLanes) best = hn::Max(best, keys(values + i));
    return best;
  }
};

}  // namespace samebits::ops::argmax::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
