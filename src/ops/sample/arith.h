// How one row's token is drawn. docs/selection.md is the definition.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "core/elementary.h"
#include "core/floats.h"
#include "ops/random/samplers.h"

namespace samebits::ops::sample {

/// A Generator's draws never set this bit of a group's number, and a step never has a fork's bit.
inline constexpr uint64_t kFirstGroup = uint64_t{1} << 63;

/// Noise lies in (-2.82, 22.88), so a token this far below the best can't win.
inline constexpr float kHopeless = -26;

/// Gumbel noise, added to a token's log-weight.
SAMEBITS_SHARED float score(float z, uint32_t word) {
  const float u = random::unit_interval(word);
  const float v = u < 1 ? u : 1 - 0x1p-24F;
  return multiply_add(minus_two_log(0.5F * minus_two_log_of_rest(v)), 0.5F, z);
}

/// e^z in units of 2^-30. Sums of these don't depend on their order.
SAMEBITS_SHARED uint32_t mass(float z) {
  const float weight = exponential(z > kHopeless ? z : kHopeless);
  return static_cast<int32_t>(multiply_add(weight, 0x1p30F, 0.5F));
}

SAMEBITS_SHARED bool is_temperature(float value) { return value >= 0 && value <= FLT_MAX; }
SAMEBITS_SHARED bool is_share(float value) { return value >= 0 && value <= 1; }

/// One row's parameters.
struct Settings {
  SAMEBITS_SHARED bool is_valid() const {
    return step >= 0 && is_temperature(temperature) && top_k >= 1 && is_share(top_p) &&
           is_share(min_p);
  }

  SAMEBITS_SHARED bool has_cut(int64_t length) const { return top_k < length || top_p < 1; }

  /// The mass that top-p's tokens must reach.
  SAMEBITS_SHARED uint64_t mass_to_reach(uint64_t total) const {
    const auto share = static_cast<uint64_t>(std::ceil(double{top_p} * static_cast<double>(total)));
    return std::clamp<uint64_t>(share, 1, total);
  }

  uint64_t seed;
  int64_t step;
  float temperature;
  int64_t top_k;
  float top_p;
  float min_p;
};

/// Where top-k and top-p end: the last token that they keep, or a place between it and the next.
struct Cut {
  double logit = -INFINITY;
  int64_t column = INT64_MAX;
};

/// Turns a row's logits into log-weights, of which the best is 0.
template <class Real>
class Weigher {
 public:
  SAMEBITS_SHARED Weigher(const Settings& settings, Real best, Cut cut = {})
      : best_(best),
        factor_(static_cast<float>(std::min(1 / double{settings.temperature}, double{FLT_MAX}))),
        least_(settings.min_p > 0x1p-64F ? -0.5F * minus_two_log(settings.min_p) : kHopeless),
        cut_logit_(static_cast<Real>(cut.logit)),
        cut_column_(static_cast<int32_t>(std::min<int64_t>(cut.column, INT32_MAX))) {
    least_ = least_ > kHopeless ? least_ : kHopeless;
  }

  SAMEBITS_SHARED float operator()(Real logit) const {
    return static_cast<float>((logit - best_) * factor_);
  }

  /// Whether a token passes the filters, and so needs its noise.
  SAMEBITS_SHARED bool competes(Real logit, int32_t column) const {
    return ((*this)(logit) >= least_) &
           ((logit > cut_logit_) | ((logit == cut_logit_) & (column <= cut_column_)));
  }

 private:
  Real best_;
  Real factor_;
  float least_;
  Real cut_logit_;
  int32_t cut_column_;
};

}  // namespace samebits::ops::sample
