// A fold says how to combine rows, column by column:
//
//   Term term(k)                             what it needs to know of term k
//   Value value(term, element, place)        `place` is the element's row-major one in the source
//   Value identity(), combine(left, right)
#pragma once

#include <cmath>
#include <cstdint>

#include "core/floats.h"
#include "core/portable.h"

namespace samebits::ops::segments {

template <class Real>
struct Sum {
  using Value = Real;
  /// The fold that combines this one's partial results.
  using Combiner = Sum;

  static SAMEBITS_SHARED Value identity() { return 0; }
  static SAMEBITS_SHARED Value combine(Value left, Value right) { return left + right; }

  static SAMEBITS_SHARED int64_t term(int64_t k) { return k; }
  static SAMEBITS_SHARED Value value(int64_t /*term*/, Real x, int64_t /*place*/) { return x; }
};

template <class Real>
struct WeightedSum : Sum<Real> {
  SAMEBITS_SHARED Real term(int64_t k) const { return static_cast<Real>(factors[k]); }
  static SAMEBITS_SHARED Real value(Real factor, Real x, int64_t /*place*/) { return factor * x; }

  const double* factors;
};

/// Each element of the source counts only for the term whose label is that element's winner.
template <class Real>
struct RoutedSum : Sum<Real> {
  SAMEBITS_SHARED int64_t term(int64_t k) const { return labels[k]; }
  SAMEBITS_SHARED Real value(int64_t label, Real x, int64_t place) const {
    return winners[place] == label ? x : 0;
  }

  const int64_t* labels;
  const int64_t* winners;
};

/// As in argmax: the first NaN wins, else the first maximum.
template <class Real>
SAMEBITS_SHARED bool displaces(Real later, Real earlier) {
  return !(later <= earlier) & (earlier == earlier);  // NOLINT(misc-redundant-expression)
}

template <class Real>
struct Max {
  using Value = Real;
  using Combiner = Max;

  static SAMEBITS_SHARED Value identity() { return -INFINITY; }
  static SAMEBITS_SHARED Value combine(Value left, Value right) {
    return displaces(right, left) ? right : left;
  }

  static SAMEBITS_SHARED int64_t term(int64_t k) { return k; }
  static SAMEBITS_SHARED Value value(int64_t /*term*/, Real x, int64_t /*place*/) { return x; }
};

/// The term that gives the maximum, or -1.
template <class Real>
struct Winner {
  struct alignas(16) Value {
    Real x;
    int64_t term;
  };
  using Combiner = Winner;

  static SAMEBITS_SHARED Value identity() { return {-INFINITY, -1}; }
  static SAMEBITS_SHARED Value combine(Value left, Value right) {
    return (displaces(right.x, left.x) | (left.term < 0)) ? right : left;
  }

  static SAMEBITS_SHARED int64_t term(int64_t k) { return k; }
  static SAMEBITS_SHARED Value value(int64_t k, Real x, int64_t /*place*/) { return {x, k}; }
};

template <class Value>
concept IsWinner = requires(Value value) { value.term; };

}  // namespace samebits::ops::segments
