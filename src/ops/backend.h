#pragma once

#include <cstdint>

#include "core/check.h"
#include "core/slice.h"
#include "core/walk.h"
#include "cpu/backend.h"
#include "cpu/float_mode.h"
#include "cuda/backend.h"

namespace samebits {

inline constexpr bool kBuiltWithCuda = SAMEBITS_WITH_CUDA;

/// Calls the generic `body` with the device's back end, which picks the kernels by overloading.
/// A build without CUDA never instantiates the second call, so it needs no stand-ins.
template <class Body>
decltype(auto) on_backend(const Check& check, Device device, const Context& context, Body body) {
  // Thresholds and scales are worked out on the host, whichever back end uses them.
  const cpu::DefaultFloatMode float_mode;
  if (device.is_cpu()) return body(Cpu(context));
  if constexpr (kBuiltWithCuda) {
    return body(Cuda(check.op(), device, context));
  } else {
    check.value_error("arrays on the CPU, because samebits was built without CUDA", device);
  }
}

/// The element at a row-major position, for an error message.
template <class T, class Backend>
T read_element(const Backend& backend, const View& view, int64_t position) {
  T value{};
  const int64_t offset = Walk<1>(view.shape, view.strides).offsets(position)[0];
  backend.copy_now(&value, address(view, offset), sizeof(T));
  return value;
}

}  // namespace samebits
