// A block reads a tile down the source's axis, and writes it across the destination's.

#include <utility>

#include "core/dispatch.h"
#include "cuda/indexer.cuh"
#include "cuda/launch.cuh"
#include "cuda/transpose.h"

namespace samebits::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kDown = 64;
constexpr int kAcross = 32;
/// With a shorter axis, most of a tile is empty, and a plain copy finds its lines in the cache.
constexpr int64_t kLeastExtent = 8;

enum Array : uint8_t { kFrom, kTo, kRow, kColumn };

struct Job {
  const std::byte* from;
  std::byte* to;
  int64_t rows;
  int64_t columns;
  int64_t from_column_step;
  int64_t to_row_step;
  Indexer<4> tiles;
};

template <class Bits>
__global__ void __launch_bounds__(kThreads) transpose_kernel(const __grid_constant__ Job job) {
  constexpr int kEach = kDown * kAcross / kThreads;
  // The spare word puts neighbouring columns in different banks.
  __shared__ Bits tile[kAcross][kDown + ceil_div(4, sizeof(Bits))];
  const auto at = job.tiles(blockIdx.x);
  const auto rows = static_cast<uint32_t>(min(job.rows - at[kRow], int64_t{kDown}));
  const auto columns = static_cast<uint32_t>(min(job.columns - at[kColumn], int64_t{kAcross}));
  wait_for_turn();

  Bits values[kEach] = {};
  const uint32_t read_row = threadIdx.x % kDown;
  const auto read_column = [](uint32_t i) { return threadIdx.x / kDown + i * (kThreads / kDown); };
#pragma unroll
  for (uint32_t i = 0; i < kEach; ++i) {
    const std::byte* column = job.from + at[kFrom] + read_column(i) * job.from_column_step;
    if (read_row < rows && read_column(i) < columns)
      values[i] = reinterpret_cast<const Bits*>(column)[read_row];
  }
#pragma unroll
  for (uint32_t i = 0; i < kEach; ++i) tile[read_column(i)][read_row] = values[i];
  __syncthreads();

  const uint32_t column = threadIdx.x % kAcross;
#pragma unroll
  for (uint32_t i = 0; i < kEach; ++i) {
    const uint32_t row = threadIdx.x / kAcross + i * (kThreads / kAcross);
    if (row < rows && column < columns)
      reinterpret_cast<Bits*>(job.to + at[kTo] + row * job.to_row_step)[column] = tile[column][row];
  }
}

}  // namespace

bool copy_transposed(const Cuda& backend, const RowCopy& copy) {
  const Dims& from_strides = copy.rows.strides[RowCopy::kFrom];
  const Dims& to_strides = copy.rows.strides[RowCopy::kTo];
  const int across = copy.rows.rank() - 1;
  const auto down =
      static_cast<int>(std::ranges::find(from_strides, copy.width) - from_strides.begin());
  if (down >= across || to_strides[across] != copy.width) return false;
  const uint64_t bits = copy.address_bits();
  const int64_t rows = copy.rows.shape[down];
  const int64_t columns = copy.rows.shape[across];
  const bool moves_elements = copy.width <= 8 && (bits & -bits) == copy.width;
  if (!moves_elements || std::min(rows, columns) < kLeastExtent) return false;

  Dims shape = copy.rows.shape;
  std::array<Dims, 4> strides{from_strides, to_strides, Dims::filled(shape.size(), 0),
                              Dims::filled(shape.size(), 0)};
  strides[kRow][down] = strides[kColumn][across] = 1;
  for (const auto& [axis, side] : {std::pair(down, kDown), std::pair(across, kAcross)}) {
    shape[axis] = ceil_div(shape[axis], side);
    for (Dims& array : strides) array[axis] *= side;
  }
  const Walk<4> tiles(shape, strides[kFrom], strides[kTo], strides[kRow], strides[kColumn]);
  const Job job{copy.from,        copy.to,          rows, columns, from_strides[across],
                to_strides[down], Indexer<4>(tiles)};
  visit_bits(copy.width, [&]<class Bits>(Tag<Bits>) {
    launch(backend, transpose_kernel<Bits>, {tiles.size(), kThreads}, job);
  });
  return true;
}

}  // namespace samebits::cuda
