// Arithmetic modulo 2^61 - 1, in two lanes at once. docs/fingerprint.md is the definition.
#pragma once

#include <array>
#include <cstdint>

#include "core/portable.h"

namespace samebits::ops::fingerprint {

inline constexpr int kPrimeBits = 61;
inline constexpr uint64_t kPrime = (uint64_t{1} << kPrimeBits) - 1;
inline constexpr int kLanes = 2;
inline constexpr int64_t kWordBytes = 4;

/// 2^61 is 1, so the high bits of a number can be added to the low ones.
SAMEBITS_SHARED constexpr uint64_t fold(uint64_t value) {
  return (value & kPrime) + (value >> kPrimeBits);
}

/// For values below 2^124.
SAMEBITS_SHARED constexpr uint64_t reduce(__uint128_t value) {
  const uint64_t folded =
      fold((static_cast<uint64_t>(value) & kPrime) + static_cast<uint64_t>(value >> kPrimeBits));
  return folded >= kPrime ? folded - kPrime : folded;
}

struct Residues {
  SAMEBITS_SHARED static constexpr Residues of(uint32_t value) { return {{value, value}}; }

  SAMEBITS_SHARED friend constexpr Residues operator+(const Residues& a, const Residues& b) {
    return {{reduce(a.lanes[0] + b.lanes[0]), reduce(a.lanes[1] + b.lanes[1])}};
  }
  SAMEBITS_SHARED friend constexpr Residues operator*(const Residues& a, const Residues& b) {
    return {{reduce(__uint128_t{a.lanes[0]} * b.lanes[0]),
             reduce(__uint128_t{a.lanes[1]} * b.lanes[1])}};
  }

  std::array<uint64_t, kLanes> lanes{};
};

/// The two primitive roots.
SAMEBITS_SHARED constexpr Residues roots() { return {{0x1EE883E880423BCA, 0x1ACE2CB36A2D870D}}; }

/// Any power of the roots, from a multiplication for each byte of the exponent.
class Powers {
 public:
  constexpr Powers() {
    Residues base = roots();
    for (auto& place : table_) {
      place[0] = Residues::of(1);
      for (size_t digit = 1; digit < place.size(); ++digit) place[digit] = place[digit - 1] * base;
      base = base * place.back();
    }
  }

  SAMEBITS_SHARED Residues operator()(uint64_t exponent) const {
    Residues power = table_[0][exponent % 256];
    for (int place = 1; (exponent /= 256) != 0; ++place)
      power = power * table_[place][exponent % 256];
    return power;
  }

 private:
  std::array<std::array<Residues, 256>, 8> table_{};
};

inline constexpr Powers kPowers;

/// A residue in three pieces, each short enough to be summed many times without a carry.
inline constexpr int kLimbs = 3;
inline constexpr int kLimbBits = 21;

SAMEBITS_SHARED constexpr uint32_t limb_of(uint64_t residue, int limb) {
  return (residue >> (kLimbBits * limb)) & ((1U << kLimbBits) - 1);
}

}  // namespace samebits::ops::fingerprint
