// Where a node's combined values go: to the result if it is a root, and else to its parent.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_SEGMENTS_RESULTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_SEGMENTS_RESULTS_INL_H
#undef SAMEBITS_OPS_SEGMENTS_RESULTS_INL_H
#else
#define SAMEBITS_OPS_SEGMENTS_RESULTS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <span>
#include <type_traits>

#include "cpu/prefetch.h"
#include "cpu/widen-inl.h"
#include "ops/segments/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::segments::HWY_NAMESPACE {

/// For a source of T.
template <class T, class Value>
class Results {
 public:
  /// An empty segment's maximum has to become 0, as its sum is already.
  Results(const Reduction& job, const Partials<Value>& partials, bool is_max)
      : out_(job.out),
        columns_(job.source.columns),
        partials_(partials.values),
        is_scaled_(is_max || job.out.is_mean) {}

  Value* partial(int64_t slot, int64_t column) const {
    return partials_ + slot * columns_ + column;
  }

  HWY_INLINE void prefetch(const Node& node, int64_t column, int64_t count) const {
    const Matrix& matrix = out_.matrix;
    if (!is_scattered_ || !node.is_root()) return;
    const int64_t first = out_.row(node) * matrix.row_step + column;
    prefetcher_(static_cast<std::byte*>(matrix.data) + first * matrix.element_size,
                count * matrix.element_size);
  }

  HWY_NOINLINE void put(const Node& node, int64_t column, int64_t count,
                        const Value* values) const {
    if (!node.is_root()) {
      std::copy_n(values, count, partial(node.slot(node.first), column));
    } else if constexpr (IsWinner<Value>) {
      for (int64_t j = 0; j < count; ++j)
        *out_.matrix.at<int64_t>(out_.row(node), column + j) = values[j].term;
    } else if (out_.matrix.element_size == sizeof(T)) {
      write_any<T>(node, column, count, values);
    } else {
      write_any<Value>(node, column, count, values);
    }
  }

  /// The same for nodes that each have 2 * kHalf `values`, of which `count` are set. Loops of a
  /// fixed length leave no scalar tails, which would take longer than a short segment's terms.
  template <int64_t kHalf>
  HWY_NOINLINE void put_halves(std::span<const Node> nodes, int64_t column, int64_t count,
                               const Value* values) const {
    const Output out = out_;
    const bool is_plain =
        out.matrix.column_step == 1 && out.matrix.element_size == sizeof(T) && !out.accumulates;
    for (const Node& node : nodes) {
      if (is_plain && node.is_root()) {
        T* to = out.matrix.at<T>(out.row(node), column);
        scale(out, node, [&](auto scaled) HWY_ATTR {
          write_half<kHalf>(to, values, scaled);
          write_half<kHalf>(to + count - kHalf, values + count - kHalf, scaled);
        });
      } else {
        put(node, column, count, values);
      }
      values += 2 * kHalf;
    }
  }

 private:
  /// Calls `body` with a function that gives a root's results from its values.
  template <class Body>
  HWY_INLINE void scale(const Output& out, const Node& root, Body body) const {
    if (is_scaled_) {
      const int64_t terms = out.count(root);
      body([&](Value value) HWY_ATTR { return out.scaled(value, terms); });
    } else {
      body([](Value value) HWY_ATTR { return value; });
    }
  }

  template <int64_t kHalf, class Scaled>
  static HWY_INLINE void write_half(T* to, const Value* values, Scaled scaled) {
    Value results[kHalf];
#pragma omp simd
    for (int64_t j = 0; j < kHalf; ++j) results[j] = scaled(values[j]);
    cpu::HWY_NAMESPACE::store_narrowed<kHalf>(to, results);
  }

  template <class Out>
  HWY_INLINE void write_any(const Node& root, int64_t column, int64_t count,
                            const Value* __restrict values) const {
    const Output out = out_;
    Out* to = out.matrix.at<Out>(out.row(root), column);
    const int64_t step = out.matrix.column_step;
    scale(out, root, [&](auto scaled) HWY_ATTR {
      if (out.accumulates) {
        for (int64_t j = 0; j < count; ++j)
          store(to + j * step, narrow<Out>(widen(load<Out>(to + j * step)) + scaled(values[j])));
      } else if (step == 1) {
#pragma omp simd
        for (int64_t j = 0; j < count; ++j) store(to + j, narrow<Out>(scaled(values[j])));
      } else {
        for (int64_t j = 0; j < count; ++j) store(to + j * step, narrow<Out>(scaled(values[j])));
      }
    });
  }

  Output out_;
  int64_t columns_;
  Value* partials_;
  bool is_scaled_;
  /// The hardware prefetches narrow rows that are written in order.
  bool is_scattered_ = out_.matrix.column_step == 1 &&
                       (out_.keys != nullptr || columns_ * int64_t{sizeof(T)} > cpu::kCacheLine);
  cpu::Prefetcher prefetcher_;
};

}  // namespace samebits::ops::segments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
