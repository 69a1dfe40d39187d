// What the gradients of a lookup and of bags share: ids are grouped by row, and each group is
// summed.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "ops/embedding/terms.h"
#include "ops/segments/group.h"
#include "ops/segments/kernels.h"

namespace samebits::ops::embedding {

/// Where a table's gradient goes: one of the first two is set.
struct GradientOutput {
  const MutableView* dense;
  const SparseOutput* sparse;
  bool accumulates;
  /// What no result may overlap.
  NamedViews inputs;

  void check_sums(const Check& check, const View& out, int64_t rows, const View& grad) const {
    if (grad.dtype.size() > 2 || out.dtype != DType::Float32)
      check.has_dtype("out", out, grad.dtype);
    check.output(out, {rows, grad.shape.back()}, grad.device);
    check_disjoint(check, out, inputs);
  }

  /// Rows that no id names get zeros.
  template <class Backend>
  void prepare(const Backend& backend) const {
    if (dense != nullptr && !accumulates && dense->size() > 0) backend.clear(*dense);
  }
};

/// The positions of ids in the order of their rows, with a segment for each row.
class SortedTerms {
 public:
  /// It spoils `terms.rows()`.
  template <class Backend>
  SortedTerms(const Backend& backend, const Terms& terms)
      : memory_(backend, {terms.count(), terms.count(), terms.count(), terms.count() + 1, 1}),
        grouping_{terms.count(),
                  terms.skipped_row(),
                  {terms.rows(), memory_.get(0)},
                  {memory_.get(1), memory_.get(2)},
                  memory_.get(3),
                  memory_.get(4)} {
    group(backend, grouping_);
  }

  const int64_t* keys() const { return grouping_.keys[0]; }
  const int64_t* positions() const { return grouping_.positions[0]; }
  /// Two arrays of that length, which the sort no longer needs.
  int64_t* spare_integers() const { return grouping_.positions[1]; }
  double* spare_reals() const { return reinterpret_cast<double*>(grouping_.keys[1]); }

  segments::Segments rows() const {
    return {grouping_.bounds, std::min(grouping_.count, grouping_.dropped), grouping_.count,
            grouping_.count, grouping_.bound_count};
  }

 private:
  ScratchArrays<5> memory_;
  segments::Grouping grouping_;
};

/// How to sum: the rows of the incoming gradient that sorted terms take, and in what way.
struct Summands {
  const int64_t* rows;
  segments::Recipe recipe;
};

/// `describe(sorted)` gives the Summands. `grad` has two axes.
template <class Backend, class Describe>
void write_gradient(const Check& check, const Backend& backend, const Terms& terms,
                    const View& grad, const GradientOutput& out, Describe describe) {
  out.prepare(backend);
  std::optional<SortedTerms> sorted;
  segments::Segments rows{};
  if (terms.count() > 0 && terms.skipped_row() > 0) rows = sorted.emplace(backend, terms).rows();
  const auto sum_into = [&](const segments::Output& output) {
    if (!sorted || rows.most == 0 || grad.size() == 0) return;
    const Summands summands = describe(*sorted);
    segments::reduce(backend, grad.dtype, summands.recipe, {rows, summands.rows, grad, output});
  };
  const int64_t* keys = sorted ? sorted->keys() : nullptr;
  if (out.dense != nullptr)
    return sum_into({.matrix = View(*out.dense), .keys = keys, .accumulates = out.accumulates});

  if (sorted) {
    backend.copy_now(&rows.most, std::exchange(rows.bound_count, nullptr), sizeof(int64_t));
    --rows.most;
  }
  const auto [ids, sums] = (*out.sparse)(rows.most);
  check.has_dtype("out", ids, DType::Int64);
  check.output(ids, {rows.most}, grad.device);
  check.disjoint(ids, "its rows", sums);
  check_disjoint(check, ids, out.inputs);
  out.check_sums(check, sums, rows.most, grad);
  run(backend, ListIds{rows.most, keys, rows.bounds, terms.first_row(),
                       static_cast<int64_t*>(ids.data), ids.strides[0]});
  sum_into({.matrix = View(sums)});
}

}  // namespace samebits::ops::embedding
