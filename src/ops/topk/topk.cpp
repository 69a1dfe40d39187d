#include "samebits/topk.h"

#include "ops/backend.h"
#include "ops/packing.h"
#include "ops/topk/kernels.h"

namespace samebits {
namespace {

constexpr Check kCheck("topk");

}  // namespace

Dims topk_shape(const View& x, int64_t k) {
  if (x.rank() == 0) kCheck.value_error("x with at least one axis", x.shape);
  if (k < 0 || k > x.shape.back())
    kCheck.value_error(fmt::format("k in [0, {}]", x.shape.back()), k);
  Dims shape = x.shape;
  shape[x.rank() - 1] = k;
  return shape;
}

void topk(const View& x, int64_t k, const MutableView& values, const MutableView& indices,
          const Context& context) {
  kCheck.has_ordered_dtype("x", x);
  kCheck.input("x", x, x.device);
  Dims shape = topk_shape(x, k);
  kCheck.has_dtype("values", values, x.dtype);
  kCheck.has_dtype("indices", indices, DType::Int64);
  for (const MutableView* out : {&values, &indices}) {
    kCheck.output(*out, shape, x.device);
    kCheck.disjoint(*out, "x", x);
  }
  kCheck.disjoint(indices, "values", values);

  on_backend(kCheck, x.device, context, [&](const auto& backend) {
    if (values.size() == 0) return;
    shape.erase(x.rank() - 1);
    const bool reads_by_rows = k > 1 || !x.device.is_cpu();  // Else `argmax` goes across them.
    const Packed packed(backend, x, reads_by_rows && is_large_and_transposed(x));
    const View& in = packed.view();
    const ops::topk::Arrays arrays{
        in.data,
        values.data,
        static_cast<int64_t*>(indices.data),
        {in.strides.back(), values.strides.back(), indices.strides.back()},
        x.dtype.size()};
    const Walk<3> rows(shape, in.strides, values.strides, indices.strides);
    ops::topk::run(backend, {arrays, x.dtype, rows, x.shape.back(), k});
  });
}

}  // namespace samebits
