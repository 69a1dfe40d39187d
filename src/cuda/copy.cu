#include <algorithm>
#include <array>

#include "cuda/backend.h"
#include "cuda/rows.cuh"
#include "cuda/transpose.h"

namespace samebits {
namespace {

using cuda::RowEnds;

/// One copy with any number of axes.
struct StridedRows {
  using Ticket = RowEnds;

  __device__ int64_t width(int /*piece*/) const { return row_width; }
  __device__ Ticket locate(int /*piece*/, int64_t row) const {
    const auto at = indexer(row);
    return {first.from + at[RowCopy::kFrom], first.to + at[RowCopy::kTo]};
  }
  __device__ static RowEnds resolve(const Ticket& ticket) { return ticket; }

  RowEnds first;
  int64_t row_width;
  cuda::Indexer<2> indexer;
};

/// Several copies of evenly spaced rows, such as the column blocks of one matrix.
struct SideBySideRows {
  using Ticket = RowEnds;
  static constexpr size_t kMaxPieces = 16;

  struct Piece {
    RowEnds first;
    int64_t from_step;
    int64_t to_step;
    int64_t width;
  };

  __device__ int64_t width(int piece) const { return pieces[piece].width; }
  __device__ Ticket locate(int piece, int64_t row) const {
    const Piece& at = pieces[piece];
    return {at.first.from + row * at.from_step, at.first.to + row * at.to_step};
  }
  __device__ static RowEnds resolve(const Ticket& ticket) { return ticket; }

  std::array<Piece, kMaxPieces> pieces;
};

/// How many copies from the front can share a launch without leaving most of its threads idle.
size_t batch_size(std::span<const RowCopy> copies) {
  const RowCopy& first = copies.front();
  const auto matches = [&](const RowCopy& copy) {
    return copy.rows.rank() == 1 && copy.rows.size() == first.rows.size() &&
           copy.width <= 2 * first.width && first.width <= 2 * copy.width;
  };
  const auto candidates = copies.first(std::min(copies.size(), SideBySideRows::kMaxPieces));
  return std::max<size_t>(std::ranges::find_if_not(candidates, matches) - candidates.begin(), 1);
}

cuda::RowsShape shape_of(std::span<const RowCopy> batch) {
  cuda::RowsShape shape{batch.front().rows.size(), static_cast<int>(batch.size()), 0, 0};
  for (const RowCopy& copy : batch) {
    shape.max_width = std::max(shape.max_width, copy.width);
    shape.address_bits |= copy.address_bits();
  }
  return shape;
}

void copy_alone(const Cuda& backend, const RowCopy& copy) {
  if (copy.rows.size() == 1) {
    return backend.check(
        cudaMemcpyAsync(copy.to, copy.from, copy.width, cudaMemcpyDefault, backend.stream()),
        "cudaMemcpyAsync");
  }
  if (cuda::copy_transposed(backend, copy)) return;
  const StridedRows rows{{copy.from, copy.to}, copy.width, cuda::Indexer<2>(copy.rows)};
  cuda::RowsShape shape = shape_of({&copy, 1});
  if (copy.rows.is_dense(RowCopy::kTo, copy.width)) shape.dense_to = copy.to;
  cuda::copy_rows(backend, rows, shape);
}

void copy_together(const Cuda& backend, std::span<const RowCopy> batch) {
  SideBySideRows rows{};
  std::ranges::transform(batch, rows.pieces.begin(), [](const RowCopy& copy) {
    return SideBySideRows::Piece{{copy.from, copy.to},
                                 copy.rows.run_stride(RowCopy::kFrom),
                                 copy.rows.run_stride(RowCopy::kTo),
                                 copy.width};
  });
  cuda::copy_rows(backend, rows, shape_of(batch));
}

}  // namespace

void Cuda::clear(const MutableView& view) const {
  RowCopy zeros(view, view);
  if (zeros.rows.size() == 1)
    return check(cudaMemsetAsync(zeros.to, 0, zeros.width, stream()), "cudaMemsetAsync");
  zeros.from = nullptr;
  zeros.rows.scale(RowCopy::kFrom, 0);
  copy_alone(*this, zeros);
}

void Cuda::copy(std::span<const RowCopy> copies, int64_t /*job_bytes*/) const {
  while (!copies.empty()) {
    const size_t count = batch_size(copies);
    if (count == 1) {
      copy_alone(*this, copies.front());
    } else {
      copy_together(*this, copies.first(count));
    }
    copies = copies.subspan(count);
  }
}

}  // namespace samebits
