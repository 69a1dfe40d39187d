// The checksum of a set of element positions: the sum of the roots to the power of each.
#pragma once

#include <bit>
#include <cstdint>

#include "core/positions.h"
#include "core/walk.h"
#include "ops/fingerprint/arith.h"

namespace samebits::ops::fingerprint {

/// 1 + ratio + ratio^2 + ..., with `count` terms, by doubling.
inline Residues geometric_sum(const Residues& ratio, uint64_t count) {
  Residues sum;
  Residues next_term = Residues::of(1);
  for (int bit = std::bit_width(count) - 1; bit >= 0; --bit) {
    sum = sum + sum * next_term;
    next_term = next_term * next_term;
    if ((count >> bit & 1) != 0) {
      sum = sum + next_term;
      next_term = next_term * ratio;
    }
  }
  return sum;
}

inline Residues coverage_of(const Dims& shape, const Positions& positions) {
  const Walk<1> walk(shape, positions.strides);
  Residues product = kPowers(positions.first);
  for (int axis = 0; axis < walk.rank(); ++axis) {
    product = product * geometric_sum(kPowers(walk.strides[0][axis]), walk.shape[axis]);
  }
  return product;
}

}  // namespace samebits::ops::fingerprint
