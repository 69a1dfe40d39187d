#include "cuda/steps.cuh"
#include "dist/sample_steps.h"
#include "dist/take.h"

namespace samebits::dist {

void run(const Cuda& backend, const Take& step) { cuda::run_step(backend, step); }
void run(const Cuda& backend, const SampleStep& step) { cuda::run_step(backend, step); }

}  // namespace samebits::dist
