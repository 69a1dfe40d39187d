#include "cuda/backend.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

namespace samebits {

void Cuda::check(const char* op, int status, std::string_view call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the caller's next check must not see it again.
  const auto error = static_cast<cudaError_t>(status);
  throw Error(Error::Kind::Runtime,
              fmt::format("{}: {} failed with {}: {}", op, call, cudaGetErrorName(error),
                          cudaGetErrorString(error)));
}

namespace {

/// Whether this process uses the device. Only the driver can say so without starting to use it.
bool has_context(int device) {
  static const auto kGetState = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", &function, 12000,
                                     cudaEnableDefault);
    return reinterpret_cast<int (*)(int, unsigned*, int*)>(function);
  }();
  unsigned flags = 0;
  int is_active = 1;
  return kGetState == nullptr || kGetState(device, &flags, &is_active) != 0 || is_active != 0;
}

}  // namespace

Cuda::Cuda(const char* op, Device device, const Context& context)
    : op_(op), device_(device), context_(context) {
  check(cudaGetDevice(&previous_device_), "cudaGetDevice");
  if (previous_device_ != device.index) check(cudaSetDevice(device.index), "cudaSetDevice");
}

Cuda::~Cuda() {
  // A new thread's device is 0, and going back to it would take memory on a GPU that nobody uses.
  if (previous_device_ != device_.index && has_context(previous_device_))
    cudaSetDevice(previous_device_);
}

bool Cuda::is_capturing() const {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream(), &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

void Cuda::copy_now(void* destination, const void* source, size_t bytes) const {
  check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream()),
        "cudaMemcpyAsync");
  wait();
}

void Cuda::wait() const { check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"); }

Device Cuda::current_device(const char* op) {
  int index = 0;
  check(op, cudaGetDevice(&index), "cudaGetDevice");
  return Device::cuda(index);
}

void Cuda::require_waitable() const {
  if (!is_capturing()) return;
  throw Error(
      Error::Kind::Runtime,
      fmt::format(
          "{}: this call gives the host a value from the GPU, so a CUDA graph can't capture it",
          op_));
}

void Cuda::reach(const View& view) const {
  if (view.device == device_) return;
  const cudaError_t status = cudaDeviceEnablePeerAccess(view.device.index, 0);
  if (status == cudaErrorPeerAccessAlreadyEnabled) {
    cudaGetLastError();
  } else {
    check(status, "cudaDeviceEnablePeerAccess");
  }
  // Peer access doesn't extend to memory from a pool or from the virtual memory interface.
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, view.data), "cudaPointerGetAttributes");
  if (attributes.devicePointer == nullptr) {
    throw Error(Error::Kind::Runtime, fmt::format("{}: {} has no access to an array on {}", op_,
                                                  to_string(device_), to_string(view.device)));
  }
}

int Cuda::multiprocessors() const {
  thread_local Device known;
  thread_local int count = 0;
  if (known != device_) {
    check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device_.index),
          "cudaDeviceGetAttribute");
    known = device_;
  }
  return count;
}

}  // namespace samebits
