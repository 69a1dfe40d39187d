#include "samebits/argmax.h"

#include <cmath>
#include <limits>

#include "core/bisect.h"
#include "ops/argmax/kernels.h"
#include "ops/backend.h"
#include "ops/packing.h"

namespace samebits {
namespace {

using namespace ops::argmax;

constexpr Check kCheck("argmax");

std::optional<int> chosen_axis(const View& x, const ArgmaxOptions& options) {
  if (!options.axis) return std::nullopt;
  return static_cast<int>(kCheck.wrapped("axis", *options.axis, x.rank()));
}

/// The key of the greatest value that isn't above the threshold, if there is one.
template <class T>
std::optional<int64_t> floor_key(long double above) {
  if constexpr (Float<T>) {
    constexpr auto kInfinity = static_cast<Key<T>>(Format<T>::kInfinity);
    return last_where<Key<T>>(-kInfinity, kInfinity,
                              [&](Key<T> key) { return widen(value_of<T>(key)) <= above; });
  } else {
    return last_where(key_of<Nan::Wins>(std::numeric_limits<T>::min()),
                      key_of<Nan::Wins>(std::numeric_limits<T>::max()),
                      [&](Key<T> key) { return value_of<T>(key) <= above; });
  }
}

Results describe_results(DType dtype, const MutableView& out, std::optional<long double> above) {
  std::optional<int64_t> floor;
  if (above) floor = visit_real(dtype, [&]<class T>(Tag<T>) { return floor_key<T>(*above); });
  return {out.data, out.dtype == DType::Int64, floor.has_value(), floor.value_or(0)};
}

Search along_axis(const View& x, int axis, Dims out_strides, const Results& results) {
  Dims shape = x.shape;
  Dims strides = x.strides;
  shape.erase(axis);
  strides.erase(axis);
  if (out_strides.size() == x.rank()) out_strides.erase(axis);
  return {x.data,        x.dtype,         Walk<2>(shape, strides, out_strides),
          x.shape[axis], x.strides[axis], results};
}

}  // namespace

Dims argmax_shape(const View& x, const ArgmaxOptions& options) {
  const auto axis = chosen_axis(x, options);
  if (!axis) return Dims::filled(options.keepdims ? x.rank() : 0, 1);
  Dims shape = x.shape;
  shape[*axis] = 1;
  if (!options.keepdims) shape.erase(*axis);
  return shape;
}

void argmax(const View& x, const MutableView& out, const ArgmaxOptions& options,
            const Context& context) {
  kCheck.has_ordered_dtype("x", x);
  kCheck.input("x", x, x.device);
  const auto axis = chosen_axis(x, options);
  const int64_t length = axis ? x.shape[*axis] : x.size();
  if (length == 0) kCheck.value_error("x with at least one element to choose from", x.shape);
  if (options.above && std::isnan(*options.above)) kCheck.value_error("a number for above", "nan");
  if (out.dtype != DType::Int64 && out.dtype != DType::Int32) {
    kCheck.type_error("out of dtype int64 or int32", out.dtype);
  }
  if (out.dtype == DType::Int32 && length - 1 > std::numeric_limits<int32_t>::max()) {
    kCheck.type_error(fmt::format("out of dtype int64 for {} elements", length), out.dtype);
  }
  kCheck.output(out, argmax_shape(x, options), x.device);
  kCheck.disjoint(out, "x", x);

  on_backend(kCheck, x.device, context, [&](const auto& backend) {
    if (out.size() == 0) return;
    const Results results = describe_results(x.dtype, out, options.above);
    if (!axis) return run(backend, along_axis(Flattened(backend, x).view(), 0, {}, results));
    run(backend, along_axis(x, *axis, out.strides, results));
  });
}

}  // namespace samebits
