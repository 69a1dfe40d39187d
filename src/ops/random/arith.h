// A finish turns what was drawn for an element, and its input, into its result:
// `finish(drawn, in)`. docs/random.md is the definition.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/elementary.h"
#include "core/floats.h"
#include "core/portable.h"

namespace samebits::ops::random {

struct IsProbability {
  template <Float P>
  SAMEBITS_SHARED bool operator()(P p) const {
    const auto value = widen(p);
    return (value >= 0) & (value <= 1);
  }
};

/// The input of a finish that has none.
struct Nothing {};

template <class Finish>
concept HasInput = !std::is_same_v<typename Finish::In, Nothing>;

template <class Bits>
struct Mask {
  using In = Nothing;
  using Out = Bits;

  SAMEBITS_SHARED Out operator()(uint8_t passed, In /*nothing*/) const {
    return passed != 0 ? one : 0;
  }

  Bits one;
};

template <Float P, class Bits>
struct MaskFromArray {
  using In = P;
  using Out = Bits;
  using Valid = IsProbability;

  SAMEBITS_SHARED Out operator()(float u, In p) const { return u <= widen(p) ? one : 0; }

  Bits one;
};

template <Float T>
struct Dropout {
  using In = T;
  using Out = T;

  SAMEBITS_SHARED Wide<T> wide(uint8_t is_kept, In x) const {
    const Wide<T> scaled = widen(x) * scale;
    return is_kept != 0 ? scaled : 0;
  }
  SAMEBITS_SHARED Out operator()(uint8_t is_kept, In x) const {
    return narrow<T>(wide(is_kept, x));
  }

  Wide<T> scale;
};

template <Float T>
struct Scaled {
  using In = Nothing;
  using Out = T;

  SAMEBITS_SHARED Wide<T> unrounded(Wide<T> drawn) const {
    return multiply_add(drawn, scale, origin);
  }
  SAMEBITS_SHARED Out operator()(Wide<T> drawn, In /*nothing*/) const {
    return round_to<T>(unrounded(drawn));
  }

  Wide<T> origin;
  Wide<T> scale;
};

/// Both limits are values of T, so rounding can't cross them. Neither is -0.
template <Float T>
struct ScaledAndClamped {
  using In = Nothing;
  using Out = T;

  SAMEBITS_SHARED Wide<T> unrounded(Wide<T> drawn) const {
    const Wide<T> value = scaled.unrounded(drawn);
    // The same on signed zeros too: a GPU puts -0 below +0.
    if constexpr (kOnGpu) return std::fmin(std::fmax(value, least), greatest);
    const Wide<T> raised = value > least ? value : least;
    return raised > greatest ? greatest : raised;
  }
  SAMEBITS_SHARED Out operator()(Wide<T> drawn, In /*nothing*/) const {
    return round_to<T>(unrounded(drawn));
  }

  Scaled<T> scaled;
  Wide<T> least;
  Wide<T> greatest;
};

/// Its result is a plain rounding, which a GPU does for two values at once.
template <class Finish>
concept EndsByRounding = requires { &Finish::unrounded; };
/// The same, for a result that may be NaN.
template <class Finish>
concept EndsByNarrowing = requires { &Finish::wide; };

}  // namespace samebits::ops::random
