// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_CPU_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_CPU_WIDEN_INL_H
#undef SAMEBITS_CPU_WIDEN_INL_H
#else
#define SAMEBITS_CPU_WIDEN_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "core/floats.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::cpu::HWY_NAMESPACE {

/// Reads up to kMost strided floats, of any alignment, for a loop that wants them widened.
template <Float T, int64_t kMost>
class WideRun {
  /// Highway emulates the conversion on older targets, and without infinities.
  static constexpr bool kConvertsAhead =
      std::is_same_v<T, Float16> && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
  using Stored = std::conditional_t<kConvertsAhead, float, T>;

 public:
  struct Values {
    HWY_INLINE Wide<T> operator[](int64_t i) const { return widen(load<Stored>(data + i)); }
    const Stored* data;
  };

  HWY_INLINE Values read(const T* first, int64_t step, int64_t count) {
    int64_t i = 0;
    if constexpr (kConvertsAhead) {
      namespace hn = hwy::HWY_NAMESPACE;
      const hn::CappedTag<Stored, kMost> d;
      const hn::Rebind<hwy::float16_t, decltype(d)> halves;
      const auto lanes = static_cast<int64_t>(hn::Lanes(d));
      for (; step == 1 && i + lanes <= count; i += lanes) {
        const auto half = hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(first + i));
        hn::Store(hn::PromoteTo(d, half), d, &buffer_[i]);
      }
      for (; i < count; ++i) buffer_[i] = widen(load<T>(first + i * step));
    } else {
      if (step == 1) return {first};
      for (; i < count; ++i) buffer_[i] = load<T>(first + i * step);
    }
    return {buffer_.data()};
  }

 private:
  alignas(64) std::array<Stored, kMost> buffer_;
};

}  // namespace samebits::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
