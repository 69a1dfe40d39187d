// Runs a step: `step(item)` for each of `step.items` independent items, a thread each.
#pragma once

#include "core/portable.h"
#include "cuda/launch.cuh"

namespace samebits::cuda {

inline Grid grid_for_items(int64_t items) {
  constexpr int kThreads = 256;
  return {ceil_div(items, kThreads), kThreads};
}

template <class Step>
__global__ void step_kernel(const __grid_constant__ Step step) {
  wait_for_turn();
  if (thread_in_grid() < step.items) step(thread_in_grid());
}

template <class Step>
void run_step(const Cuda& backend, const Step& step) {
  if (step.items > 0) launch(backend, step_kernel<Step>, grid_for_items(step.items), step);
}

}  // namespace samebits::cuda
