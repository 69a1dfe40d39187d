#include <type_traits>

#include "ops/embedding/few_ids.h"
#include "ops/embedding/gradient.h"
#include "ops/packing.h"
#include "samebits/embedding.h"

namespace samebits {
namespace {

using namespace ops::embedding;

constexpr Check kCheck("embedding_backward");

void check_grad(const View& ids, const View& grad) {
  check_integers(kCheck, "ids", ids, grad.device);
  kCheck.has_float_dtype("grad", grad);
  kCheck.input("grad", grad, grad.device);
  if (grad.rank() != ids.rank() + 1 ||
      !std::equal(ids.shape.begin(), ids.shape.end(), grad.shape.begin())) {
    kCheck.value_error(
        fmt::format("grad with the shape of ids, {}, and then one more axis", to_string(ids.shape)),
        grad.shape);
  }
}

template <class Backend>
void sum_few(const Backend& backend, const View& ids, const View& grad, uint64_t num_rows,
             HeldRows held, const GradientOutput& out) {
  const Flattened flat_ids(backend, ids);
  const Flattened rows(backend, grad, 1);
  out.prepare(backend);
  run(backend, grad.dtype,
      FewIds{Numbers(flat_ids.view()),
             num_rows,
             held,
             rows.view(),
             {.matrix = View(*out.dense), .accumulates = out.accumulates}});
}

void backward(const View& ids, const View& grad, int64_t num_rows, GradientOutput out,
              const EmbeddingBackwardOptions& options, const Context& context) {
  check_grad(ids, grad);
  if (num_rows < 0) kCheck.value_error("num_rows of 0 or more", num_rows);
  out.inputs = {{"ids", ids}, {"grad", grad}};
  const int64_t first_row = first_row_of(kCheck, options.shard);
  int64_t local_rows = num_rows - first_row;
  if (options.shard) {
    if (options.shard->shape()[0] != num_rows)
      kCheck.value_error(fmt::format("a shard of a table of {} rows", num_rows), *options.shard);
    if (out.dense != nullptr && out.dense->rank() == 2) local_rows = out.dense->shape[0];
    kCheck.fits(*options.shard, {local_rows, grad.shape.back()});
  }
  if (out.dense != nullptr) out.check_sums(kCheck, *out.dense, local_rows, grad);
  const HeldRows held{static_cast<uint64_t>(first_row), static_cast<uint64_t>(local_rows),
                      padding_row(kCheck, options.padding_idx, num_rows)};

  on_backend(kCheck, grad.device, context, [&](const auto& backend) {
    if (out.sparse != nullptr) backend.require_waitable();
    if constexpr (std::is_same_v<decltype(backend), const Cuda&>) {
      if (out.dense != nullptr && !backend.checks_values() &&
          are_few(ids.size(), grad.shape.back()))
        return sum_few(backend, ids, grad, num_rows, held, out);
    }
    const Terms terms(kCheck, backend, ids, num_rows, held);
    const ByRows rows(backend, grad);
    write_gradient(kCheck, backend, terms, rows.matrix(), out, [](const SortedTerms& sorted) {
      return Summands{sorted.positions(), ops::segments::recipe::Sum{}};
    });
  });
}

}  // namespace

void embedding_backward(const View& ids, const View& grad, int64_t num_rows, const MutableView& out,
                        const EmbeddingBackwardOptions& options, const Context& context) {
  backward(ids, grad, num_rows, {&out, nullptr, options.accumulate, {}}, options, context);
}

void embedding_backward(const View& ids, const View& grad, int64_t num_rows,
                        const SparseOutput& out, const EmbeddingBackwardOptions& options,
                        const Context& context) {
  if (options.accumulate) kCheck.value_error("a dense out to accumulate into", "a sparse one");
  backward(ids, grad, num_rows, {nullptr, &out, false, {}}, options, context);
}

}  // namespace samebits
