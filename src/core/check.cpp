#include "core/check.h"

#include <algorithm>
#include <cstdint>

#include "core/overlap.h"

namespace samebits {

void Check::fail(Error::Kind kind, std::string_view expected, std::string_view got) const {
  throw Error(kind, fmt::format("{}: expected {}, got {}", op_, expected, got));
}

void Check::rank(std::string_view name, int64_t rank) const {
  if (rank > kMaxRank) value_error(fmt::format("{} with at most {} axes", name, kMaxRank), rank);
}

void Check::shape(std::string_view name, const Dims& shape, int64_t element_size) const {
  int64_t bytes = element_size;
  for (const int64_t extent : shape) {
    if (extent < 0) value_error(fmt::format("{} with no negative extent", name), shape);
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      value_error(fmt::format("{} with a size below 2^63", name), shape);
    }
  }
}

void Check::input(std::string_view name, const View& view, Device device) const {
  shape(name, view.shape, view.dtype.size());
  if (view.strides.size() != view.rank()) {
    value_error(fmt::format("{} with {} strides", name, view.rank()), view.strides);
  }
  if (view.device != device) {
    value_error(fmt::format("{} on {}", name, to_string(device)), view.device);
  }
  if (view.size() == 0) return;
  if (view.data == nullptr) value_error(fmt::format("{} with data", name), "a null pointer");

  // GPUs fault on a misaligned number. Other dtypes are only ever moved, in units that fit.
  const bool is_number = view.dtype.is_integer() || view.dtype.is_float();
  if (!device.is_cpu() && is_number &&
      reinterpret_cast<uintptr_t>(view.data) % view.dtype.size() != 0) {
    value_error(fmt::format("{} aligned to {} bytes", name, view.dtype.size()), view.data);
  }
}

void Check::output(const View& out, const Dims& shape, Device device) const {
  input("out", out, device);
  has_shape("out", out, shape);
  if (overlaps_itself(out)) {
    value_error("an out that doesn't overlap itself",
                fmt::format("shape {} with strides {}", to_string(shape), to_string(out.strides)));
  }
}

void Check::has_shape(std::string_view name, const View& view, const Dims& shape) const {
  if (view.shape != shape) {
    value_error(fmt::format("{} of shape {}", name, to_string(shape)), view.shape);
  }
}

void Check::has_dtype(std::string_view name, const View& view, DType dtype) const {
  if (view.dtype != dtype) {
    type_error(fmt::format("{} of dtype {}", name, to_string(dtype)), view.dtype);
  }
}

void Check::has_integer_dtype(std::string_view name, const View& view) const {
  if (!view.dtype.is_integer()) type_error(fmt::format("{} of an integer dtype", name), view.dtype);
}

void Check::has_ordered_dtype(std::string_view name, const View& view) const {
  if (view.dtype.is_float() || view.dtype.is_integer() || view.dtype == DType::Bool) return;
  type_error(
      fmt::format("{} of dtype bool, an integer, float16, bfloat16, float32 or float64", name),
      view.dtype);
}

void Check::has_float_dtype(std::string_view name, const View& view) const {
  if (!view.dtype.is_float()) {
    type_error(fmt::format("{} of dtype float16, bfloat16, float32 or float64", name), view.dtype);
  }
}

void Check::disjoint(const View& out, std::string_view name, const View& input) const {
  if (overlap(out, input)) {
    value_error(fmt::format("an out that doesn't overlap {}", name), "one that does");
  }
}

void Check::disjoint_or_same(const View& out, std::string_view name, const View& input) const {
  if (!same_elements(out, input)) disjoint(out, name, input);
}

void Check::fits(const Shard& shard, const Dims& local_shape, std::string_view name) const {
  const Dims& global = shard.shape();
  bool inside = true;
  if (const auto& offset = shard.offset()) {
    inside = local_shape.size() == global.size();
    for (int axis = 0; inside && axis < global.size(); ++axis) {
      inside = local_shape[axis] <= global[axis] - (*offset)[axis];
    }
  } else {
    inside = local_shape.product() <= global.product() - shard.start();
  }
  if (!inside) {
    value_error(fmt::format("{} with room for the local shape {}", name, to_string(local_shape)),
                shard);
  }
}

Positions Check::locate(const std::optional<Shard>& shard, const Dims& local_shape) const {
  if (!shard) return {0, row_major_strides(local_shape)};
  fits(*shard, local_shape);
  return {shard->start(), row_major_strides(shard->offset() ? shard->shape() : local_shape)};
}

int64_t Check::wrapped(std::string_view name, int64_t index, int64_t count) const {
  if (index < -count || index >= count) {
    index_error(fmt::format("{} in [{}, {})", name, -count, count), index);
  }
  return index < 0 ? index + count : index;
}

}  // namespace samebits
