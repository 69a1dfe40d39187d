// Each rank selects within its shard. The finalists then stand side by side in the shards' order,
// so selecting among them breaks ties as the whole tensor would.

#include <map>

#include "dist/agreement.h"
#include "dist/operands.h"
#include "dist/take.h"
#include "ops/backend.h"
#include "samebits/argmax.h"
#include "samebits/topk.h"

namespace samebits::dist {
namespace {

constexpr Check kArgmax("argmax");
constexpr Check kTopk("topk");

/// Values, and an int64 for each, in dense scratch arrays.
struct Entries {
  Entries(const Site& site, DType dtype, const Dims& shape)
      : values(nullptr, dtype, shape, site.device),
        indices(nullptr, DType::Int64, shape, site.device) {
    on_backend(site.check, site.device, site.context, [&](const auto& backend) {
      const auto& arrays = memory.emplace(backend, std::array{shape.product(), shape.product()});
      values.data = arrays.get(0);
      indices.data = arrays.get(1);
    });
  }

  std::optional<ScratchArrays<2>> memory;
  MutableView values;
  MutableView indices;
};

void take(const Site& site, const View& source, int axis, const MutableView& indices,
          const MutableView& out, int64_t shift = 0) {
  if (out.size() == 0) return;
  Dims row_strides = source.strides;
  row_strides[axis] = 0;
  on_backend(site.check, site.device, site.context, [&](const auto& backend) {
    run(backend, Take{out.size(), static_cast<int64_t*>(indices.data), shift, address(source),
                      Walk<1>(out.shape, row_strides), source.strides[axis], address(out),
                      Walk<1>(out.shape, out.strides), source.dtype.size()});
  });
}

/// Selects `k` along an axis of the whole tensor. `select(from, count, into)` does so in one array,
/// and need only fill the indices.
template <class Select>
class Tournament {
 public:
  /// The local round.
  Tournament(const Site& site, const View& x, const Layout& layout, int axis, int64_t k,
             Select select)
      : site_(site),
        layout_(layout),
        axis_(axis),
        k_(k),
        select_(select),
        own_(site, x.dtype, local_shape()) {
    if (own_.values.size() == 0) return;
    select(x, own_.values.shape[axis], own_);
    take(site, x, axis, own_.indices, own_.values, layout.box().offset[axis]);
  }

  void finish(const MutableView* values, const MutableView& indices) const {
    const Partition& partition = layout_.partition();
    // Where each shard's finalists go, by where it begins.
    std::map<int64_t, int64_t> places;
    for (int rank = 0; rank < partition.ranks(); ++rank) {
      const Box box = partition.box(rank);
      if (box.shape[axis_] > 0) places[box.offset[axis_]] = std::min(box.shape[axis_], k_);
    }
    Dims shape = indices.shape;
    shape[axis_] = 0;
    for (auto& [begin, place] : places) shape[axis_] += std::exchange(place, shape[axis_]);
    Placed finalists(partition);
    finalists.box = [&](int rank) {
      Box box = partition.box(rank);
      box.offset[axis_] = box.shape[axis_] > 0 ? places.at(box.offset[axis_]) : 0;
      box.shape[axis_] = std::min(box.shape[axis_], k_);
      return box;
    };

    const Entries all(site_, own_.values.dtype, shape);
    gather(site_, layout_.communicator(), finalists, own_.values, all.values);
    gather(site_, layout_.communicator(), finalists, own_.indices, all.indices);
    const Entries best(site_, own_.values.dtype, indices.shape);
    select_(all.values, k_, best);
    take(site_, all.indices, axis_, best.indices, indices);
    if (values != nullptr) take(site_, all.values, axis_, best.indices, *values);
  }

 private:
  Dims local_shape() const {
    Dims shape = layout_.local_shape();
    shape[axis_] = std::min(shape[axis_], k_);
    return shape;
  }

  const Site& site_;
  const Layout& layout_;
  int axis_;
  int64_t k_;
  Select select_;
  Entries own_;
};

}  // namespace

void argmax(const View& x, const Layout& layout, int axis, const MutableView& out,
            const Context& context) {
  const Site site{kArgmax, x.device, context};
  const auto select = [&](const View& from, int64_t /*count*/, const Entries& into) {
    samebits::argmax(from, into.indices, {.axis = axis, .keepdims = true}, context);
  };
  std::optional<Tournament<decltype(select)>> tournament;
  agree(kArgmax, layout.communicator(), x.device, context, [&] {
    const std::string description = check_part(kArgmax, "x", x, layout);
    const View whole = whole_of(x, layout);
    axis = static_cast<int>(kArgmax.wrapped("axis", axis, x.rank()));
    kArgmax.has_ordered_dtype("x", x);
    if (whole.shape[axis] == 0)
      kArgmax.value_error("x with at least one element to choose from", whole.shape);
    kArgmax.has_dtype("out", out, DType::Int64);
    kArgmax.output(out, argmax_shape(whole, {axis}), x.device);
    kArgmax.disjoint(out, "x", x);
    tournament.emplace(site, x, layout, axis, 1, select);
    return fmt::format("{} along axis {}", description, axis);
  });
  if (!tournament || out.size() == 0) return;
  MutableView kept(out.data, out.dtype, {}, Dims{}, out.device);
  for (int i = 0; i < x.rank(); ++i) {
    const int from = i < axis ? i : i - 1;
    kept.shape.push_back(i == axis ? 1 : out.shape[from]);
    kept.strides.push_back(i == axis ? 0 : out.strides[from]);
  }
  tournament->finish(nullptr, kept);
}

void topk(const View& x, const Layout& layout, int64_t k, const MutableView& values,
          const MutableView& indices, const Context& context) {
  const Site site{kTopk, x.device, context};
  const auto select = [&](const View& from, int64_t count, const Entries& into) {
    samebits::topk(from, count, into.values, into.indices, context);
  };
  std::optional<Tournament<decltype(select)>> tournament;
  agree(kTopk, layout.communicator(), x.device, context, [&] {
    const std::string description = check_part(kTopk, "x", x, layout);
    kTopk.has_ordered_dtype("x", x);
    kTopk.has_dtype("values", values, x.dtype);
    kTopk.has_dtype("indices", indices, DType::Int64);
    for (const MutableView* out : {&values, &indices}) {
      kTopk.output(*out, topk_shape(whole_of(x, layout), k), x.device);
      kTopk.disjoint(*out, "x", x);
    }
    kTopk.disjoint(indices, "values", values);
    tournament.emplace(site, x, layout, x.rank() - 1, k, select);
    return fmt::format("{} with k = {}", description, k);
  });
  if (tournament && values.size() > 0) tournament->finish(&values, indices);
}

}  // namespace samebits::dist
