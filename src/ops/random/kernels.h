#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "core/dispatch.h"
#include "core/positions.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/random/arith.h"
#include "ops/random/samplers.h"
#include "ops/random/truncated.h"
#include "samebits/generator.h"

namespace samebits::ops::random {

/// The least and greatest results, which are values of the result's dtype.
struct Limits {
  double least;
  double greatest;
};

namespace recipe {
struct Bernoulli {
  float p;
};
struct BernoulliFromArray {};
struct Dropout {
  double p;  ///< Small enough that something is kept.
};
struct Uniform {
  double low;
  double high;
  Limits limits;
};
struct Normal {
  double mean;
  double std;
};
struct TruncatedNormal {
  Truncation truncation;
  Limits limits;
};
}  // namespace recipe

using Recipe = std::variant<recipe::Bernoulli, recipe::BernoulliFromArray, recipe::Dropout,
                            recipe::Uniform, recipe::Normal, recipe::TruncatedNormal>;

/// Sets `out[i] = finish(sampler(words at i's global position), in[i])`, over a non-empty `out`.
struct Fill {
  const Recipe& recipe;
  const View& in;  ///< With the shape of `out`. A finish without an input ignores it.
  const MutableView& out;
  RandomState state;
  Positions positions;
};

/// Calls `visit(sampler, finish)` with the types that a recipe has for the fill's dtypes.
template <class Visitor>
class RecipeVisitor {
 public:
  RecipeVisitor(const Fill& fill, Visitor visit) : fill_(fill), visit_(visit) {}

  void operator()(const recipe::Bernoulli& bernoulli) const {
    const Coin coin(bernoulli.p);
    with_one(
        [&]<class Bits>(Bits one) { visit_(coin, Mask<Bits>{coin.can_pass() ? one : Bits{0}}); });
  }

  void operator()(const recipe::BernoulliFromArray& /*bernoulli*/) const {
    with_one([&]<class Bits>(Bits one) {
      visit_float(fill_.in.dtype,
                  [&]<class P>(Tag<P>) { visit_(UnitInterval{}, MaskFromArray<P, Bits>{one}); });
    });
  }

  void operator()(const recipe::Dropout& dropout) const {
    visit_float(fill_.out.dtype, [&]<class T>(Tag<T>) {
      visit_(Coin(static_cast<float>(1 - dropout.p)),
             Dropout<T>{static_cast<Wide<T>>(1 / (1 - dropout.p))});
    });
  }

  void operator()(const recipe::Uniform& uniform) const {
    visit_float(fill_.out.dtype, [&]<class T>(Tag<T>) {
      visit_(Fraction<Wide<T>>{},
             clamped<T>(uniform.low, uniform.high - uniform.low, uniform.limits));
    });
  }

  void operator()(const recipe::Normal& normal) const {
    visit_float(fill_.out.dtype, [&]<class T>(Tag<T>) {
      visit_(StandardNormal<Wide<T>>{}, scaled<T>(normal.mean, normal.std));
    });
  }

  void operator()(const recipe::TruncatedNormal& normal) const {
    visit_float(fill_.out.dtype, [&]<class T>(Tag<T>) {
      const Truncation& truncation = normal.truncation;
      const auto finish = clamped<T>(truncation.origin, truncation.scale, normal.limits);
      switch (truncation.proposal) {
        case Proposal::Normal:
          return visit_(TruncatedNormal<Wide<T>, Proposal::Normal>(truncation), finish);
        case Proposal::Uniform:
          return visit_(TruncatedNormal<Wide<T>, Proposal::Uniform>(truncation), finish);
        case Proposal::Exponential:
          return visit_(TruncatedNormal<Wide<T>, Proposal::Exponential>(truncation), finish);
      }
    });
  }

 private:
  template <class T>
  static Scaled<T> scaled(double origin, double scale) {
    return {static_cast<Wide<T>>(origin), static_cast<Wide<T>>(scale)};
  }

  template <class T>
  static ScaledAndClamped<T> clamped(double origin, double scale, Limits limits) {
    return {scaled<T>(origin, scale), static_cast<Wide<T>>(limits.least),
            static_cast<Wide<T>>(limits.greatest)};
  }

  /// Masks of one size share a kernel, which gets the bits of the result's 1.
  template <class Body>
  void with_one(Body body) const {
    const uint64_t one = visit_real(fill_.out.dtype, []<class T>(Tag<T>) -> uint64_t {
      if constexpr (Float<T>) return bit_copy<typename Format<T>::Bits>(round_to<T>(1));
      return 1;
    });
    visit_bits(fill_.out.dtype.size(),
               [&]<class Bits>(Tag<Bits>) { body(static_cast<Bits>(one)); });
  }

  const Fill& fill_;
  Visitor visit_;
};

template <class Visitor>
void visit_recipe(const Fill& fill, Visitor visit) {
  std::visit(RecipeVisitor<Visitor>(fill, visit), fill.recipe);
}

void run(const Cpu& backend, const Fill& fill);
void run(const Cuda& backend, const Fill& fill);

std::optional<int64_t> find_bad_probability(const Cpu& backend, const View& p);
std::optional<int64_t> find_bad_probability(const Cuda& backend, const View& p);

}  // namespace samebits::ops::random
