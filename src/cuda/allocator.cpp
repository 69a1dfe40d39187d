#include <cuda_runtime_api.h>

#include <map>
#include <mutex>

#include "cuda/backend.h"

namespace samebits {
namespace {

/// Our own pool per device: the default one gives its memory back at every synchronisation.
class PoolAllocator final : public Allocator {
 public:
  void* allocate(size_t bytes, Device device, Stream stream) override {
    void* memory = nullptr;
    check(cudaMallocFromPoolAsync(&memory, bytes, pool(device.index), stream),
          "cudaMallocFromPoolAsync");
    return memory;
  }

  // This can only fail once the stream has, which the next call on it reports.
  void deallocate(void* memory, size_t, Device, Stream stream) noexcept override {
    cudaFreeAsync(memory, stream);
  }

 private:
  static void check(cudaError_t status, std::string_view call) {
    Cuda::check("scratch memory", status, call);
  }

  cudaMemPool_t pool(int device) {
    const std::scoped_lock lock(mutex_);
    cudaMemPool_t& pool = pools_[device];
    if (pool != nullptr) return pool;

    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    uint64_t kept_bytes = 64 << 20;
    // The first call may come during graph capture, which otherwise forbids making a pool.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
    cudaError_t status = cudaMemPoolCreate(&pool, &properties);
    if (status == cudaSuccess) {
      status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    }
    check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
    check(status, "cudaMemPoolCreate");
    return pool;
  }

  std::mutex mutex_;
  std::map<int, cudaMemPool_t> pools_;
};

}  // namespace

Allocator& Cuda::allocator() const {
  static PoolAllocator pools;
  return context_.allocator != nullptr ? *context_.allocator : pools;
}

}  // namespace samebits
