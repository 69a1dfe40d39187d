// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
#pragma once

#include <array>
#include <cstdint>

#include "core/portable.h"

namespace samebits {

/// The words of one key. The counter's low half names a draw, and its high half a group of 4 words.
struct Philox {
  static constexpr int kRounds = 10;
  static constexpr int kGroupWords = 4;
  static constexpr uint32_t kMultiplier0 = 0xD2511F53;
  static constexpr uint32_t kMultiplier1 = 0xCD9E8D57;

  using Group = std::array<uint32_t, kGroupWords>;

  SAMEBITS_SHARED explicit Philox(uint64_t key) {
    SAMEBITS_UNROLL
    for (uint32_t round = 0; round < kRounds; ++round) {
      keys0[round] = uint32_t(key) + round * 0x9E3779B9U;
      keys1[round] = uint32_t(key >> 32) + round * 0xBB67AE85U;
    }
  }

  SAMEBITS_SHARED Group operator()(uint64_t counter, uint64_t group) const {
    return (*this)(counter, uint32_t(group), uint32_t(group >> 32));
  }

  SAMEBITS_SHARED Group operator()(const Group& counter) const {
    return (*this)(counter[0] | uint64_t{counter[1]} << 32, counter[2], counter[3]);
  }

  /// In halves: calls that share `group_high` share a multiplication in the second round.
  SAMEBITS_SHARED Group operator()(uint64_t counter, uint32_t group_low,
                                   uint32_t group_high) const {
    Group x{uint32_t(counter), uint32_t(counter >> 32), group_low, group_high};
    SAMEBITS_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t product0 = uint64_t{kMultiplier0} * x[0];
      const uint64_t product1 = uint64_t{kMultiplier1} * x[2];
      x = {uint32_t(product1 >> 32) ^ x[1] ^ keys0[round], uint32_t(product1),
           uint32_t(product0 >> 32) ^ x[3] ^ keys1[round], uint32_t(product0)};
    }
    return x;
  }

  std::array<uint32_t, kRounds> keys0{};
  std::array<uint32_t, kRounds> keys1{};
};

}  // namespace samebits
