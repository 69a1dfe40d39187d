// One thread's share of a grid: the same aligned 16 bytes of evenly spaced rows. The spacing makes
// its rows all lie alike, in memory and within the global words, so one mask and one shift serve
// any width, alignment and stride. Each word of the packet has a sum of its own, weighted by row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "ops/fingerprint/arith.h"
#include "ops/fingerprint/jobs.h"

namespace samebits::ops::fingerprint {

struct Column {
  const std::byte* packet;  ///< In the first row.
  int64_t step;
  int rows;
  int begin;  ///< The bytes of a packet that are in the row.
  int end;
  int skipped;  ///< How far into a global word a packet starts.
};

/// A sum of products of 32 and 61 bits, in two multiplications each.
class Products {
 public:
  /// The high halves of the weights have 29 bits, so this many fit between calls of `make_room`.
  static constexpr int kRoom = 7;

  /// In assembly, because the compiler has no carries, and adds a move or two to each product.
  __device__ void add(uint32_t word, uint64_t weight) {
    asm("mad.lo.cc.u32 %0, %5, %6, %0;\nmadc.hi.cc.u32 %1, %5, %6, %1;\naddc.u32 %2, %2, 0;\n"
        "mad.lo.cc.u32 %3, %5, %7, %3;\nmadc.hi.u32 %4, %5, %7, %4;"
        : "+r"(low_[0]), "+r"(low_[1]), "+r"(low_[2]), "+r"(high_[0]), "+r"(high_[1])
        : "r"(word), "r"(static_cast<uint32_t>(weight)), "r"(static_cast<uint32_t>(weight >> 32)));
  }

  /// `fold`, on the digits of `high_`.
  __device__ void make_room() {
    constexpr int kKeptBits = kPrimeBits - 32;
    asm("add.cc.u32 %0, %0, %2;\naddc.u32 %1, %3, 0;"
        : "+r"(high_[0]), "=r"(high_[1])
        : "r"(high_[1] >> kKeptBits), "r"(high_[1] & ((1U << kKeptBits) - 1)));
  }

  __device__ uint64_t residue() const {
    return reduce(low_[0] + ((__uint128_t{low_[1]} + high_[0]) << 32) +
                  ((__uint128_t{low_[2]} + high_[1]) << 64));
  }

 private:
  // In 32-bit digits: the products with the weights' low halves, and with their high halves.
  uint32_t low_[3] = {};
  uint32_t high_[2] = {};
};

/// A ragged packet may stick out of its row, and touch five global words.
template <bool kIsRagged>
class ColumnSums {
 public:
  __device__ explicit ColumnSums(const Column& column) : shift_(8 * column.skipped) {
#pragma unroll
    for (int i = 0; kIsRagged && i < 4; ++i) {
      const int begin = min(max(column.begin - 4 * i, 0), 4);
      const int end = min(max(column.end - 4 * i, 0), 4);
      masks_[i] = __funnelshift_lc(0, ~0U, 8 * begin) & __funnelshift_lc(~0U, 0, 8 * end);
    }
  }

  __device__ void add(const uint4& packet, const Residues& weight) {
    uint32_t words[] = {packet.x, packet.y, packet.z, packet.w, 0};
    if constexpr (kIsRagged) {
#pragma unroll
      for (int i = 0; i < 4; ++i) words[i] &= masks_[i];
#pragma unroll
      for (int i = 4; i >= 0; --i)
        words[i] = __funnelshift_l(i > 0 ? words[i - 1] : 0, words[i], shift_);
    }
#pragma unroll
    for (int i = 0; i < kWords * kLanes; ++i)
      sums_[i].add(words[i / kLanes], weight.lanes[i % kLanes]);
  }

  __device__ void make_room() {
#pragma unroll
    for (Products& sum : sums_) sum.make_room();
  }

  __device__ Residues total() const {
    Residues result;
#pragma unroll
    for (int word = kWords - 1; word >= 0; --word) {
      result = result * roots() +
               Residues{{sums_[kLanes * word].residue(), sums_[kLanes * word + 1].residue()}};
    }
    return result;
  }

 private:
  static constexpr int kWords = kIsRagged ? 5 : 4;

  int shift_;
  uint32_t masks_[4] = {};
  Products sums_[kWords * kLanes];
};

/// Reads only the bytes in the row.
__device__ inline uint4 load_edge(const std::byte* packet, int begin, int end) {
  uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < kPacketBytes; ++i) {
    if (i >= begin && i < end) words[i / 4] |= static_cast<uint32_t>(packet[i]) << (i % 4 * 8);
  }
  return {words[0], words[1], words[2], words[3]};
}

/// The column's sum, relative to its first word. `weights[i]` is that of its row i.
template <bool kIsRagged>
__device__ Residues sum_column(const Column& column, const Residues* weights,
                               const Bounds& bounds) {
  static_assert(kLoadsInFlight <= Products::kRoom);
  ColumnSums<kIsRagged> sums(column);
  const auto packet_at = [&](int row) { return column.packet + row * column.step; };

  // A packet that sticks out of the array itself can only be in the first rows or the last.
  int row = 0;
  int end = column.rows;
  if constexpr (kIsRagged) {
#pragma unroll 1
    while (row < end) {
      const bool is_first = !bounds.contain(packet_at(row), kPacketBytes);
      if (!is_first && bounds.contain(packet_at(end - 1), kPacketBytes)) break;
      const int edge = is_first ? row++ : --end;
      sums.add(load_edge(packet_at(edge), column.begin, column.end), weights[edge]);
      sums.make_room();
    }
  }

  const std::byte* packet = packet_at(row);
  const auto add_batch = [&](int count) {
    uint4 packets[kLoadsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i, packet += column.step) {
      if (i < count) packets[i] = *reinterpret_cast<const uint4*>(packet);
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (i < count) sums.add(packets[i], weights[row + i]);
    }
    sums.make_room();
  };
#pragma unroll 1
  for (; row + kLoadsInFlight <= end; row += kLoadsInFlight) add_batch(kLoadsInFlight);
  add_batch(end - row);
  return sums.total();
}

/// Loads are narrow, so many more have to be in flight.
template <class Bits>
__device__ Residues sum_elements(const Column& column, const Residues* weights) {
  constexpr int kWords = ceil_div(sizeof(Bits), kWordBytes);
  constexpr int kBatch = 4 / kWords * Products::kRoom;
  Products sums[kWords][kLanes];
  const std::byte* element = column.packet;
  const auto add_batch = [&](int row, int count) {
    std::conditional_t<kWords == 1, uint32_t, uint64_t> loaded[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i, element += column.step) {
      if (i < count) loaded[i] = *reinterpret_cast<const Bits*>(element);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i >= count) break;
      const Residues weight = weights[row + i];
#pragma unroll
      for (int k = 0; k < kWords * kLanes; ++k) {
        Products& sum = sums[k / kLanes][k % kLanes];
        if (i % Products::kRoom == 0) sum.make_room();
        sum.add(static_cast<uint32_t>(uint64_t{loaded[i]} >> (k / kLanes * 32)),
                weight.lanes[k % kLanes]);
      }
    }
  };
  int row = 0;
#pragma unroll 1
  for (; row + kBatch <= column.rows; row += kBatch) add_batch(row, kBatch);
  add_batch(row, column.rows - row);

  const auto word = [&](int i) { return Residues{{sums[i][0].residue(), sums[i][1].residue()}}; };
  return kWords == 1 ? word(0) * Residues::of(1U << (8 * column.skipped))
                     : word(0) + word(kWords - 1) * roots();
}

/// `sum_column`, where each row is one element, as in a transposed array.
__device__ inline Residues sum_elements(const Column& column, const Residues* weights) {
  switch (column.end) {
    case 1: return sum_elements<uint8_t>(column, weights);
    case 2: return sum_elements<uint16_t>(column, weights);
    case 4: return sum_elements<uint32_t>(column, weights);
    default: return sum_elements<uint64_t>(column, weights);
  }
}

}  // namespace samebits::ops::fingerprint
