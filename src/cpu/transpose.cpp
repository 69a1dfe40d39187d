#include "cpu/transpose.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/dispatch.h"
#include "core/portable.h"
#include "cpu/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transpose.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tile = Transposition::Tile;

/// Every target shuffles fastest within 16 bytes.
template <class Element>
constexpr hn::CappedTag<Element, 16 / sizeof(Element)> kLine;

/// The square of a vector's side that starts at element (i, j).
template <class Element>
HWY_INLINE void move_square(const Tile& tile, int64_t i, int64_t j) {
  constexpr auto kTag = kLine<Element>;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  const std::byte* from = tile.from + j * tile.from_step + i * sizeof(Element);
  std::byte* to = tile.to + i * tile.to_step + j * sizeof(Element);
  using Line = hn::Vec<decltype(kTag)>;
  Line lines[kSide];
#pragma GCC unroll 16
  for (int64_t k = 0; k < kSide; ++k)
    lines[k] = hn::LoadU(kTag, reinterpret_cast<const Element*>(from + k * tile.from_step));
  // Each round moves one bit of an element's place from its line's number to its lane's.
#pragma GCC unroll 4
  for (int64_t span = 1; span < kSide; span *= 2) {
    Line before[kSide];
#pragma GCC unroll 16
    for (int64_t k = 0; k < kSide; ++k) before[k] = lines[k];
#pragma GCC unroll 8
    for (int64_t k = 0; k < kSide / 2; ++k) {
      lines[2 * k] = hn::InterleaveLower(kTag, before[k], before[k + kSide / 2]);
      lines[2 * k + 1] = hn::InterleaveUpper(kTag, before[k], before[k + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (int64_t k = 0; k < kSide; ++k)
    hn::StoreU(lines[k], kTag, reinterpret_cast<Element*>(to + k * tile.to_step));
}

/// For a tile that is thinner than a square: a line at a time, along its longer side.
void copy_thin(const Tile& tile) {
  if (tile.rows <= tile.columns) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      cpu::copy_rows(
          {tile.to + i * tile.to_step, tile.size, tile.columns, tile.size, Stores::Cached},
          tile.from + i * tile.size, tile.from_step);
    }
    return;
  }
  for (int64_t j = 0; j < tile.columns; ++j) {
    cpu::copy_rows({tile.to + j * tile.size, tile.to_step, tile.rows, tile.size, Stores::Cached},
                   tile.from + j * tile.from_step, tile.size);
  }
}

template <class Element>
HWY_NOINLINE void copy_squares(const Tile tile) {
  constexpr int64_t kSide = hn::MaxLanes(kLine<Element>);
  if (std::min(tile.rows, tile.columns) < kSide) return copy_thin(tile);
  // The last square of each side overlaps the one before.
  for (int64_t i = 0; i < tile.rows; i += kSide) {
    for (int64_t j = 0; j < tile.columns; j += kSide)
      move_square<Element>(tile, std::min(i, tile.rows - kSide), std::min(j, tile.columns - kSide));
  }
}

void copy_tile(const Tile& tile) {
  visit_bits(tile.size, [&]<class Element>(Tag<Element>) { copy_squares<Element>(tile); });
}

}  // namespace
}  // namespace samebits::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::cpu {
namespace {

HWY_EXPORT(copy_tile);

/// The axis along which the source's elements touch, or the rank.
int source_run_axis(const RowCopy& copy) {
  const Dims& strides = copy.rows.strides[RowCopy::kFrom];
  return static_cast<int>(std::ranges::find(strides, copy.width) - strides.begin());
}

}  // namespace

bool Transposition::fits(const RowCopy& copy) {
  constexpr int64_t kLeastPlane = 32;
  const int axis = source_run_axis(copy);
  return copy.width <= 8 && std::has_single_bit<uint64_t>(copy.width) &&
         copy.rows.run_stride(RowCopy::kTo) == copy.width && axis < copy.rows.rank() - 1 &&
         copy.rows.shape[axis] * copy.rows.run_length() >= kLeastPlane;
}

Transposition::Transposition(const RowCopy& copy) : planes_(copy.rows) {
  const int axis = source_run_axis(copy);
  whole_ = {copy.from,
            copy.to,
            copy.rows.run_stride(RowCopy::kFrom),
            copy.rows.strides[RowCopy::kTo][axis],
            std::exchange(planes_.shape[axis], 1),
            std::exchange(planes_.shape[planes_.rank() - 1], 1),
            copy.width};
  constexpr int64_t kSide = 64;
  tiles_down_ = ceil_div(whole_.rows, kSide * kSide / std::min(whole_.columns, kSide));
  tiles_across_ = ceil_div(whole_.columns, kSide * kSide / std::min(whole_.rows, kSide));
}

void Transposition::copy_tiles(int64_t begin, int64_t end) const {
  for (int64_t number = begin; number < end; ++number) {
    const int64_t across = number % tiles_across_;
    const int64_t down = number / tiles_across_ % tiles_down_;
    const auto plane = planes_.offsets(number / tiles_across_ / tiles_down_);
    const int64_t i = even_cut(whole_.rows, tiles_down_, down);
    const int64_t j = even_cut(whole_.columns, tiles_across_, across);
    Tile tile = whole_;
    tile.from += plane[RowCopy::kFrom] + j * tile.from_step + i * tile.size;
    tile.to += plane[RowCopy::kTo] + i * tile.to_step + j * tile.size;
    tile.rows = even_cut(whole_.rows, tiles_down_, down + 1) - i;
    tile.columns = even_cut(whole_.columns, tiles_across_, across + 1) - j;
    HWY_DYNAMIC_DISPATCH(copy_tile)(tile);
  }
}

}  // namespace samebits::cpu
#endif
