// The truncated normal, by rejection, which is exact wherever the bounds are. The three proposals
// follow Robert's "Simulation of truncated normal variables" (1995).
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "core/floats.h"
#include "core/philox.h"
#include "ops/random/samplers.h"

namespace samebits::ops::random {

enum class Proposal : uint8_t { Normal, Uniform, Exponential };

/// A proposal offers some t, and the value is origin + scale * t. The rest is in standard
/// deviations, and stays near 1 however far out the bounds are, so that float can hold it.
struct Truncation {
  Truncation(double mean, double std, double low_bound, double high_bound) {
    // Mirrored if need be, so that `near` is the bound nearer the mean, and the lower one.
    const bool is_mirrored = mean - low_bound > high_bound - mean;
    const double sign = is_mirrored ? -1 : 1;
    origin = is_mirrored ? high_bound : low_bound;
    const double near = sign * (origin - mean) / std;
    const double width = (high_bound - low_bound) / std;
    // With these limits, every proposal is accepted at least 49% of the time.
    if (near < 0 && width >= 2.5) {
      origin = mean;
      scale = std;
      least = (low_bound - mean) / std;
      greatest = (high_bound - mean) / std;
    } else if (near < 0 || width * (2 * near + width) <= 2.5) {
      proposal = Proposal::Uniform;
      scale = sign * (high_bound - low_bound);
      excess = {near < 0 ? near * near : 0, 2 * near * width, width * width};
    } else {
      proposal = Proposal::Exponential;
      const double step = 2 / (near + (near > 0x1p30 ? near : std::sqrt(near * near + 4)));
      scale = sign * std * step / 2;
      greatest = step > 0 ? 2 * width / step : INFINITY;
      excess = {step * step, -step * step, step * step / 4};
    }
  }

  Proposal proposal = Proposal::Normal;
  double origin;
  double scale;
  double least = 0;
  double greatest = 1;
  /// -2 ln of the chance to accept t, as a polynomial.
  std::array<double, 3> excess{};
};

/// A group's words begin a chain of blocks, each the Philox of the one before. Blocks offer
/// candidates, and the group's elements are the first four that are accepted.
template <class Real, Proposal kProposal>
class TruncatedNormal {
 public:
  static constexpr int kPlanes = 1;
  /// They leave an element at the origin with a probability below 2^-100.
  static constexpr int kMaxBlocks = 128;
  using Drawn = Real;

  struct Search {
    SAMEBITS_SHARED bool is_done() const { return count >= Philox::kGroupWords; }

    SAMEBITS_SHARED void offer(Real t, bool is_accepted) {
      // A mask, because with branches the CPU's loop wouldn't vectorise.
      using Bits = typename Format<Real>::Bits;
      const auto takes = static_cast<int32_t>(is_accepted & !is_done());
      const auto pick = [mask = -static_cast<Bits>(takes)](Real taken, Real kept) {
        return bit_copy<Real>((bit_copy<Bits>(taken) & mask) | (bit_copy<Bits>(kept) & ~mask));
      };
      found = {pick(found[1], found[0]), pick(found[2], found[1]), pick(found[3], found[2]),
               pick(t, found[3])};
      count += takes;
    }

    std::array<Real, Philox::kGroupWords> found{};
    int32_t count = 0;
  };

  explicit TruncatedNormal(const Truncation& truncation)
      : least_(static_cast<Real>(truncation.least)),
        greatest_(static_cast<Real>(truncation.greatest)) {
    for (int i = 0; i < 3; ++i) excess_[i] = static_cast<Real>(truncation.excess[i]);
  }

  SAMEBITS_SHARED void examine(const Philox::Group& block, Search& search) const {
    if constexpr (kWords == 1) {
      examine({block[0]}, {block[1]}, search);
      examine({block[2]}, {block[3]}, search);
    } else {
      examine({block[0], block[1]}, {block[2], block[3]}, search);
    }
  }

 private:
  static constexpr int kWords = Fraction<Real>::kPlanes;

  SAMEBITS_SHARED void examine(Words<kWords> first, Words<kWords> second, Search& search) const {
    if constexpr (kProposal == Proposal::Normal) {
      const auto [x, y] = StandardNormal<Real>{}.pair(first, second);
      search.offer(x, (x >= least_) & (x <= greatest_));
      search.offer(y, (y >= least_) & (y <= greatest_));
    } else {
      const Real t = kProposal == Proposal::Uniform ? Fraction<Real>{}(first)
                                                    : minus_two_log(above_zero(first));
      const Real allowance = minus_two_log(above_zero(second));
      search.offer(
          t, (t <= greatest_) & (polynomial(t, excess_[0], excess_[1], excess_[2]) <= allowance));
    }
  }

  Real least_;
  Real greatest_;
  std::array<Real, 3> excess_{};
};

template <class Sampler>
concept MayReject = requires { typename Sampler::Search; };

}  // namespace samebits::ops::random
