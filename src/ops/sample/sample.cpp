#include "samebits/sample.h"

#include <array>

#include "ops/backend.h"
#include "ops/sample/kernels.h"
#include "samebits/argmax.h"
#include "samebits/runtime.h"

namespace samebits {
namespace {

using namespace ops::sample;

constexpr Check kCheck("sample");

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
    arrays_.at(count_++).emplace(array, view);
    return unused;
  }

  template <class Backend>
  void give_arrays(const Backend& backend, Batch& batch) {
    for (size_t i = 0; i < count_; ++i) {
      if (const auto& array = arrays_.at(i))
        batch.*array->first = Numbers(flat_.at(i).emplace(backend, array->second).view());
    }
  }

 private:
  static constexpr size_t kMost = 6;

  const MutableView& out_;
  size_t count_ = 0;
  std::array<std::optional<std::pair<Numbers Batch::*, View>>, kMost> arrays_;
  std::array<std::optional<Flattened>, kMost> flat_;
};

float checked_share(const char* name, double value) {
  if (std::isnan(value) || value < 0 || value > 1)
    kCheck.value_error(fmt::format("{} in [0, 1]", name), value);
  return static_cast<float>(value);
}

Settings read_settings(Parameters& parameters, const PerRow<uint64_t>& seeds,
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

/// On the CPU, few enough that each thread's rows stay in its cache from one step to the next.
int64_t rows_at_a_time(const View& matrix) {
  constexpr int64_t kCacheBytes = 512 << 10;
  if (!matrix.device.is_cpu()) return matrix.shape[0];
  const int64_t each = ceil_div(kCacheBytes, matrix.shape[1] * matrix.dtype.size());
  return std::min(matrix.shape[0], each * num_threads());
}

}  // namespace

Dims sample_shape(const View& logits) {
  if (logits.rank() == 0 || logits.shape.back() == 0 || logits.shape.back() > kMaxLength)
    kCheck.value_error("logits with a last axis of 1 to 2^31 tokens", logits.shape);
  Dims shape = logits.shape;
  shape.erase(logits.rank() - 1);
  return shape;
}

void sample(const View& logits, const PerRow<uint64_t>& seeds, const PerRow<int64_t>& steps,
            const MutableView& out, const SampleOptions& options, const Context& context) {
  const cpu::DefaultFloatMode float_mode;
  kCheck.has_float_dtype("logits", logits);
  kCheck.input("logits", logits, logits.device);
  kCheck.has_dtype("out", out, DType::Int64);
  kCheck.output(out, sample_shape(logits), logits.device);
  kCheck.disjoint(out, "logits", logits);
  if (const auto* array = std::get_if<View>(&seeds);
      out.size() > 1 && (array == nullptr || array->rank() == 0)) {
    kCheck.value_error(fmt::format("seeds of shape {}, one for each row", to_string(out.shape)),
                       "one for all");
  }

  on_backend(kCheck, logits.device, context, [&](const auto& backend) {
    Parameters parameters(out);
    const Settings scalars = read_settings(parameters, seeds, steps, options);
    const int64_t rows = out.size();
    if (rows == 0) return;
    const Flattened flat(backend, logits, 1);
    const View& matrix = flat.view();
    Batch batch{matrix.data, rows, matrix.shape[1], matrix.strides[0], matrix.strides[1], scalars};
    parameters.give_arrays(backend, batch);
    const bool has_cuts =
        batch.top_k.is_given() || batch.top_p.is_given() || scalars.has_cut(batch.length);
    const int64_t most = rows_at_a_time(matrix);
    const ScratchArrays<2> memory(backend, {most, has_cuts ? 2 * most : 0});
    batch.best_columns = memory.get(0);
    batch.cuts = memory.get<Cut>(1);

    for (; batch.first_result < rows; batch.drop_first(batch.rows, logits.dtype)) {
      batch.rows = std::min(most, rows - batch.first_result);
      argmax(slice(matrix, {batch.first_result, 0}, {batch.rows, batch.length}),
             {memory.get(0), DType::Int64, {batch.rows}, out.device}, {.axis = 1}, context);
      if (has_cuts) find_cuts(backend, logits.dtype, batch);
      draw(backend, logits.dtype, batch, out);
    }
  });
}

}  // namespace samebits
