// A sampler turns an element's Philox words into a `Drawn`, with `sampler(words)`. It takes a word
// from each of kPlanes counters. One that draws elements 2j and 2j + 1 together has
// `sampler.pair(words, words)` instead. docs/random.md is the definition.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/bisect.h"
#include "core/elementary.h"
#include "core/portable.h"

namespace samebits::ops::random {

template <int kPlanes>
using Words = std::array<uint32_t, kPlanes>;

template <class Sampler>
concept DrawsPairs = requires { &Sampler::pair; };

/// In (0, 1]. The product is exact, so fusing changes nothing.
SAMEBITS_SHARED float unit_interval(uint32_t word) {
  return kOnGpu ? fmaf(static_cast<float>(word), 0x1p-32F, 0x1p-33F)
                : static_cast<float>(word) * 0x1p-32F + 0x1p-33F;
}

struct UnitInterval {
  static constexpr int kPlanes = 1;
  using Drawn = float;

  SAMEBITS_SHARED Drawn operator()(Words<1> words) const { return unit_interval(words[0]); }
};

/// `unit_interval(word) <= p` for one p, as a comparison of integers.
class Coin {
 public:
  static constexpr int kPlanes = 1;
  using Drawn = uint8_t;

  explicit Coin(float p) {
    const auto passes = [p](uint32_t word) { return unit_interval(word) <= p; };
    const auto last = last_where<uint32_t>(0, UINT32_MAX, passes);
    can_pass_ = last.has_value();
    last_ = last.value_or(0);
  }

  /// If not, its draws mean nothing: no 32-bit bound can exclude every word.
  bool can_pass() const { return can_pass_; }

  SAMEBITS_SHARED Drawn operator()(Words<1> words) const { return words[0] <= last_ ? 1 : 0; }

 private:
  uint32_t last_;
  bool can_pass_;
};

/// Evenly spaced in [0, 1), with all the bits that Real has.
template <class Real>
struct Fraction {
  static constexpr int kPlanes = sizeof(Real) / sizeof(uint32_t);
  using Drawn = Real;

  SAMEBITS_SHARED Drawn operator()(Words<kPlanes> words) const {
    // Signed conversions are the ones that every vector unit has.
    const auto top = [](uint32_t word, int bits) {
      return static_cast<Real>(static_cast<int32_t>(word >> (32 - bits)));
    };
    if constexpr (kPlanes == 1) {
      return top(words[0], 24) * 0x1p-24F;
    } else {
      return top(words[0], 27) * 0x1p-27 + top(words[1], 26) * 0x1p-53;
    }
  }
};

/// In (0, 1], for a logarithm.
SAMEBITS_SHARED float above_zero(Words<1> words) { return unit_interval(words[0]); }
SAMEBITS_SHARED double above_zero(Words<2> words) { return Fraction<double>{}(words) + 0x1p-53; }

/// Box and Muller's transform. The first element's words give the radius, and the second's a point
/// on the right half of the circle and, by their last bit, whether to turn it by half.
template <class Real>
struct StandardNormal {
  static constexpr int kPlanes = Fraction<Real>::kPlanes;
  using Drawn = Real;

  SAMEBITS_SHARED Point<Real> pair(Words<kPlanes> first, Words<kPlanes> second) const {
    const Real u = above_zero(first);
    Real t = 0;
    if constexpr (kPlanes == 1) {
      t = static_cast<float>(static_cast<int32_t>(second[0] | 1)) * 0x1p-31F;
    } else {
      t = (2 * Fraction<Real>{}(second)-1) + 0x1p-53;
    }
    using Bits = std::conditional_t<kPlanes == 1, uint32_t, uint64_t>;
    const Bits sign = Bits{second[kPlanes - 1]} << (8 * sizeof(Bits) - 1);
    const auto radius = bit_copy<Real>(bit_copy<Bits>(square_root(minus_two_log(u))) ^ sign);
    const Point<Real> point = on_half_circle(t);
    return {radius * point.x, radius * point.y};
  }
};

}  // namespace samebits::ops::random
