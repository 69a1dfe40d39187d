#include "ops/embedding/dots.h"
#include "ops/embedding/gradient.h"
#include "samebits/embedding_bag.h"

namespace samebits {
namespace {

using namespace ops::embedding;
using ops::segments::reduce;
namespace recipe = ops::segments::recipe;

constexpr Check kForward("embedding_bag");
constexpr Check kBackward("embedding_bag_backward");
constexpr Check kSampleBackward("embedding_bag_sample_backward");

Dims shape_of(const Check& check, const Bags& bags, const View& weight) {
  check_table(check, weight);
  if (bags.ids.rank() != (bags.offsets ? 1 : 2)) {
    check.value_error("ids with 1 axis and offsets, or with 2 axes and none",
                      fmt::format("ids of shape {} and {}", to_string(bags.ids.shape),
                                  bags.offsets ? "offsets" : "none"));
  }
  if (bags.offsets && bags.offsets->rank() != 1)
    check.value_error("offsets with 1 axis", bags.offsets->shape);
  if (bags.offsets && bags.include_last_offset && bags.offsets->size() == 0)
    check.value_error("a last offset to include", "no offsets");
  return {count_bags(bags), weight.shape[1]};
}

/// Returns the arrays that a result must not overlap.
NamedViews check_inputs(const Check& check, const Bags& bags, const View& weight,
                        const View* grad) {
  const Dims shape = shape_of(check, bags, weight);
  check.has_float_dtype("a weight", weight);
  check.input("weight", weight, weight.device);
  check_integers(check, "ids", bags.ids, weight.device);
  NamedViews inputs{{"ids", bags.ids}, {"weight", weight}};
  const auto add_floats = [&](const char* name, const View& view, const Dims& expected) {
    check.has_dtype(name, view, weight.dtype);
    check.has_shape(name, view, expected);
    check.input(name, view, weight.device);
    inputs.emplace_back(name, view);
  };
  if (bags.offsets) {
    check_integers(check, "offsets", *bags.offsets, weight.device);
    inputs.emplace_back("offsets", *bags.offsets);
  }
  if (bags.per_sample_weights) {
    if (bags.mode != BagMode::Sum)
      check.value_error("mode 'sum', with per_sample_weights", "another");
    add_floats("per_sample_weights", *bags.per_sample_weights, bags.ids.shape);
  }
  if (grad != nullptr) add_floats("grad", *grad, shape);
  return inputs;
}

void backward(const Bags& bags, const View& weight, const View& grad, GradientOutput out,
              const Context& context) {
  out.inputs = check_inputs(kBackward, bags, weight, &grad);
  if (out.dense != nullptr) out.check_sums(kBackward, *out.dense, weight.shape[0], grad);

  on_backend(kBackward, weight.device, context, [&](const auto& backend) {
    if (out.sparse != nullptr) backend.require_waitable();
    const Terms terms(kBackward, backend, bags, weight.shape[0], true);
    std::optional<ScratchArrays<1>> memory;
    int64_t* winners = nullptr;
    if (bags.mode == BagMode::Max && grad.size() > 0) {
      winners = memory.emplace(backend, std::array{grad.size()}).get(0);
      reduce(backend, weight.dtype, recipe::Winner{},
             {terms.bags(), terms.rows(), weight, {View(winners, DType::Int64, grad.shape)}});
    }
    write_gradient(kBackward, backend, terms, grad, out, [&](const SortedTerms& sorted) {
      const bool is_weighted = bags.per_sample_weights || bags.mode == BagMode::Mean;
      double* factors = is_weighted ? sorted.spare_reals() : nullptr;
      run(backend, TraceBags{terms.count(), terms.bags(), sorted.keys(), sorted.positions(),
                             terms.skipped_row(), terms.bag_of(), terms.skipped(), terms.factors(),
                             sorted.spare_integers(), factors});
      Summands summands{sorted.spare_integers(), recipe::Sum{}};
      if (is_weighted) summands.recipe = recipe::WeightedSum{factors};
      if (winners != nullptr) summands.recipe = recipe::RoutedSum{sorted.positions(), winners};
      return summands;
    });
  });
}

}  // namespace

Dims embedding_bag_shape(const Bags& bags, const View& weight) {
  return shape_of(kForward, bags, weight);
}

void embedding_bag(const Bags& bags, const View& weight, const MutableView& out,
                   const Context& context) {
  const NamedViews inputs = check_inputs(kForward, bags, weight, nullptr);
  kForward.has_dtype("out", out, weight.dtype);
  kForward.output(out, embedding_bag_shape(bags, weight), weight.device);
  check_disjoint(kForward, out, inputs);

  on_backend(kForward, weight.device, context, [&](const auto& backend) {
    const Terms terms(kForward, backend, bags, weight.shape[0], false);
    if (out.size() == 0) return;
    ops::segments::Recipe what = recipe::Sum{};
    if (bags.per_sample_weights) what = recipe::WeightedSum{terms.factors()};
    if (bags.mode == BagMode::Max) what = recipe::Max{};
    const ops::segments::Output output{
        .matrix = View(out), .skipped = terms.skipped(), .is_mean = bags.mode == BagMode::Mean};
    reduce(backend, weight.dtype, what, {terms.bags(), terms.rows(), weight, output});
  });
}

void embedding_bag_backward(const Bags& bags, const View& weight, const View& grad,
                            const MutableView& out, bool accumulate, const Context& context) {
  backward(bags, weight, grad, {&out, nullptr, accumulate, {}}, context);
}

void embedding_bag_backward(const Bags& bags, const View& weight, const View& grad,
                            const SparseOutput& out, const Context& context) {
  backward(bags, weight, grad, {nullptr, &out, false, {}}, context);
}

void embedding_bag_sample_backward(const Bags& bags, const View& weight, const View& grad,
                                   const MutableView& out, const Context& context) {
  const Check& check = kSampleBackward;
  const NamedViews inputs = check_inputs(check, bags, weight, &grad);
  if (bags.mode != BagMode::Sum) check.value_error("mode 'sum'", "another");
  check.has_dtype("out", out, weight.dtype);
  check.output(out, bags.ids.shape, weight.device);
  check_disjoint(check, out, inputs);

  on_backend(check, weight.device, context, [&](const auto& backend) {
    const Terms terms(check, backend, bags, weight.shape[0], true);
    if (out.size() == 0) return;
    std::optional<Scratch> dense;
    void* to = is_dense(merge_axes(out)) ? out.data : dense.emplace(backend, out.bytes()).get();
    run(backend, weight.dtype, Dots{terms.count(), terms.rows(), terms.bag_of(), weight, grad, to});
    if (!dense) return;
    const RowCopy copy(View(to, out.dtype, out.shape), out);
    backend.copy({&copy, 1});
  });
}

}  // namespace samebits
