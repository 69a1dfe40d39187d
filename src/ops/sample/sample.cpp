#include "samebits/sample.h"

#include "ops/packing.h"
#include "ops/sample/parameters.h"
#include "samebits/argmax.h"
#include "samebits/runtime.h"

namespace samebits {
namespace {

using namespace ops::sample;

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
  check_arrays(logits, sample_shape(logits), seeds, out);

  on_backend(kCheck, logits.device, context, [&](const auto& backend) {
    Parameters parameters(out);
    const Settings scalars = read_settings(parameters, seeds, steps, options);
    const int64_t rows = out.size();
    if (rows == 0) return;
    const ByRows input(backend, logits);
    const View& matrix = input.matrix();
    Batch batch{matrix.data, rows, matrix.shape[1], matrix.strides[0], matrix.strides[1], scalars};
    parameters.give_arrays(backend, batch);
    const bool has_cuts = batch.may_cut_by_count() || batch.may_cut_by_mass();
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
