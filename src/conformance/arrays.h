#pragma once

#include <cstring>
#include <list>
#include <string>
#include <vector>

#include "conformance/conformance.h"
#include "core/dispatch.h"
#include "core/scratch.h"
#include "ops/backend.h"
#include "samebits/md5.h"

namespace samebits::conformance {

/// Well-mixed bits for element `i` of input `number`.
inline uint64_t mixed(uint64_t number, uint64_t i) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  const uint64_t bits = ((number << 40) + i + 1) * kOdd;
  return (bits ^ bits >> 32) * kOdd;
}

/// The arrays of one case. They are written and read on the host, by no kernel.
class Arrays {
 public:
  Arrays(Arrangement arrangement, Device device, const Context& context)
      : arrangement_(arrangement), device_(device), context_(context) {}

  /// Element i is `value(i)`.
  template <class Value>
  MutableView make(DType dtype, const Dims& shape, Value value) {
    MutableView view(nullptr, dtype, shape, device_);
    if (arrangement_ == Arrangement::Transposed && shape.size() == 2) view.strides = {1, shape[0]};
    if (arrangement_ == Arrangement::Padded && shape.size() == 2) view.strides[0] += 3;
    std::vector<std::byte> bytes(bytes_spanned(view));
    for_each(view, [&](int64_t i, int64_t at) { store(&bytes[at], value(i)); });
    on_backend(kCheck, device_, context_, [&](const auto& backend) {
      view.data = memory_.emplace_back(backend, std::ssize(bytes)).get();
      backend.copy_now(view.data, bytes.data(), bytes.size());
    });
    return view;
  }

  MutableView blank(DType dtype, const Dims& shape) {
    return make(dtype, shape, [](int64_t) { return std::byte{0xA5}; });
  }

  /// Evenly spread over [low, low + span), with all the bits that the dtype has.
  MutableView reals(DType dtype, const Dims& shape, int number, int low = -4, int span = 8) {
    return visit_float(dtype, [&]<class T>(Tag<T>) {
      return this->make(dtype, shape, [&](int64_t i) {
        const double fraction = static_cast<double>(mixed(number, i) >> 11) * 0x1p-53;
        return narrow<T>(static_cast<Wide<T>>(low + span * fraction));
      });
    });
  }

  /// The MD5 of the views' elements, one after the other.
  std::string digest(std::initializer_list<View> views) const {
    Md5Hasher hasher;
    for (const View& view : views) {
      std::vector<std::byte> bytes(bytes_spanned(view));
      on_backend(kCheck, device_, context_, [&](const auto& backend) {
        backend.copy_now(bytes.data(), view.data, bytes.size());
      });
      std::vector<std::byte> dense(view.bytes());
      const int64_t size = view.dtype.size();
      for_each(view, [&](int64_t i, int64_t at) { memcpy(&dense[i * size], &bytes[at], size); });
      hasher.update(dense.data(), dense.size());
    }
    return hasher.digest().hex();
  }

 private:
  static constexpr Check kCheck{"check"};

  static int64_t bytes_spanned(const View& view) {
    return (Walk<1>(view.shape, view.strides).offsets(view.size() - 1)[0] + 1) * view.dtype.size();
  }

  /// Calls `visit(i, byte offset)` for each element.
  template <class Visitor>
  static void for_each(const View& view, Visitor visit) {
    const Walk<1> walk(view.shape, view.strides);
    int64_t i = 0;
    walk.for_each_run(0, view.size(), [&](Walk<1>::Offsets at, int64_t length) {
      for (int64_t k = 0; k < length; ++k)
        visit(i++, (at[0] + k * walk.run_stride(0)) * view.dtype.size());
    });
  }

  Arrangement arrangement_;
  Device device_;
  Context context_;
  std::list<Scratch> memory_;
};

}  // namespace samebits::conformance
