#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "samebits/context.h"
#include "samebits/shard.h"
#include "samebits/view.h"

namespace samebits {

struct EmbeddingOptions {
  /// A row of the whole table; negative counts from the end. It is looked up like any other row
  /// unless `zero_padding` is set.
  std::optional<int64_t> padding_idx{};
  bool zero_padding = false;

  /// Says that `weight` is a box of the table. Valid ids outside its rows give zeros.
  std::optional<Shard> shard{};
};

/// The shape of the result: that of `ids`, then the length of a row.
Dims embedding_shape(const View& ids, const View& weight);

/// Copies row `id` of the 2-D `weight` to `out`, for each id. Ids never wrap.
void embedding(const View& ids, const View& weight, const MutableView& out,
               const EmbeddingOptions& options = {}, const Context& context = {});

struct EmbeddingBackwardOptions {
  /// A row of the whole table that gets no gradient; negative counts from the end.
  std::optional<int64_t> padding_idx{};

  /// Adds to the rows of `out` that have a gradient, and leaves the rest. For the dense form only.
  bool accumulate = false;

  /// Says that the result is a box of the table's gradient, and `grad` has that box's columns. A
  /// sparse result has no height, so its box runs to the table's last row.
  std::optional<Shard> shard{};
};

/// Sums, for each row of the table, the rows of `grad` at which `ids` names it, in a fixed order.
/// `grad` has the shape of `embedding`'s result. `out` has its dtype, or float32 if that is wider.
void embedding_backward(const View& ids, const View& grad, int64_t num_rows, const MutableView& out,
                        const EmbeddingBackwardOptions& options = {}, const Context& context = {});

/// The rows that have a gradient: their int64 ids in rising order, and a row of sums for each.
struct SparseRows {
  MutableView ids;
  MutableView rows;
};

/// Called once, with the number of rows, to say where they go.
using SparseOutput = std::function<SparseRows(int64_t count)>;

/// The sparse form. On a GPU it waits for the stream, to learn the count.
void embedding_backward(const View& ids, const View& grad, int64_t num_rows,
                        const SparseOutput& out, const EmbeddingBackwardOptions& options = {},
                        const Context& context = {});

}  // namespace samebits
