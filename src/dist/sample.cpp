// The ranks find each row's best logit and its cut together, draw from their own columns, and
// compare scores. What they exchange doesn't grow with the vocabulary.

#include "dist/agreement.h"
#include "dist/operands.h"
#include "dist/sample_steps.h"
#include "ops/packing.h"
#include "ops/sample/parameters.h"

namespace samebits::dist {
namespace {

using namespace ops::sample;
using Kind = SampleStep::Kind;

void check_layout(const Layout& layout) {
  for (const Placement& placement : layout.partition().placements()) {
    const auto* split = std::get_if<Split>(&placement);
    if (split != nullptr && split->axis != layout.partition().shape().size() - 1)
      kCheck.value_error("a layout that splits only the last axis", layout.partition());
  }
}

template <class Backend>
void run_rows(const Backend& backend, SampleStep step, Kind kind, int64_t items_per_row = 1) {
  step.kind = kind;
  step.items = step.batch.rows * items_per_row;
  run(backend, step);
}

template <class Backend>
void find_cuts_together(const Backend& backend, const Site& site, const Layout& layout,
                        int key_bits, SampleStep step) {
  const Batch& batch = step.batch;
  const Box whole{{0, 0}, {batch.rows, SampleStep::kBins}};
  const ScratchArrays<3> memory(
      backend, {batch.rows * int64_t{sizeof(CutSearch) / 8}, size_of(whole), size_of(whole)});
  step.searches = memory.get<CutSearch>(0);
  step.own_bins = memory.get(1);
  step.bins = memory.get(2);
  Placed terms(layout.partition());
  for (Placement& placement : terms.placements) {
    if (std::holds_alternative<Split>(placement)) placement = Partial{};
  }
  terms.box = [whole](int /*rank*/) { return whole; };
  Executor add_bins = gatherer(site, layout.communicator(), terms, whole, DType::Int64);

  run_rows(backend, step, Kind::Begin);
  for (const bool is_by_mass : {false, true}) {
    if (!(is_by_mass ? batch.may_cut_by_mass() : batch.may_cut_by_count())) continue;
    step.is_by_mass = is_by_mass;
    for (step.shift = (key_bits + step.ranking.index_bits() - 1) / 8 * 8; step.shift >= 0;
         step.shift -= 8) {
      run_rows(backend, step, Kind::Count, ceil_div(batch.length, SampleStep::kRun));
      add_bins.run(kCheck, {step.own_bins, DType::Int64, whole.shape, site.device},
                   {step.bins, DType::Int64, whole.shape, site.device}, site.context);
      run_rows(backend, step, Kind::Choose);
    }
  }
}

template <class Backend>
void draw_together(const Backend& backend, const Site& site, const Communicator& communicator,
                   SampleStep step, const MutableView& out) {
  const int64_t rows = step.batch.rows;
  step.ranks = communicator.size();
  const ScratchArrays<2> memory(backend, {rows, step.ranks * rows});
  step.own = memory.get(0);
  step.ballots = memory.get(1);
  const MutableView own(step.own, DType::Int64, {1, rows}, site.device);

  Batch groups = step.batch;
  step.head = std::min(-groups.first_column & (Philox::kGroupWords - 1), groups.length);
  groups.logits = static_cast<const std::byte*>(groups.logits) +
                  step.head * groups.step * DType(step.dtype).size();
  groups.first_column += step.head;
  groups.length -= step.head;
  if (groups.length > 0) draw(backend, step.dtype, groups, own);
  run_rows(backend, step, Kind::Nominate);
  gather(site, communicator, Partition({step.ranks, rows}, {Split{0}}, {step.ranks}), own,
         {memory.get(1), DType::Int64, {step.ranks, rows}, site.device});
  run_rows(backend, step, Kind::Elect);
  const RowCopy copy(View(step.own, DType::Int64, out.shape), out);
  backend.copy({&copy, 1});
}

}  // namespace

void sample(const View& logits, const Layout& layout, const PerRow<uint64_t>& seeds,
            const PerRow<int64_t>& steps, const MutableView& out, const SampleOptions& options,
            const Context& context) {
  const cpu::DefaultFloatMode float_mode;
  const Site site{kCheck, logits.device, context};
  const Dims& shape = layout.partition().shape();
  Parameters parameters(out);
  Settings scalars{};
  agree(kCheck, layout.communicator(), logits.device, context, [&] {
    std::string description = check_part(kCheck, "logits", logits, layout);
    check_layout(layout);
    check_arrays(logits, sample_shape(whole_of(logits, layout)), seeds, out);
    scalars = read_settings(parameters, seeds, steps, options);
    parameters.for_each_array([&](const char* name, const View& array) {
      description += fmt::format(", {} {}", name, describe_alike(array, context));
    });
    const auto& [seed, step, temperature, top_k, top_p, min_p] = scalars;
    return fmt::format("{}, with scalars {} {} {} {} {} {}", description, seed, step, temperature,
                       top_k, top_p, min_p);
  });
  const int64_t rows = out.size();
  if (rows == 0) return;

  on_backend(kCheck, logits.device, context, [&](const auto& backend) {
    const ByRows input(backend, logits);
    const View& matrix = input.matrix();
    SampleStep step;
    step.dtype = logits.dtype.code();
    step.vocabulary = shape.back();
    step.ranking = ops::topk::Ranking<__uint128_t>(shape.back());
    Batch& batch = step.batch;
    batch = {matrix.data, rows, matrix.shape[1], matrix.strides[0], matrix.strides[1], scalars};
    parameters.give_arrays(backend, batch);
    const bool has_cuts = batch.may_cut_by_count() || batch.may_cut_by_mass();
    const ScratchArrays<3> memory(backend, {rows, rows, has_cuts ? 2 * rows : 0});
    batch.best_logits = memory.get(0);
    batch.best_columns = memory.get(1);
    batch.cuts = memory.get<Cut>(2);
    batch.first_column = layout.box().offset.back();

    Dims one_a_row = out.shape;
    one_a_row.push_back(1);
    topk(input.unflattened(), layout, 1, {memory.get(0), logits.dtype, one_a_row, out.device},
         {memory.get(1), DType::Int64, one_a_row, out.device}, context);
    if (has_cuts)
      find_cuts_together(backend, site, layout, 8 * static_cast<int>(logits.dtype.size()), step);
    draw_together(backend, site, layout.communicator(), step, out);
  });
}

}  // namespace samebits::dist
