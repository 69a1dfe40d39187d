#include <fmt/ranges.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "call.h"
#include "collective.h"
#include "ops/backend.h"
#include "samebits/dist.h"

namespace samebits::python {
namespace {

using namespace dist;

constexpr Check kSplit("Split");
constexpr Check kLayout("Layout");
constexpr Check kReshard("reshard");
constexpr Check kPlan("Plan");

void construct_split(Split* self, nb::handle axis, nb::handle sizes, nb::handle level) {
  Split split{to_int(kSplit, "axis", axis), {}, to_int(kSplit, "level", level)};
  if (!sizes.is_none()) {
    split.sizes = to_integers(kSplit, "sizes", sizes);
    if (split.sizes.empty()) kSplit.value_error("one size for each rank", "none");
  }
  new (self) Split(std::move(split));
}

nb::object sizes_of(const Split& split) {
  if (split.sizes.empty()) return nb::none();
  nb::list sizes;
  for (const int64_t size : split.sizes) sizes.append(size);
  return nb::tuple(sizes);
}

void construct_layout(Layout* self, nb::handle comm, nb::handle shape, nb::handle placement_list,
                      nb::handle mesh) {
  if (PySequence_Check(placement_list.ptr()) == 0) {
    kLayout.type_error("a list of placements", describe(placement_list));
  }
  std::vector<Placement> placements;
  for (const nb::handle placement : placement_list) {
    if (nb::isinstance<Split>(placement)) {
      placements.emplace_back(nb::cast<Split>(placement));
    } else if (nb::isinstance<Broadcast>(placement)) {
      placements.emplace_back(Broadcast{});
    } else if (nb::isinstance<Partial>(placement)) {
      placements.emplace_back(Partial{});
    } else {
      kLayout.type_error("a Split, a Broadcast or a Partial for each placement",
                         describe(placement));
    }
  }
  new (self) Layout(to_instance<Communicator>(kLayout, "comm", comm),
                    to_dims(kLayout, "shape", shape), std::move(placements),
                    mesh.is_none() ? std::nullopt : std::optional(to_dims(kLayout, "mesh", mesh)));
}

/// Either layout is enough to reach the other ranks.
const Communicator& communicator_of(const Check& check, nb::handle src, nb::handle dst) {
  return to_instance<Layout>(check, "src", nb::isinstance<Layout>(dst) ? dst : src).communicator();
}

/// A Plan, with the allocator that its scratch came from.
class OwningPlan {
 public:
  OwningPlan(nb::handle src, nb::handle dst, nb::handle like, nb::handle max_scratch)
      : model_(
            on_every_rank(kPlan, communicator_of(kPlan, src, dst),
                          [&] {
                            to_instance<Layout>(kPlan, "src", src);
                            to_instance<Layout>(kPlan, "dst", dst);
                            max_scratch_ = to_int64(kPlan, "max_scratch", max_scratch);
                            // An empty one, so that the plan keeps no large array alive.
                            const Array array = borrow(kPlan, "like", like);
                            return Result(kPlan, nb::none(), {0}, array.view.dtype, &array).array();
                          })),
        allocator_(model_),
        plan_(build(nb::cast<const Layout&>(src), nb::cast<const Layout&>(dst))) {}

  const Plan& get() const { return plan_; }

  nb::object run(nb::handle x_object, nb::handle out) const {
    const Array x = borrow(kPlan, "x", x_object);
    x.library->require_no_gradient(kPlan, "an x", x);
    const Result result(kPlan, out, plan_.dst().local_shape(), x.view.dtype, &x);
    plan_(x.view, result.view(), Call(x, Call::kWaits).context());
    return result.finish();
  }

 private:
  Plan build(const Layout& src, const Layout& dst) {
    const Call call(model_, Call::kWaits);
    Context context = call.context();
    if (context.allocator != nullptr) context.allocator = &allocator_;
    return {src, dst, model_.view.dtype, model_.view.device, context, max_scratch_};
  }

  int64_t max_scratch_ = 0;  ///< Read with the model, so that all ranks hear of a bad one.
  Array model_;
  LibraryAllocator allocator_;
  Plan plan_;
};

nb::object call_reshard(nb::handle x_object, nb::handle src_object, nb::handle dst_object,
                        nb::handle out) {
  const Communicator& communicator = communicator_of(kReshard, src_object, dst_object);
  const auto [x, src, dst, result] = on_every_rank(kReshard, communicator, [&] {
    const Layout& from = to_instance<Layout>(kReshard, "src", src_object);
    const Layout& to = to_instance<Layout>(kReshard, "dst", dst_object);
    const Array array = borrow(kReshard, "x", x_object);
    array.library->require_no_gradient(kReshard, "an x", array);
    return std::tuple(array, &from, &to,
                      Result(kReshard, out, to.local_shape(), array.view.dtype, &array));
  });
  reshard(x.view, *src, *dst, result.view(), Call(x, Call::kWaits).context());
  return result.finish();
}

void call_local_copy(const nb::list& sources, const nb::list& destinations) {
  constexpr Check kCheck("local_copy");
  const Array first = borrow(kCheck, "a source", sources[0]);
  std::vector<Array> arrays;
  std::vector<RowCopy> copies;
  for (size_t i = 0; i < sources.size(); ++i) {
    const View from = arrays.emplace_back(borrow(kCheck, "a source", sources[i])).view;
    const MutableView to = arrays.emplace_back(borrow(kCheck, "out", destinations[i])).view;
    kCheck.input("a source", from, first.view.device);
    kCheck.has_dtype("out", to, from.dtype);
    kCheck.output(to, from.shape, from.device);
    if (from.size() != 0) copies.emplace_back(from, to);
  }
  on_backend(kCheck, first.view.device, Call(first, Call::kWaits).context(),
             [&](const auto& backend) { backend.copy(copies); });
}

void bind_layout(nb::module_& module) {
  nb::class_<Split>(module, "Split", "Cuts tensor axis `axis`, evenly or into `sizes`.")
      .def("__init__", construct_split, any("axis"), optional("sizes"), nb::kw_only(),
           any("level") = 0)
      .def_ro("level", &Split::level)
      .def_ro("axis", &Split::axis)
      .def_prop_ro("sizes", sizes_of)
      .def("__repr__", [](const Split& self) { return to_string(Placement(self)); })
      .attr("__module__") = "samebits.dist";

  nb::class_<Broadcast>(module, "Broadcast", "Gives every rank along a mesh axis the same data.")
      .def(nb::init<>())
      .def("__repr__", [](const Broadcast& self) { return to_string(Placement(self)); })
      .attr("__module__") = "samebits.dist";

  nb::class_<Partial>(module, "Partial", "Gives every rank along a mesh axis one term of a sum.")
      .def(nb::init<>())
      .def("__repr__", [](const Partial& self) { return to_string(Placement(self)); })
      .attr("__module__") = "samebits.dist";

  nb::class_<Layout>(module, "Layout",
                     "How a tensor of `shape` lies over the ranks: a placement per mesh axis.")
      .def("__init__", construct_layout, any("comm"), any("shape"), any("placements"),
           optional("mesh"))
      .def_prop_ro("shape", [](const Layout& self) { return to_tuple(self.partition().shape()); })
      .def_prop_ro("local_shape", [](const Layout& self) { return to_tuple(self.local_shape()); })
      .def_prop_ro("shard", &Layout::shard, "This rank's box.")
      .def(
          "__repr__",
          [](const Layout& self) { return fmt::format("Layout({})", to_string(self.partition())); })
      .attr("__module__") = "samebits.dist";
}

}  // namespace

void bind_dist(nb::module_& module) {
  bind_layout(module);
  nb::class_<OwningPlan>(
      module, "Plan",
      "A reshard for arrays like `like`, worked out once. Making one is collective.")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle>(), any("src"), any("dst"),
           nb::kw_only(), any("like"), any("max_scratch") = Plan::kDefaultScratch)
      .def("__call__", &OwningPlan::run, any("x"), optional("out"),
           "Collective, but with no check that the ranks agree.")
      .def_prop_ro("steps", [](const OwningPlan& self) { return self.get().steps(); })
      .def_prop_ro("bytes_sent", [](const OwningPlan& self) { return self.get().bytes_sent(); })
      .def_prop_ro("scratch_bytes",
                   [](const OwningPlan& self) { return self.get().scratch_bytes(); })
      .def("__repr__",
           [](const OwningPlan& self) {
             return fmt::format("<Plan: {}; {} bytes of scratch>",
                                fmt::join(self.get().steps(), "; "), self.get().scratch_bytes());
           })
      .attr("__module__") = "samebits.dist";

  module.def("reshard", call_reshard, any("x"), any("src"), any("dst"), optional("out"),
             "This rank's part under `dst` of the tensor whose part under `src` is `x`.\n\n"
             "Collective: if the ranks disagree, or one has a bad argument, all of them raise.");
  module.def("local_copy", call_local_copy,
             "The copy that one rank of a reshard makes, alone, for tests and benchmarks.");
}

}  // namespace samebits::python
