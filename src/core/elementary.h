// Logarithm, exponential, sine and cosine from IEEE operations alone, in a fixed order, so that
// every back end gives the same bits. Random streams depend on them: no digit here may change.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <type_traits>
#include <utility>

#include "core/portable.h"

namespace samebits {

/// a * b + c. It is fused in float, where the speed matters, and rounds twice in double, where a
/// reference has no wider type to fuse it in.
SAMEBITS_SHARED float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
SAMEBITS_SHARED double multiply_add(double a, double b, double c) { return a * b + c; }

/// By Horner's rule, with the constant term first.
template <class Real, class... Rest>
SAMEBITS_SHARED Real polynomial([[maybe_unused]] Real x, Real first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return multiply_add(polynomial(x, rest...), x, first);
  }
}

namespace detail {

/// A normal number as 2^exponent * (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
struct NearOne {
  SAMEBITS_SHARED explicit NearOne(float u)
      : exponent_bits((bit_copy<int32_t>(u) - 0x3F3504F3) & -0x800000),
        f(bit_copy<float>(bit_copy<int32_t>(u) - exponent_bits) - 1) {}

  SAMEBITS_SHARED float minus_two_log() const {
    const float ratio = polynomial(f, -1.99999988F, 1.00000656F, -0.666709363F, 0.499441832F,
                                   -0.397737354F, 0.344182462F, -0.326443076F, 0.207428291F);
    return multiply_add(f, ratio, static_cast<float>(exponent_bits) * -0x1.62E430p-23F);
  }

  int32_t exponent_bits;
  float f;
};

}  // namespace detail

/// -2 ln(u), for a positive normal u. The relative error is below 3e-7.
SAMEBITS_SHARED float minus_two_log(float u) { return detail::NearOne(u).minus_two_log(); }

/// -2 ln(1 - v), for v in [0, 1), without losing a small v's digits.
SAMEBITS_SHARED float minus_two_log_of_rest(float v) {
  detail::NearOne rest(1 - v);
  rest.f = rest.exponent_bits == 0 ? -v : rest.f;
  return rest.minus_two_log();
}

/// e^z, for z in [-80, 0]. The relative error is below 3e-7 + 1e-7 |z|.
SAMEBITS_SHARED float exponential(float z) {
  constexpr float kRounder = 0x1.8p23F;
  const float t = z * std::numbers::log2e_v<float>;
  const float rounded = t + kRounder;
  const auto near_one =
      polynomial(t - (rounded - kRounder), 1.0F, std::numbers::ln2_v<float>, 0.240226507F,
                 0.0555041097F, 0.00961812865F, 0.00133335579F, 0.000154035297F);
  return bit_copy<float>(bit_copy<uint32_t>(near_one) + (bit_copy<uint32_t>(rounded) << 23));
}

/// The relative error is below 6e-16.
SAMEBITS_SHARED double minus_two_log(double u) {
  const auto bits = bit_copy<int64_t>(u);
  const int32_t exponent = static_cast<int32_t>((bits - 0x3FE6A09E667F3BCD) >> 32) >> 20;
  const auto m = bit_copy<double>(bits - int64_t{exponent} * (int64_t{1} << 52));
  // ln(m) = 2 atanh(s)
  const double s = (m - 1) / (m + 1);
  const double series = polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11,
                                   1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21);
  return multiply_add(-4 * s, series, exponent * -0x1.62E42FEFA39EFp0);
}

/// Correctly rounded, for zero or a number of at least 2^-100.
template <class Real>
SAMEBITS_SHARED Real square_root(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Real, float>) {
    // What sqrt.rn does in this range, without its branch for the rest.
    float inverse = 0;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(fmaxf(x, 0x1p-100F)));
    const float root = x * inverse;
    return fmaf(fmaf(-root, root, x), 0.5F * inverse, root);
  }
#endif
  return std::sqrt(x);
}

template <class Real>
struct Point {
  Real x;
  Real y;
};

/// The cosine and sine of t * pi / 2, for t in [-1, 1]. The absolute error is below 3e-7.
SAMEBITS_SHARED Point<float> on_half_circle(float t) {
  const float s = t * t;
  return {polynomial(s, 0.99999994F, -1.23369765F, 0.253647417F, -0.0208045524F, 0.00085480453F),
          t * polynomial(s, 1.57079637F, -0.645965219F, 0.0796968713F, -0.00468494138F,
                         0.000156960261F)};
}

namespace detail {

/// (-1)^(n / 2) / n!, where n! is exact.
template <int kN>
inline constexpr double kTaylorTerm = [] {
  double factorial = 1;
  for (int i = 2; i <= kN; ++i) factorial *= i;
  return (kN / 2 % 2 == 0 ? 1 : -1) / factorial;
}();

template <int kFirst, int... kI>
SAMEBITS_SHARED double taylor(double square, std::integer_sequence<int, kI...> /*terms*/) {
  return polynomial(square, kTaylorTerm<kFirst + 2 * kI>...);
}

}  // namespace detail

/// The absolute error is below 5e-16.
SAMEBITS_SHARED Point<double> on_half_circle(double t) {
  const double angle = t * 0x1.921FB54442D18p0;
  using Terms = std::make_integer_sequence<int, 11>;
  return {detail::taylor<0>(angle * angle, Terms{}),
          angle * detail::taylor<1>(angle * angle, Terms{})};
}

}  // namespace samebits
