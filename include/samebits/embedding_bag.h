#pragma once

#include <cstdint>
#include <optional>

#include "samebits/context.h"
#include "samebits/embedding.h"
#include "samebits/view.h"

namespace samebits {

enum class BagMode { Sum, Mean, Max };

/// Which rows of a table make up each bag, and how they combine.
struct Bags {
  /// With one axis, and `offsets`. Or with two, and then each row is a bag.
  View ids;
  /// Where each bag begins in `ids`. They start at 0 and never decrease.
  std::optional<View> offsets{};
  BagMode mode = BagMode::Sum;
  /// For Sum: a factor for each id, of the table's dtype.
  std::optional<View> per_sample_weights{};
  /// A row that bags leave out, and a mean doesn't count; negative counts from the end.
  std::optional<int64_t> padding_idx{};
  /// The last offset begins no bag, and only ends the one before it.
  bool include_last_offset = false;
};

/// The shape of the result: a row for each bag.
Dims embedding_bag_shape(const Bags& bags, const View& weight);

/// Combines each bag's rows of `weight`, in a fixed order. An empty bag gives zeros.
void embedding_bag(const Bags& bags, const View& weight, const MutableView& out,
                   const Context& context = {});

/// The gradient of `weight`, given that of `embedding_bag`'s result. Only Max reads the values of
/// `weight`. `out` and `accumulate` are as in `embedding_backward`.
void embedding_bag_backward(const Bags& bags, const View& weight, const View& grad,
                            const MutableView& out, bool accumulate = false,
                            const Context& context = {});

/// The sparse form. On a GPU it waits for the stream.
void embedding_bag_backward(const Bags& bags, const View& weight, const View& grad,
                            const SparseOutput& out, const Context& context = {});

/// The gradient of a sum's `per_sample_weights`, which has the shape of the ids.
void embedding_bag_sample_backward(const Bags& bags, const View& weight, const View& grad,
                                   const MutableView& out, const Context& context = {});

}  // namespace samebits
