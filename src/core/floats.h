// The four floating-point formats, and conversions that give the same bits on every back end.
// The host forms have no branches, so that loops over them vectorise.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace samebits {

// Enumerations rather than structs: compilers vectorise them as plain integers.
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class Unsigned, int kMantissaBits>
struct IeeeFormat {
  using Bits = Unsigned;
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr Bits kMagnitude = kSign - 1;
  static constexpr Bits kInfinity = kMagnitude >> kMantissaBits << kMantissaBits;
  /// The one NaN that arithmetic produces: quiet, positive, with no payload.
  static constexpr Bits kNan = kInfinity | Bits{1} << (kMantissaBits - 1);
};

template <class T>
struct Format {};
template <>
struct Format<Float16> : IeeeFormat<uint16_t, 10> {};
template <>
struct Format<BFloat16> : IeeeFormat<uint16_t, 7> {};
template <>
struct Format<float> : IeeeFormat<uint32_t, 23> {};
template <>
struct Format<double> : IeeeFormat<uint64_t, 52> {};

template <class T>
concept Float = requires { typename Format<T>::Bits; };

/// The type that T is computed in.
template <Float T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

namespace detail {

constexpr uint32_t kHalfRebias = (127 - 15) << 23;
constexpr int kHalfDroppedBits = 23 - 10;

/// Shifts right, rounding to nearest even.
template <int kBits>
SAMEBITS_SHARED uint32_t round_off(uint32_t value) {
  return (value + ((1U << (kBits - 1)) - 1) + ((value >> kBits) & 1)) >> kBits;
}

SAMEBITS_SHARED float from_half(uint32_t half) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(half));
#else
  const uint32_t magnitude = half & Format<Float16>::kMagnitude;
  const uint32_t rebias = magnitude >= Format<Float16>::kInfinity ? 2 * kHalfRebias : kHalfRebias;
  const uint32_t normal = (magnitude << kHalfDroppedBits) + rebias;
  const auto subnormal = bit_copy<uint32_t>(static_cast<float>(int32_t(magnitude)) * 0x1p-24F);
  return bit_copy<float>((magnitude < 0x400 ? subnormal : normal) | (half ^ magnitude) << 16);
#endif
}

SAMEBITS_SHARED uint32_t to_half(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__floats2half2_rn(value, 0).x);
#else
  const auto bits = bit_copy<uint32_t>(value);
  const uint32_t magnitude_bits = bits & Format<float>::kMagnitude;
  const auto magnitude = bit_copy<float>(magnitude_bits);
  // The last place of 0.5 is 2^-24, so the addition rounds to a subnormal half.
  const uint32_t subnormal = bit_copy<uint32_t>(magnitude + 0.5F) - bit_copy<uint32_t>(0.5F);
  const uint32_t normal = round_off<kHalfDroppedBits>(magnitude_bits - kHalfRebias);
  const uint32_t finite = magnitude < 0x1p-14F ? subnormal : normal;
  return (magnitude < 0x1p16F ? finite : Format<Float16>::kInfinity) |
         (bits ^ magnitude_bits) >> 16;
#endif
}

SAMEBITS_SHARED uint32_t to_bfloat(float value) {
#ifdef __CUDA_ARCH__
  // The conversion of a pair runs four times as fast as that of one value.
  return __bfloat16_as_ushort(__floats2bfloat162_rn(value, 0).x);
#else
  return round_off<16>(bit_copy<uint32_t>(value));
#endif
}

}  // namespace detail

/// Exact.
template <Float T>
SAMEBITS_SHARED Wide<T> widen(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return detail::from_half(static_cast<uint32_t>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_copy<float>(static_cast<uint32_t>(value) << 16);
  } else {
    return value;
  }
}

/// Rounds a number that isn't NaN to nearest even, and keeps subnormals.
template <Float T>
SAMEBITS_SHARED T round_to(Wide<T> value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return static_cast<T>(detail::to_half(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return static_cast<T>(detail::to_bfloat(value));
  } else {
    return value;
  }
}

/// `round_to`, and every NaN becomes Format<T>::kNan.
template <Float T>
SAMEBITS_SHARED T narrow(Wide<T> value) {
  const T rounded = round_to<T>(value);
  const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
  return is_nan ? bit_copy<T>(Format<T>::kNan) : rounded;
}

/// The value that is `ordinal` steps above +0, or below it.
template <Float T>
SAMEBITS_SHARED T from_ordinal(int64_t ordinal) {
  using Bits = typename Format<T>::Bits;
  return bit_copy<T>(static_cast<Bits>(ordinal < 0 ? -ordinal | Format<T>::kSign : ordinal));
}

}  // namespace samebits
