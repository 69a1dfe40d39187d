// Kaldi's sweep for FindRowMaxId: square matrices, beside a plain kernel with a block for each row.
// Calls are replayed from a graph, so the times are the GPU's own.

#include <benchmark/benchmark.h>
#include <samebits/samebits.h>
#include <thrust/device_vector.h>

namespace {

namespace sb = samebits;

constexpr int kThreads = 256;
constexpr double kFloor = -1e20;

template <class Real>
__global__ void block_per_row_kernel(const Real* matrix, int side, int32_t* out) {
  __shared__ Real values[kThreads];
  __shared__ int32_t columns[kThreads];
  const int me = static_cast<int>(threadIdx.x);
  Real best = kFloor;
  int32_t best_column = -1;
  for (int column = me; column < side; column += kThreads) {
    if (const Real value = matrix[blockIdx.x * side + column]; value > best) {
      best = value;
      best_column = column;
    }
  }
  values[me] = best;
  columns[me] = best_column;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    if (half >= warpSize) __syncthreads();
    __syncwarp();
    if (me < half && values[me + half] > values[me]) {
      values[me] = values[me + half];
      columns[me] = columns[me + half];
    }
  }
  if (me == 0) out[blockIdx.x] = columns[0];
}

template <class Real, bool kIsOurs>
void kaldi_sweep(benchmark::State& state) {
  if (sb::gpus().empty()) return state.SkipWithError("needs a CUDA GPU");
  constexpr int kCalls = 200;
  const auto side = static_cast<int>(state.range(0));
  thrust::device_vector<Real> matrix(side * side);
  thrust::device_vector<int32_t> ours(side);
  thrust::device_vector<int32_t> plain(side);
  const sb::MutableView x(matrix.data().get(),
                          sizeof(Real) == 4 ? sb::DType::Float32 : sb::DType::Float64, {side, side},
                          sb::Device::cuda());
  sb::Generator generator(0);
  sb::normal({}, x, generator);
  const auto run = [&](bool is_ours, cudaStream_t stream) {
    if (is_ours) {
      sb::argmax(x, {ours.data().get(), sb::DType::Int32, {side}, x.device},
                 {.axis = 1, .above = kFloor}, {stream});
    } else {
      block_per_row_kernel<<<side, kThreads, 0, stream>>>(matrix.data().get(), side,
                                                          plain.data().get());
    }
  };
  run(true, nullptr);
  run(false, nullptr);
  if (ours != plain) return state.SkipWithError("the results differ");

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  for (int i = 0; i < kCalls; ++i) run(kIsOurs, cudaStreamPerThread);
  cudaStreamEndCapture(cudaStreamPerThread, &graph);
  cudaGraphInstantiate(&replay, graph);
  while (state.KeepRunningBatch(kCalls)) {
    if (cudaGraphLaunch(replay, nullptr) != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess)
      return state.SkipWithError("a CUDA call failed");
  }
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

void sides(benchmark::internal::Benchmark* benchmark) {
  benchmark->RangeMultiplier(2)->Range(16, 1024)->UseRealTime()->MinTime(0.02);
}

BENCHMARK(kaldi_sweep<float, true>)->Name("kaldi/float/samebits")->Apply(sides);
BENCHMARK(kaldi_sweep<float, false>)->Name("kaldi/float/plain")->Apply(sides);
BENCHMARK(kaldi_sweep<double, true>)->Name("kaldi/double/samebits")->Apply(sides);
BENCHMARK(kaldi_sweep<double, false>)->Name("kaldi/double/plain")->Apply(sides);

}  // namespace
