// Reduces segments of gathered rows in a fixed order. Bags and embedding gradients are both this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "core/dispatch.h"
#include "core/scratch.h"
#include "core/slice.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/segments/arith.h"
#include "ops/segments/tree.h"

namespace samebits::ops::segments {

namespace recipe {
struct Sum {};
struct WeightedSum {
  const double* factors;
};
struct RoutedSum {
  const int64_t* labels;
  const int64_t* winners;
};
struct Max {};
struct Winner {};
}  // namespace recipe

using Recipe =
    std::variant<recipe::Sum, recipe::WeightedSum, recipe::RoutedSum, recipe::Max, recipe::Winner>;

/// A 2-D view, small enough for a kernel's parameters.
struct Matrix {
  Matrix(const View& view)
      : data(const_cast<void*>(view.data)),
        rows(view.shape[0]),
        columns(view.shape[1]),
        row_step(view.strides[0]),
        column_step(columns == 1 ? 1 : view.strides[1]),
        element_size(view.dtype.size()) {}

  template <class T>
  SAMEBITS_SHARED T* at(int64_t row, int64_t column) const {
    return static_cast<T*>(data) + row * row_step + column * column_step;
  }

  void* data;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  int64_t element_size;
};

/// What becomes of a segment's combined value.
struct Output {
  SAMEBITS_SHARED int64_t row(const Node& root) const {
    return keys != nullptr ? keys[root.first] : root.segment;
  }

  /// How many of a segment's terms weren't skipped.
  SAMEBITS_SHARED int64_t count(const Node& root) const {
    return root.end - root.first - (skipped != nullptr ? skipped[root.segment] : 0);
  }

  template <class Real>
  SAMEBITS_SHARED Real scaled(Real value, int64_t count) const {
    if (count == 0) return 0;
    return is_mean ? value / static_cast<Real>(count) : value;
  }

  /// Of the source's dtype or the one that it is computed in. A Winner's is int64.
  Matrix matrix;
  const int64_t* keys = nullptr;  ///< For each term, its segment's row, if that isn't its number.
  const int64_t* skipped = nullptr;  ///< For each segment.
  bool is_mean = false;
  bool accumulates = false;
};

/// Term k is row `rows[k]` of the source. It is skipped if the source has no such row.
struct Reduction {
  Segments segments;
  const int64_t* rows;
  Matrix source;
  Output out;
};

/// Results of nodes below the roots, for as long as the reduction runs.
template <class Value>
struct Partials {
  template <class Backend>
  Partials(const Backend& backend, const Reduction& job, std::optional<ScratchArrays<2>>& memory) {
    if (job.segments.longest <= kFanIn) return;
    const int64_t windows = job.segments.windows();
    memory.emplace(
        backend,
        std::array<int64_t, 2>{windows * job.source.columns * int64_t{sizeof(Value) / 4}, windows});
    values = memory->get<Value>(0);
    owners = memory->get(1);
  }

  Value* values = nullptr;    ///< A row for each slot.
  int64_t* owners = nullptr;  ///< For each window, the segment that holds its first term.
};

/// Calls `visit(Tag<T>, fold)` for a source of this dtype.
template <class Visitor>
void visit_fold(DType dtype, const Recipe& what, Visitor visit) {
  visit_float(dtype, [&]<class T>(Tag<T> tag) {
    using Real = Wide<T>;
    if (const auto* weighted = std::get_if<recipe::WeightedSum>(&what))
      return visit(tag, WeightedSum<Real>{{}, weighted->factors});
    if (const auto* routed = std::get_if<recipe::RoutedSum>(&what))
      return visit(tag, RoutedSum<Real>{{}, routed->labels, routed->winners});
    if (std::holds_alternative<recipe::Max>(what)) return visit(tag, Max<Real>{});
    if (std::holds_alternative<recipe::Winner>(what)) return visit(tag, Winner<Real>{});
    return visit(tag, Sum<Real>{});
  });
}

/// For at least one segment and one column.
void reduce(const Cpu& backend, DType dtype, const Recipe& what, const Reduction& job);
void reduce(const Cuda& backend, DType dtype, const Recipe& what, const Reduction& job);

}  // namespace samebits::ops::segments
