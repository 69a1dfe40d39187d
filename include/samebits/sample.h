#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "samebits/context.h"
#include "samebits/view.h"

namespace samebits {

/// One value for all rows, or an array on the logits' device with one for each. An array with no
/// axes serves all rows. A bad scalar is an error, and a bad value in an array gives its row -1.
template <class Scalar>
using PerRow = std::variant<Scalar, View>;

/// Filters apply after the temperature, in this order. Real numbers are rounded to float32.
struct SampleOptions {
  /// Finite and not negative. 0 gives the argmax.
  PerRow<double> temperature = 1.0;
  /// Keeps this many of the best tokens: at least 1.
  std::optional<PerRow<int64_t>> top_k{};
  /// In [0, 1]. Keeps the best token, and each for which those before it have less probability.
  std::optional<PerRow<double>> top_p{};
  /// In [0, 1]. Keeps tokens with at least this share of the best one's probability.
  std::optional<PerRow<double>> min_p{};
};

/// The shape of the result: that of `logits`, without its last axis.
Dims sample_shape(const View& logits);

/// Draws a token from the softmax of each row into the int64 `out`. It depends only on the row's
/// logits, seed, step and options. A row with NaN, +inf or no finite logit gives -1.
/// Rows would share their noise if they shared a seed, so one seed serves only one row.
void sample(const View& logits, const PerRow<uint64_t>& seeds, const PerRow<int64_t>& steps,
            const MutableView& out, const SampleOptions& options = {}, const Context& context = {});

}  // namespace samebits
