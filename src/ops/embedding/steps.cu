#include "cuda/bad_values.cuh"
#include "cuda/steps.cuh"
#include "ops/embedding/report.cuh"
#include "ops/embedding/steps.h"

namespace samebits::ops::embedding {
namespace {

__global__ void read_inputs_kernel(const __grid_constant__ ReadInputs step,
                                   const __grid_constant__ Reporter reporter,
                                   unsigned long long* first_bad) {
  const int64_t item = cuda::thread_in_grid();
  cuda::wait_for_turn();
  if (item >= step.items() || step(item)) return;
  const auto& [ids, offsets] = step;
  if (first_bad != nullptr) {
    atomicMin(first_bad, item);
  } else if (item < ids.items) {
    reporter.bad_id(ids.num_rows, ids.ids.integer(item), ids.ids.is_signed(), item);
  } else {
    const int64_t s = item - ids.items;
    reporter.bad_offset(offsets.least(s), offsets.greatest(s), offsets.offsets.integer(s),
                        offsets.offsets.is_signed(), s);
  }
}

}  // namespace

void run(const Cuda& backend, const Step& step) {
  std::visit([&](const auto& each) { cuda::run_step(backend, each); }, step);
}

std::optional<int64_t> run(const Cuda& backend, const ReadInputs& step) {
  if (step.items() == 0) return std::nullopt;
  const auto read = [&](unsigned long long* first_bad) {
    cuda::launch(backend, read_inputs_kernel, cuda::grid_for_items(step.items()), step,
                 Reporter(backend), first_bad);
  };
  if (backend.checks_values()) return cuda::find_first(backend, read);
  read(nullptr);
  return std::nullopt;
}

}  // namespace samebits::ops::embedding
