#include <nanobind/stl/string.h>

#include "bindings.h"
#include "call.h"
#include "collective.h"
#include "dist/operands.h"
#include "gil.h"
#include "samebits/argmax.h"
#include "samebits/topk.h"
#include "sample_arguments.h"
#include "tree.h"

namespace samebits::python {
namespace {

using dist::Layout;

constexpr Check kMd5("md5");
constexpr Check kFingerprint("fingerprint");
constexpr Check kEmbedding("embedding");
constexpr Check kArgmax("argmax");
constexpr Check kTopk("topk");

std::string call_md5(nb::handle x_object, nb::handle layout_object) {
  const auto& layout = to_instance<Layout>(kMd5, "layout", layout_object);
  const Array x =
      on_every_rank(kMd5, layout.communicator(), [&] { return borrow(kMd5, "x", x_object); });
  return dist::md5(x.view, layout, Call(x, Call::kWaits).context()).hex();
}

nb::object call_fingerprint(nb::handle x, nb::handle comm, nb::handle shard) {
  const auto& communicator = to_instance<dist::Communicator>(kFingerprint, "comm", comm);
  std::vector<dist::NamedFingerprint> parts;
  const Tree tree = on_every_rank(kFingerprint, communicator, [&] {
    Tree arrays(kFingerprint, x, shard);
    const auto local = arrays.leaves([](const Tree::Group& group) {
      return fingerprint(group.views, group.shards, Call(*group.model, group.bytes).context());
    });
    const auto names = arrays.names();
    for (size_t i = 0; i < local.size(); ++i)
      parts.push_back({names[i], nb::cast<Fingerprint>(local[i])});
    return arrays;
  });
  const auto totals = [&] {
    const WithoutGil unlocked;
    return dist::fingerprint(parts, communicator);
  }();
  std::vector<nb::object> results;
  results.reserve(totals.size());
  for (const Fingerprint& total : totals) results.push_back(nb::cast(total));
  return tree.rebuild(results);
}

nb::object call_embedding(nb::handle ids_object, nb::handle weight_object, nb::handle layout_object,
                          nb::handle out) {
  const auto& layout = to_instance<Layout>(kEmbedding, "layout", layout_object);
  const auto [ids, weight, result] = on_every_rank(kEmbedding, layout.communicator(), [&] {
    const Array table = borrow(kEmbedding, "weight", weight_object);
    const Array rows = borrow(kEmbedding, "ids", ids_object, &table);
    table.library->require_no_gradient(kEmbedding, "a weight", table);
    const Dims shape = embedding_shape(rows.view, whole_of(table.view, layout));
    return std::tuple(rows, table, Result(kEmbedding, out, shape, table.view.dtype, &table));
  });
  dist::embedding(ids.view, weight.view, layout, result.view(),
                  Call(weight, Call::kWaits).context());
  return result.finish();
}

nb::object call_argmax(nb::handle x_object, nb::handle layout_object, nb::handle axis_object,
                       nb::handle out) {
  const auto& layout = to_instance<Layout>(kArgmax, "layout", layout_object);
  const auto [x, axis, result] = on_every_rank(kArgmax, layout.communicator(), [&] {
    const Array array = borrow(kArgmax, "x", x_object);
    const int along = to_int(kArgmax, "axis", axis_object);
    const Dims shape = argmax_shape(whole_of(array.view, layout), {along});
    return std::tuple(array, along, Result(kArgmax, out, shape, DType::Int64, &array));
  });
  dist::argmax(x.view, layout, axis, result.view(), Call(x, Call::kWaits).context());
  return result.finish_reduction();
}

nb::object call_topk(nb::handle x_object, nb::handle layout_object, nb::handle k_object) {
  const auto& layout = to_instance<Layout>(kTopk, "layout", layout_object);
  const auto [x, values, indices] = on_every_rank(kTopk, layout.communicator(), [&] {
    const Array array = borrow(kTopk, "x", x_object);
    array.library->require_no_gradient(kTopk, "an x", array);
    const Dims shape = topk_shape(whole_of(array.view, layout), to_int64(kTopk, "k", k_object));
    return std::tuple(array, Result(kTopk, nb::none(), shape, array.view.dtype, &array),
                      Result(kTopk, nb::none(), shape, DType::Int64, &array));
  });
  dist::topk(x.view, layout, values.view().shape.back(), values.view(), indices.view(),
             Call(x, Call::kWaits).context());
  return nb::make_tuple(values.finish(), indices.finish());
}

nb::object call_sample(nb::handle logits_object, nb::handle layout_object, nb::handle seeds,
                       nb::handle steps, nb::handle temperature, nb::handle top_k, nb::handle top_p,
                       nb::handle min_p, nb::handle out) {
  const auto& layout = to_instance<Layout>(kSample, "layout", layout_object);
  const auto [logits, given, result] = on_every_rank(kSample, layout.communicator(), [&] {
    const Array array = borrow(kSample, "logits", logits_object);
    return std::tuple(
        array, SampleArguments(array, seeds, steps, temperature, top_k, top_p, min_p),
        Result(kSample, out, sample_shape(whole_of(array.view, layout)), DType::Int64, &array));
  });
  dist::sample(logits.view, layout, given.seeds, given.steps, result.view(), given.options,
               Call(logits, Call::kWaits).context());
  return result.finish_reduction();
}

}  // namespace

void bind_dist_operators(nb::module_& module) {
  nb::exception<dist::ReplicaMismatch>(module, "ReplicaMismatch", PyExc_RuntimeError)
      .attr("__module__") = "samebits.dist";
  module.def("dist_md5", call_md5, any("x"), any("layout"),
             "The whole tensor's MD5. It passes every rank, a slab at a time.");
  module.def(
      "dist_fingerprint", call_fingerprint, any("x"), any("comm"), optional("shard"),
      "The whole tensor's Fingerprint, or a list or dict of them, from every rank's shards.\n\n"
      "If copies of one shard differ, it raises ReplicaMismatch.");
  module.def("dist_embedding", call_embedding, any("ids"), any("weight"), any("layout"),
             nb::kw_only(), optional("out"),
             "Rows `ids`, the same on every rank, of the whole table.");
  module.def("dist_argmax", call_argmax, any("x"), any("layout"), any("axis"), nb::kw_only(),
             optional("out"), "The whole tensor's argmax along `axis`.");
  module.def("dist_topk", call_topk, any("x"), any("layout"), any("k"),
             "The whole tensor's topk along its last axis.");
  module.def("dist_sample", call_sample, any("logits"), any("layout"), nb::kw_only(), any("seeds"),
             any("steps"), any("temperature") = 1.0, optional("top_k"), optional("top_p"),
             optional("min_p"), optional("out"),
             "The tokens that `sample` gives for the whole logits, whose last axis may be split.");
}

}  // namespace samebits::python
