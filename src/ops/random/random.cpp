#include "samebits/random.h"

#include <cmath>

#include "core/scratch.h"
#include "ops/backend.h"
#include "ops/random/kernels.h"

namespace samebits {
namespace {

using ops::random::Limits;
using ops::random::Recipe;
namespace recipe = ops::random::recipe;

constexpr Check kBernoulli("bernoulli");
constexpr Check kDropout("dropout");
constexpr Check kUniform("uniform");
constexpr Check kNormal("normal");

/// The arguments that every draw has.
struct Call {
  const Check& check;
  const MutableView& out;
  RandomSource& source;
  const std::optional<Shard>& shard;
  const Context& context;
};

void check_probability(const Check& check, double p) {
  if (!ops::random::IsProbability{}(p)) check.value_error("p in [0, 1]", p);
}

void check_mask(const MutableView& out) {
  if (!out.dtype.is_float() && !out.dtype.is_integer() && out.dtype != DType::Bool) {
    kBernoulli.type_error("a bool, integer or floating-point dtype for the result", out.dtype);
  }
  kBernoulli.output(out, out.shape, out.device);
}

View broadcast_probabilities(const View& p, const Dims& shape) {
  View result(p.data, p.dtype, shape, Dims::filled(shape.size(), 0), p.device);
  const int added_axes = shape.size() - p.rank();
  for (int axis = 0; axis < p.rank(); ++axis) {
    if (added_axes < 0 || (p.shape[axis] != 1 && p.shape[axis] != shape[added_axes + axis])) {
      kBernoulli.value_error("p of a shape that broadcasts to " + to_string(shape), p.shape);
    }
    if (p.shape[axis] != 1) result.strides[added_axes + axis] = p.strides[axis];
  }
  return result;
}

/// Positions count in the broadcast `p`, as the GPU's trap does, but each value is read once.
template <class Backend>
void check_probabilities(const Backend& backend, const View& p) {
  View distinct = p;
  for (int axis = 0; axis < p.rank(); ++axis) {
    if (p.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  const auto found = ops::random::find_bad_probability(backend, distinct);
  if (!found) return;
  const int64_t position = Walk<1>(distinct.shape, row_major_strides(p.shape)).offsets(*found)[0];
  visit_float(p.dtype, [&]<class P>(Tag<P>) {
    const auto value = widen(read_element<P>(backend, p, position));
    kBernoulli.value_error("p in [0, 1]", fmt::format("{} at flat position {}", value, position));
  });
}

void run(const Call& call, const Recipe& what, const View& in) {
  const MutableView& out = call.out;
  const Positions positions = call.check.locate(call.shard, out.shape);
  on_backend(call.check, out.device, call.context, [&](const auto& backend) {
    const bool is_empty = out.size() == 0;
    if (std::holds_alternative<recipe::BernoulliFromArray>(what) && !is_empty &&
        backend.checks_values()) {
      check_probabilities(backend, in);
    }
    std::optional<Scratch> slot;
    const auto make_slot = [&] {
      return slot.emplace(backend, sizeof(uint64_t)).template get<uint64_t>();
    };
    const RandomState state = call.source.next(
        {call.check.op(), out.device, backend.stream(), backend.is_capturing(), make_slot});
    if (out.device.is_cpu() && state.device_offset != nullptr) {
      call.check.value_error("a random state on the CPU, as the arrays are", "one on a GPU");
    }
    if (!is_empty) ops::random::run(backend, {what, in, out, state, positions});
  });
}

void check_float_result(const Check& check, const MutableView& out) {
  check.has_float_dtype("a result", out);
  check.output(out, out.shape, out.device);
}

/// The least and greatest finite values of the dtype in [low, high], or in [low, high).
Limits limits_within(const Check& check, DType dtype, double low, double high, bool includes_high) {
  return visit_float(dtype, [&]<class T>(Tag<T>) {
    constexpr int64_t kLargest = Format<T>::kInfinity - 1;
    const auto value = [](int64_t ordinal) -> double { return widen(from_ordinal<T>(ordinal)); };
    const auto least = last_where(-kLargest, kLargest, [&](int64_t n) { return value(-n) >= low; });
    const auto greatest = last_where(-kLargest, kLargest, [&](int64_t n) {
      return value(n) < high || (includes_high && value(n) == high);
    });
    if (!least || !greatest || -*least > *greatest) {
      check.value_error(fmt::format("a range with a {} in it", to_string(dtype)),
                        fmt::format("[{}, {}{}", low, high, includes_high ? ']' : ')'));
    }
    return Limits{value(-*least), value(*greatest)};
  });
}

void check_magnitude(const Check& check, std::string_view name, double value, double largest) {
  if (!(std::abs(value) <= largest))
    check.value_error(fmt::format("{} within ±{:.5g}", name, largest), value);
}

double largest_of(DType dtype) {
  return visit_float(dtype, []<class T>(Tag<T>) -> double {
    return widen(from_ordinal<T>(Format<T>::kInfinity - 1));
  });
}

}  // namespace

void bernoulli(double p, const MutableView& out, RandomSource& source,
               const std::optional<Shard>& shard, const Context& context) {
  const cpu::DefaultFloatMode float_mode;
  check_probability(kBernoulli, p);
  check_mask(out);
  run({kBernoulli, out, source, shard, context}, recipe::Bernoulli{static_cast<float>(p)}, out);
}

void bernoulli(const View& p, const MutableView& out, RandomSource& source,
               const std::optional<Shard>& shard, const Context& context) {
  kBernoulli.has_float_dtype("p", p);
  kBernoulli.input("p", p, out.device);
  check_mask(out);
  const View broadcast = broadcast_probabilities(p, out.shape);
  kBernoulli.disjoint_or_same(out, "p", broadcast);
  run({kBernoulli, out, source, shard, context}, recipe::BernoulliFromArray{}, broadcast);
}

void dropout(const View& x, double p, const MutableView& out, RandomSource& source,
             const std::optional<Shard>& shard, const Context& context) {
  const cpu::DefaultFloatMode float_mode;
  check_probability(kDropout, p);
  kDropout.has_float_dtype("x", x);
  kDropout.input("x", x, x.device);
  kDropout.has_dtype("out", out, x.dtype);
  kDropout.output(out, x.shape, x.device);
  kDropout.disjoint_or_same(out, "x", x);

  const Call call{kDropout, out, source, shard, context};
  // With nothing kept, the result is a mask that is never 1.
  if (!ops::random::Coin(static_cast<float>(1 - p)).can_pass())
    return run(call, recipe::Bernoulli{0}, out);
  run(call, recipe::Dropout{p}, x);
}

void uniform(double low, double high, const MutableView& out, RandomSource& source,
             const std::optional<Shard>& shard, const Context& context) {
  const cpu::DefaultFloatMode float_mode;
  check_float_result(kUniform, out);
  check_magnitude(kUniform, "low", low, largest_of(out.dtype));
  check_magnitude(kUniform, "high", high, largest_of(out.dtype));
  check_magnitude(kUniform, "high - low", high - low,
                  largest_of(out.dtype == DType::Float64 ? DType::Float64 : DType::Float32));
  const Limits limits = limits_within(kUniform, out.dtype, low, high, false);
  run({kUniform, out, source, shard, context}, recipe::Uniform{low, high, limits}, out);
}

void normal(const NormalOptions& options, const MutableView& out, RandomSource& source,
            const std::optional<Shard>& shard, const Context& context) {
  const cpu::DefaultFloatMode float_mode;
  const auto& [mean, std, bounds] = options;
  check_float_result(kNormal, out);
  // Truncation needs room for differences, in the type that it works in.
  const double largest_with_bounds = out.dtype == DType::Float64 ? 1e300 : 1e37;
  const double largest = bounds ? largest_with_bounds : largest_of(out.dtype);
  check_magnitude(kNormal, "mean", mean, largest);
  check_magnitude(kNormal, "std", std, largest);
  if (std < 0 || (bounds && std == 0))
    kNormal.value_error(bounds ? "std above 0, with bounds" : "std of 0 or more", std);

  const Call call{kNormal, out, source, shard, context};
  if (!bounds) return run(call, recipe::Normal{mean, std}, out);
  const auto [low, high] = *bounds;
  const Limits limits = limits_within(kNormal, out.dtype, low, high, true);
  run(call, recipe::TruncatedNormal{{mean, std, low, high}, limits}, out);
}

}  // namespace samebits
