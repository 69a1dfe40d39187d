// Sampling is three steps, each over all rows: argmax, `find_cuts` and `draw`. Between them pass
// only a few numbers a row, and noise follows the column, so each also has a meaning on a shard.
#pragma once

#include <cstdint>

#include "core/numbers.h"
#include "core/walk.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/argmax/arith.h"
#include "ops/sample/arith.h"

namespace samebits::ops::sample {

/// Columns take 31 bits.
inline constexpr int64_t kMaxLength = int64_t{1} << 31;

/// What decides one row, once its best logit is known.
template <class T>
struct Row {
  SAMEBITS_SHARED Wide<T> logit(int64_t column) const {
    return widen(load_element(logits + column * step));
  }

  const T* logits;
  int64_t step;
  int64_t first_column;
  Settings settings;
  Wide<T> best;
  bool is_drawn;  ///< If not, the result is `fixed`.
  int64_t fixed;
};

struct Batch {
  template <class T>
  SAMEBITS_SHARED Row<T> row(int64_t number) const {
    const auto real = [number](const Numbers& array, float scalar) {
      return array.is_given() ? static_cast<float>(array.real(number)) : scalar;
    };
    const auto integer = [number](const Numbers& array, uint64_t scalar) {
      return array.is_given() ? array.integer(number) : scalar;
    };
    const uint64_t k = integer(top_k, scalars.top_k);
    const Settings settings{
        integer(seeds, scalars.seed),
        static_cast<int64_t>(integer(steps, scalars.step)),
        real(temperature, scalars.temperature),
        static_cast<int64_t>(top_k.is_signed() ? k : std::min<uint64_t>(k, INT64_MAX)),
        real(top_p, scalars.top_p),
        real(min_p, scalars.min_p)};
    const T* first = static_cast<const T*>(logits) + number * row_step;
    const Wide<T> best =
        widen(load_element(best_logits != nullptr ? static_cast<const T*>(best_logits) + number
                                                  : first + best_columns[number] * step));
    // NaN would have won the argmax.
    const bool is_valid = settings.is_valid() && best > -INFINITY && best < INFINITY;
    return {first,
            step,
            first_column,
            settings,
            best,
            is_valid && settings.temperature > 0,
            is_valid ? best_columns[number] : -1};
  }

  void drop_first(int64_t count, DType dtype) {
    logits = static_cast<const std::byte*>(logits) + count * row_step * dtype.size();
    for (Numbers* array : {&seeds, &steps, &temperature, &top_k, &top_p, &min_p})
      array->drop_first(count);
    first_result += count;
  }

  /// In this batch's own columns.
  SAMEBITS_SHARED Cut cut(int64_t number) const {
    return cuts != nullptr ? Cut{cuts[number].logit, cuts[number].column - first_column} : Cut{};
  }

  SAMEBITS_SHARED bool may_cut_by_count() const {
    return top_k.is_given() || scalars.top_k < kMaxLength;
  }
  SAMEBITS_SHARED bool may_cut_by_mass() const { return top_p.is_given() || scalars.top_p < 1; }

  const void* logits;
  int64_t rows;
  int64_t length;
  int64_t row_step;
  int64_t step;

  /// Each parameter is its array, if that is given, or else its scalar.
  Settings scalars;
  Numbers seeds{};
  Numbers steps{};
  Numbers temperature{};
  Numbers top_k{};
  Numbers top_p{};
  Numbers min_p{};

  int64_t first_result = 0;  ///< The row-major position in `out` of row 0.
  const int64_t* best_columns = nullptr;
  /// For a shard: the whole rows' best logits, and where it begins. `draw` needs a multiple of 4.
  const void* best_logits = nullptr;
  int64_t first_column = 0;
  Cut* cuts = nullptr;  ///< Null if no row can have one.
};

void find_cuts(const Cpu& backend, DType dtype, const Batch& batch);
void find_cuts(const Cuda& backend, DType dtype, const Batch& batch);

void draw(const Cpu& backend, DType dtype, const Batch& batch, const MutableView& out);
void draw(const Cuda& backend, DType dtype, const Batch& batch, const MutableView& out);

}  // namespace samebits::ops::sample
