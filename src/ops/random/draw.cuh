// Draws on a GPU: a Philox group at a time, or a block's tile of a shard into shared memory.
#pragma once

#include <array>
#include <cstdint>

#include "core/philox.h"
#include "cuda/packet.cuh"
#include "cuda/run_indexer.cuh"
#include "ops/random/kernels.h"

namespace samebits::ops::random {

inline constexpr int kGroupWords = Philox::kGroupWords;

template <class Sampler>
struct Drawer {
  using Drawn = typename Sampler::Drawn;

  /// The draw's first counter.
  __device__ uint64_t counter() const {
    return (state.device_offset != nullptr ? *state.device_offset : state.offset) / kGroupWords;
  }

  __device__ __forceinline__ std::array<Drawn, kGroupWords> draw(uint64_t counter,
                                                                 uint32_t group_low,
                                                                 uint32_t group_high) const {
    if constexpr (MayReject<Sampler>) {
      return search(philox(counter, group_low, group_high));
    } else {
      return sample(counter, group_low, group_high);
    }
  }

  __device__ __forceinline__ std::array<Drawn, kGroupWords> draw(uint64_t counter,
                                                                 uint64_t group) const {
    return draw(counter, static_cast<uint32_t>(group), static_cast<uint32_t>(group >> 32));
  }

  __device__ std::array<Drawn, kGroupWords> search(Philox::Group block) const {
    typename Sampler::Search search;
    sampler.examine(block, search);
#pragma unroll 1
    for (int blocks = 1; blocks < Sampler::kMaxBlocks && !search.is_done(); ++blocks) {
      block = philox(block);
      sampler.examine(block, search);
    }
    return search.found;
  }

  __device__ __forceinline__ std::array<Drawn, kGroupWords> sample(uint64_t counter,
                                                                   uint32_t group_low,
                                                                   uint32_t group_high) const {
    Words<Sampler::kPlanes> words[kGroupWords];
#pragma unroll
    for (int plane = 0; plane < Sampler::kPlanes; ++plane) {
      const Philox::Group group = philox(counter + plane, group_low, group_high);
#pragma unroll
      for (int i = 0; i < kGroupWords; ++i) words[i][plane] = group[i];
    }
    if constexpr (DrawsPairs<Sampler>) {
      const auto first = sampler.pair(words[0], words[1]);
      const auto second = sampler.pair(words[2], words[3]);
      return {first.x, first.y, second.x, second.y};
    } else {
      return {sampler(words[0]), sampler(words[1]), sampler(words[2]), sampler(words[3])};
    }
  }

  Sampler sampler;
  Philox philox;
  RandomState state;
};

/// A shard as rows of consecutive global positions.
class Rows {
 public:
  Rows(const Dims& shape, const Positions& positions)
      : Rows(in_rows(Walk<1>(shape, positions.strides)), positions.first) {}

  /// Whether each `count` elements, from the first on, are whole groups of one row.
  bool has_whole_groups(int64_t count) const {
    return start_bits_ % kGroupWords == 0 && length_bits_ % count == 0;
  }
  bool is_one_row() const { return length_bits_ == 0; }

  __device__ int64_t first_position() const { return first_position_; }
  /// The others' positions, counted from that one.
  __device__ const cuda::RunIndexer<1>& positions() const { return positions_; }

  /// Puts what is drawn for `count` elements from `first` on in `tile`. The whole block calls it.
  template <class Sampler>
  __device__ void draw_tile(const Drawer<Sampler>& drawer, int64_t first, int count, int share,
                            typename Sampler::Drawn* tile) const {
    if (length_bits_ != 0 || start_bits_ % kGroupWords != 0)
      return draw_ragged(drawer, first, count, share, tile);
    using Group = cuda::Packet<typename Sampler::Drawn, kGroupWords>;
    const uint64_t counter = drawer.counter();
    const uint64_t first_group = static_cast<uint64_t>(first_position_ + first) / kGroupWords;
#pragma unroll 2
    for (uint32_t i = threadIdx.x; i * kGroupWords < count; i += blockDim.x) {
      const auto drawn = drawer.draw(counter, first_group + i);
      Group group{};
#pragma unroll
      for (int k = 0; k < kGroupWords; ++k) group.set(k, drawn[k]);
      reinterpret_cast<Group*>(tile)[i] = group;
    }
  }

 private:
  Rows(Walk<1> walk, int64_t first_position)
      : first_position_(first_position),
        positions_(walk),
        length_bits_(walk.rank() == 1 ? 0 : walk.run_length()) {
    walk.pop_run();
    start_bits_ = first_position | walk.stride_bits(0);
  }

  /// A shard of one column has rows of one element.
  static Walk<1> in_rows(Walk<1> walk) {
    if (walk.run_stride(0) != 1) walk.append_unit_axis();
    return walk;
  }

  /// Each thread draws the groups that begin in its `share` of the elements.
  template <class Sampler>
  __device__ void draw_ragged(const Drawer<Sampler>& drawer, int64_t first, int count, int share,
                              typename Sampler::Drawn* tile) const {
    const int begin = static_cast<int>(threadIdx.x) * share;
    if (begin >= count) return;
    const int64_t length = positions_.run_length().value();
    auto [row, column] = positions_.run_length().divide(first + begin);
    const auto most_width = static_cast<int>(min(length, int64_t{count}));

    // The tile has `left` elements from `to` on. The first `width` are in this row, and the next
    // group starts at `at` in them.
    auto* to = tile + begin;
    int left = count - begin;
    auto width = static_cast<int>(min(length - column, int64_t{left}));
    int at = 0;
    uint64_t group = 0;
    const auto start_row = [&](int64_t skipped) {
      const uint64_t position = first_position_ + positions_.run_start(row)[0] + skipped;
      at = -static_cast<int>(position % kGroupWords);
      group = position / kGroupWords;
    };
    const auto step = [&] {
      at += kGroupWords;
      ++group;
    };
    start_row(column);
    if (at < 0 && column > 0 && begin > 0) step();

    // One loop, so that a warp stays together though its threads' rows end at different times.
    const uint64_t counter = drawer.counter();
    const int for_others = max(left - share, 0);
#pragma unroll 1
    for (int stop = min(width, share);; step()) {
      if (at >= stop) {
        to += width;
        left -= width;
        if (left <= for_others) return;
        width = min(most_width, left);
        stop = min(width, left - for_others);
        ++row;
        start_row(0);
      }
      const auto drawn = drawer.draw(counter, group);
#pragma unroll
      for (int k = 0; k < kGroupWords; ++k) {
        if (static_cast<uint32_t>(at + k) < static_cast<uint32_t>(width)) to[at + k] = drawn[k];
      }
    }
  }

  int64_t first_position_;
  cuda::RunIndexer<1> positions_;
  uint64_t length_bits_;     ///< A row's length, or 0 if there is only one.
  uint64_t start_bits_ = 0;  ///< The OR of the rows' first positions.
};

}  // namespace samebits::ops::random
