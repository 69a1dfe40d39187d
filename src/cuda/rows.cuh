// Copies rows of bytes at memory speed. A `Rows` type says where they are:
//
//   int64_t width(int piece)                 the bytes in each row of a piece
//   Ticket locate(int piece, int64_t row)    starts any load that finding the row needs
//   RowEnds resolve(const Ticket&)           uses it; apart, so that several loads overlap
//   bool verify(const Ticket&)               optional: runs last, where a call costs no registers
//
// Pieces are blocks of rows that threads visit side by side, so that narrow neighbours in the
// destination are written as whole sectors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/dispatch.h"
#include "cuda/indexer.cuh"
#include "cuda/launch.cuh"
#include "cuda/movers.cuh"
#include "cuda/packet.cuh"

namespace samebits::cuda {

struct RowsShape {
  int64_t rows;
  int pieces;
  int64_t max_width;
  uint64_t address_bits;  ///< The OR of every address, stride and width: it gives their alignment.
  int64_t spaced_size = 0;        ///< The size of an element, if rows have a `from_step`.
  std::byte* dense_to = nullptr;  ///< The destination, if its rows lie end to end.
};

namespace detail {

inline constexpr int kRowThreads = 128;

/// A thread moves one column of one piece, in a band of adjacent rows.
template <class Mover, class Rows>
__global__ void __launch_bounds__(kRowThreads)
    copy_rows_kernel(const __grid_constant__ Rows rows, int64_t row_count, int64_t bands,
                     Divisor columns, Divisor pieces) {
  constexpr int kCount = Mover::kRowsPerThread;
  const auto [slot, column] = columns.divide(thread_in_grid());
  const auto [band, piece] = pieces.value() == 1 ? Division{slot, 0} : pieces.divide(slot);
  wait_for_turn();
  if (band >= bands) return;
  const int64_t width = rows.width(static_cast<int>(piece));

  // Past the last row, a thread reads that row again and stores nothing.
  typename Rows::Ticket tickets[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int64_t row = band * kCount + i;
    tickets[i] = rows.locate(static_cast<int>(piece), min(row, row_count - 1));
  }
  Mover movers[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) movers[i].load(rows.resolve(tickets[i]), column, width);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (band * kCount + i < row_count) movers[i].store();
  }
  if constexpr (requires { rows.verify(tickets[0]); }) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!rows.verify(tickets[i])) return;
    }
  }
}

template <class Mover, class Rows>
void launch_copy_rows(const Cuda& backend, const Rows& rows, const RowsShape& shape) {
  const int64_t bands = ceil_div(shape.rows, Mover::kRowsPerThread);
  const int64_t columns = Mover::columns(shape.max_width);
  launch(backend, copy_rows_kernel<Mover, Rows>,
         {ceil_div(bands * shape.pieces * columns, kRowThreads), kRowThreads}, rows, shape.rows,
         bands, Divisor(columns), Divisor(shape.pieces));
}

inline constexpr int kJoinedPackets = 2;

/// For rows of 16 bytes or more that land end to end. A thread fills an aligned 16 bytes from one
/// row or two, so that ragged rows still make whole stores.
template <class Unit, class Rows>
__global__ void __launch_bounds__(kRowThreads)
    join_rows_kernel(const __grid_constant__ Rows rows, int64_t row_count, Divisor width,
                     std::byte* to) {
  constexpr int kCount = kJoinedPackets;
  constexpr int kUnits = 16 / sizeof(Unit);
  const int64_t bytes = row_count * width.value();
  const auto start = [](int i) {
    return ((int64_t{blockIdx.x} * kCount + i) * kRowThreads + threadIdx.x) * 16;
  };
  wait_for_turn();

  // Past the end, a thread reads the last row again and stores nothing.
  typename Rows::Ticket tickets[kCount][2];
  int64_t columns[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const auto [row, column] = width.divide(min(start(i), bytes - int64_t{sizeof(Unit)}));
    columns[i] = column;
    tickets[i][0] = rows.locate(0, row);
    tickets[i][1] = rows.locate(0, min(row + 1, row_count - 1));
  }
  Packet<Unit, kUnits> packets[kCount] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const std::byte* row = rows.resolve(tickets[i][0]).from;
    const std::byte* next = rows.resolve(tickets[i][1]).from;
    const int in_row = min(width.value() - columns[i], int64_t{16}) / sizeof(Unit);
#pragma unroll
    for (int k = 0; k < kUnits; ++k) {
      Unit value = 0;
      if (k < in_row && row != nullptr) value = reinterpret_cast<const Unit*>(row + columns[i])[k];
      if (k >= in_row && next != nullptr) value = (reinterpret_cast<const Unit*>(next) - in_row)[k];
      packets[i].set(k, value);
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (start(i) + 16 <= bytes) {
      packets[i].store(to + start(i));
      continue;
    }
#pragma unroll
    for (int k = 0; k < kUnits; ++k) {
      if (start(i) + k * int64_t{sizeof(Unit)} < bytes)
        reinterpret_cast<Unit*>(to + start(i))[k] = packets[i].get(k);
    }
  }
  if constexpr (requires { rows.verify(tickets[0][0]); }) {
#pragma unroll
    // NOLINTNEXTLINE(modernize-loop-convert): a range-for moves the tickets out of registers.
    for (int i = 0; i < kCount; ++i) {
      if (!rows.verify(tickets[i][0]) || !rows.verify(tickets[i][1])) return;
    }
  }
}

/// The ragged ends of wider rows are too few to matter.
inline bool gains_from_joining(const RowsShape& shape) {
  return shape.dense_to != nullptr && reinterpret_cast<uintptr_t>(shape.dense_to) % 16 == 0 &&
         shape.spaced_size == 0 && shape.max_width >= 16 && shape.max_width <= 768;
}

template <class Unit, class Rows>
void launch_join_rows(const Cuda& backend, const Rows& rows, const RowsShape& shape) {
  const int64_t blocks = ceil_div(shape.rows * shape.max_width, 16 * kJoinedPackets * kRowThreads);
  launch(backend, join_rows_kernel<Unit, Rows>, {blocks, kRowThreads}, rows, shape.rows,
         Divisor(shape.max_width), shape.dense_to);
}

}  // namespace detail

template <class Rows>
void copy_rows(const Cuda& backend, const Rows& rows, const RowsShape& shape) {
  const uint64_t bits = shape.address_bits | shape.spaced_size | 16;
  const auto unit = static_cast<int64_t>(bits & -bits);
  if (unit == 16) return detail::launch_copy_rows<AlignedMover<uint4>>(backend, rows, shape);
  visit_bits(unit, [&]<class Unit>(Tag<Unit>) {
    if constexpr (sizeof(Unit) < 4) {
      if (detail::gains_from_joining(shape))
        return detail::launch_join_rows<Unit>(backend, rows, shape);
    }
    if constexpr (sizeof(Unit) < 8) {
      // Shifting pays once a row's two ragged ends are a small part of it.
      if (shape.max_width >= 64 * unit && shape.spaced_size == 0)
        return detail::launch_copy_rows<ShiftingMover<Unit>>(backend, rows, shape);
    }
    if (shape.spaced_size != 0 || shape.max_width >= 16 * unit)
      return detail::launch_copy_rows<SpreadMover<Unit>>(backend, rows, shape);
    detail::launch_copy_rows<AlignedMover<Unit>>(backend, rows, shape);
  });
}

}  // namespace samebits::cuda
