#include "cuda/launch.cuh"

namespace samebits::cuda {
namespace {

__global__ void probe_kernel() {}

}  // namespace

bool has_hopper_code(const Cuda& backend) {
  thread_local int known_device = -1;
  thread_local bool answer = false;
  if (known_device != backend.device().index) {
    // What counts is the architecture that the code was compiled for, not the GPU's own.
    cudaFuncAttributes attributes{};
    backend.check(cudaFuncGetAttributes(&attributes, probe_kernel), "cudaFuncGetAttributes");
    answer = attributes.ptxVersion >= 90;
    known_device = backend.device().index;
  }
  return answer;
}

}  // namespace samebits::cuda
