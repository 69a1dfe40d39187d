#pragma once

#include <cstdint>

#include "samebits/context.h"
#include "samebits/view.h"

namespace samebits {

/// The shape of both results: that of `x`, with `k` as its last extent.
Dims topk_shape(const View& x, int64_t k);

/// The `k` first elements along the last axis, in argmax's order: NaNs, then falling values, with
/// ties by lowest index. `values` gets their own bits, and `indices` is int64.
void topk(const View& x, int64_t k, const MutableView& values, const MutableView& indices,
          const Context& context = {});

}  // namespace samebits
