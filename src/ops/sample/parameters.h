// The checks of sample's arguments.
#pragma once

#include <array>

#include "ops/backend.h"
#include "ops/packing.h"
#include "ops/sample/kernels.h"
#include "samebits/sample.h"

namespace samebits::ops::sample {

inline constexpr Check kCheck("sample");

/// Checks the parameters, and sorts them into scalars and arrays.
class Parameters {
 public:
  explicit Parameters(const MutableView& out) : out_(out) {}

  /// Returns the scalar, or for an array, `unused`.
  template <class Scalar>
  Scalar take(const char* name, const PerRow<Scalar>& parameter, Numbers Batch::* array,
              Scalar unused) {
    if (const auto* scalar = std::get_if<Scalar>(&parameter)) return *scalar;
    View view = std::get<View>(parameter);
    if (std::is_integral_v<Scalar>) kCheck.has_integer_dtype(name, view);
    if (!view.dtype.is_integer()) kCheck.has_float_dtype(name, view);
    kCheck.input(name, view, out_.device);
    kCheck.disjoint(out_, name, view);
    if (view.rank() == 0) {
      view.shape = out_.shape;
      view.strides = Dims::filled(out_.rank(), 0);
    }
    kCheck.has_shape(name, view, out_.shape);
    arrays_.at(count_++) = Given{name, array, view};
    return unused;
  }

  template <class Backend>
  void give_arrays(const Backend& backend, Batch& batch) {
    for (size_t i = 0; i < count_; ++i) {
      if (const auto& array = arrays_.at(i))
        batch.*array->member = Numbers(flat_.at(i).emplace(backend, array->view).view());
    }
  }

  /// Calls `visit(name, view)` for each parameter that is an array.
  template <class Visitor>
  void for_each_array(Visitor visit) const {
    for (const auto& array : arrays_) {
      if (array) visit(array->name, array->view);
    }
  }

 private:
  static constexpr size_t kMost = 6;

  struct Given {
    const char* name;
    Numbers Batch::* member;
    View view;
  };

  const MutableView& out_;
  size_t count_ = 0;
  std::array<std::optional<Given>, kMost> arrays_;
  std::array<std::optional<Flattened>, kMost> flat_;
};

inline float checked_share(const char* name, double value) {
  if (std::isnan(value) || value < 0 || value > 1)
    kCheck.value_error(fmt::format("{} in [0, 1]", name), value);
  return static_cast<float>(value);
}

inline Settings read_settings(Parameters& parameters, const PerRow<uint64_t>& seeds,
                              const PerRow<int64_t>& steps, const SampleOptions& options) {
  const auto share = [&](const char* name, const auto& value, Numbers Batch::* array, double off) {
    return checked_share(name, value ? parameters.take(name, *value, array, off) : off);
  };
  const double temperature =
      parameters.take("temperature", options.temperature, &Batch::temperature, 1.0);
  const Settings settings{parameters.take("seeds", seeds, &Batch::seeds, uint64_t{0}),
                          parameters.take("steps", steps, &Batch::steps, int64_t{0}),
                          static_cast<float>(temperature),
                          options.top_k
                              ? parameters.take("top_k", *options.top_k, &Batch::top_k, kMaxLength)
                              : kMaxLength,
                          share("top_p", options.top_p, &Batch::top_p, 1),
                          share("min_p", options.min_p, &Batch::min_p, 0)};
  if (settings.step < 0) kCheck.value_error("steps of 0 or more", settings.step);
  if (temperature < 0 || !is_temperature(settings.temperature))
    kCheck.value_error("a finite temperature of 0 or more", temperature);
  if (settings.top_k < 1) kCheck.value_error("top_k of 1 or more, or none", settings.top_k);
  return settings;
}

inline void check_arrays(const View& logits, const Dims& shape, const PerRow<uint64_t>& seeds,
                         const View& out) {
  kCheck.has_float_dtype("logits", logits);
  kCheck.input("logits", logits, logits.device);
  kCheck.has_dtype("out", out, DType::Int64);
  kCheck.output(out, shape, logits.device);
  kCheck.disjoint(out, "logits", logits);
  if (const auto* array = std::get_if<View>(&seeds);
      out.size() > 1 && (array == nullptr || array->rank() == 0)) {
    kCheck.value_error(fmt::format("seeds of shape {}, one for each row", to_string(out.shape)),
                       "one for all");
  }
}

}  // namespace samebits::ops::sample
