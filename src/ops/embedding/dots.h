// The gradient of per-sample weights: a dot product for each id, in a fixed order.
#pragma once

#include <cstdint>

#include "ops/segments/kernels.h"

namespace samebits::ops::embedding {

/// Product j goes to running sum j mod kDotLanes. The upper half of the sums is then added to the
/// lower until one is left. Results depend on it: it may never change.
inline constexpr int kDotLanes = 32;

/// `out[k]` is row `rows[k]` of `weight` times row `bag_of[k]` of `grad`, or 0 for a skipped id.
struct Dots {
  int64_t count;
  const int64_t* rows;
  const int64_t* bag_of;
  segments::Matrix weight;
  segments::Matrix grad;
  void* out;
};

void run(const Cpu& backend, DType dtype, const Dots& job);
void run(const Cuda& backend, DType dtype, const Dots& job);

}  // namespace samebits::ops::embedding
