// Each rank looks up the rows that it holds, and zeros for the rest. Adding those as integers gives
// the owner's own bytes, whatever they mean.

#include <bit>

#include "dist/agreement.h"
#include "dist/operands.h"
#include "ops/backend.h"

namespace samebits::dist {
namespace {

constexpr Check kCheck("embedding");

/// The same memory, with a last axis of the unsigned integers that make up each element.
MutableView as_integers(MutableView view) {
  constexpr std::array kIntegers{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
  const int64_t size = view.dtype.size();
  // Only numbers have to be aligned.
  const bool is_number = view.dtype.is_integer() || view.dtype.is_float();
  const int shift = is_number ? std::countr_zero<uint64_t>(size) : 0;
  view.dtype = kIntegers.at(shift);
  for (int64_t& stride : view.strides) stride *= size >> shift;
  view.shape.push_back(size >> shift);
  view.strides.push_back(1);
  return view;
}

}  // namespace

void embedding(const View& ids, const View& weight, const Layout& layout, const MutableView& out,
               const Context& context) {
  const Partition& table = layout.partition();
  std::optional<Scratch> memory;
  MutableView own = out;
  agree(kCheck, layout.communicator(), weight.device, context, [&] {
    const std::string description = check_part(kCheck, "weight", weight, layout);
    Dims shape = embedding_shape(ids, weight);
    kCheck.shape("a result", shape, weight.dtype.size());
    kCheck.rank("a result, with one to spare,", shape.size() + 1);
    on_backend(kCheck, weight.device, context, [&](const auto& backend) {
      own = {memory.emplace(backend, shape.product() * weight.dtype.size() + 1).get(), weight.dtype,
             shape, weight.device};
    });
    shape[ids.rank()] = table.shape()[1];
    kCheck.has_dtype("out", out, weight.dtype);
    kCheck.output(out, shape, weight.device);
    kCheck.disjoint(out, "ids", ids);
    kCheck.disjoint(out, "weight", weight);
    samebits::embedding(ids, weight, own, {.shard = layout.shard()}, context);
    return fmt::format("{} at ids {}", description, describe_alike(ids, context));
  });

  const MutableView result = as_integers(out);
  Placed terms(table);
  for (Placement& placement : terms.placements) {
    const auto* split = std::get_if<Split>(&placement);
    if (split != nullptr && split->axis == 0) placement = Partial{};
  }
  terms.box = [&](int rank) {
    const Box held = table.box(rank);
    Box box{Dims::filled(result.rank(), 0), result.shape};
    box.offset[ids.rank()] = held.offset[1];
    box.shape[ids.rank()] = held.shape[1];
    return box;
  };
  gather({kCheck, weight.device, context}, layout.communicator(), terms, as_integers(own), result);
}

}  // namespace samebits::dist
