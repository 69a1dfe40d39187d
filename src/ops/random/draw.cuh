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
  /// Elements on each side of a tile that `draw_tile` may write too.
  static constexpr int kMargin = 2 * (kGroupWords - 1);

  /// Where the elements of a tile are. If `is_quick`, their groups all have the same high word.
  class Tile {
   public:
    __device__ Tile(const Rows& rows, int64_t first, int count)
        : near_(rows.positions_, first, count), start_(rows.first_position_ + near_.first()[0]) {
      const uint32_t span = near_(count - 1)[0];
      is_quick_ = near_.is_valid() && low() <= UINT32_MAX - span;
    }

    __device__ const cuda::RunIndexer<1>::Near& near() const { return near_; }
    __device__ bool is_quick() const { return is_quick_; }

    /// The first element's group, in halves too, and its place in that group.
    __device__ uint64_t group() const { return start_ / kGroupWords; }
    __device__ uint32_t low() const { return static_cast<uint32_t>(group()); }
    __device__ uint32_t high() const { return static_cast<uint32_t>(group() >> 32); }
    __device__ uint32_t skipped() const { return start_ % kGroupWords; }

   private:
    cuda::RunIndexer<1>::Near near_;
    uint64_t start_;
    bool is_quick_;
  };

  Rows(const Dims& shape, const Positions& positions)
      : Rows(in_rows(Walk<1>(shape, positions.strides)), positions.first) {}

  /// Whether each `count` elements, from the first on, are whole groups of one row.
  bool has_whole_groups(int64_t count) const {
    return start_bits_ % kGroupWords == 0 && length_bits_ % count == 0;
  }
  bool is_one_row() const { return length_bits_ == 0; }

  __device__ int64_t first_position() const { return first_position_; }

  /// Puts what is drawn for `count` elements from `first` on in `tile`. The whole block calls it.
  template <class Sampler>
  __device__ void draw_tile(const Drawer<Sampler>& drawer, int64_t first, int count,
                            typename Sampler::Drawn* tile) const {
    if (length_bits_ != 0 || start_bits_ % kGroupWords != 0)
      return draw_ragged(drawer, first, count, tile);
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
  /// A group, and the place in it of some element.
  struct InGroup {
    uint32_t low;
    uint32_t high;
    uint32_t skipped;
  };

  Rows(Walk<1> walk, int64_t first_position)
      : first_position_(first_position),
        positions_(walk),
        length_bits_(walk.rank() == 1 ? 0 : walk.run_length()) {
    const int width = positions_.near_length();
    const bool rows_fit = walk.pop_run() == width;
    start_bits_ = first_position | walk.stride_bits(0);
    const bool rows_start_alike = rows_fit && walk.stride_bits(0) % kGroupWords == 0;
    const int64_t most_skipped = rows_start_alike ? first_position % kGroupWords : kGroupWords - 1;
    padded_width_ = static_cast<int>(ceil_div(most_skipped + width, kGroupWords) * kGroupWords);
    padded_inverse_ = static_cast<uint32_t>(ceil_div(int64_t{1} << 32, padded_width_));
  }

  /// A shard of one column has rows of one element.
  static Walk<1> in_rows(Walk<1> walk) {
    if (walk.run_stride(0) != 1) walk.append_unit_axis();
    return walk;
  }

  template <class Sampler>
  __device__ void draw_ragged(const Drawer<Sampler>& drawer, int64_t first, int count,
                              typename Sampler::Drawn* to) const {
    const Tile tile(*this, first, count);
    if (tile.is_quick()) {
      return draw_padded(drawer, tile, count, to, [&](int distance, uint32_t row, int /*column*/) {
        const uint32_t position = tile.skipped() + tile.near()(distance, row)[0];
        return InGroup{tile.low() + position / kGroupWords, tile.high(), position % kGroupWords};
      });
    }
    const cuda::Division start = positions_.run_length().divide(first);
    draw_padded(drawer, tile, count, to, [&](int distance, uint32_t row, int column) {
      const uint64_t position = first_position_ + positions_.run_start(start.quotient + row)[0] +
                                (row == 0 ? start.remainder + distance : column);
      const uint64_t group = position / kGroupWords;
      return InGroup{static_cast<uint32_t>(group), static_cast<uint32_t>(group >> 32),
                     static_cast<uint32_t>(position % kGroupWords)};
    });
  }

  /// Rows are padded to as many groups as one can touch, and threads take the groups in turn.
  /// `locate(distance, row, column)` finds an element, counted from the tile's first and its row.
  template <class Sampler, class Locate>
  __device__ void draw_padded(const Drawer<Sampler>& drawer, const Tile& tile, int count,
                              typename Sampler::Drawn* to, Locate locate) const {
    const int width = positions_.near_length();
    const int padding = padded_width_ - width;
    const int lead = tile.near().lead();
    const auto last_row = static_cast<int>(tile.near().runs_ended(count - 1));
    const int end =
        min(lead + count + last_row * padding + kGroupWords - 1, (last_row + 1) * padded_width_);
    const uint64_t counter = drawer.counter();
#pragma unroll 1
    for (auto at = static_cast<int>((lead & -kGroupWords) + threadIdx.x * kGroupWords); at < end;
         at += static_cast<int>(blockDim.x) * kGroupWords) {
      const auto row = static_cast<int>(__umulhi(at, padded_inverse_));
      const int distance = at - lead - row * padding;
      const int column = at - row * padded_width_;
      const auto [low, high, skipped] = locate(distance, row, column);
      const auto drawn = drawer.draw(counter, low, high);
      auto* group = to + (distance - static_cast<int>(skipped));
#pragma unroll
      for (int k = 0; k < kGroupWords; ++k) {
        if (column - skipped + k < static_cast<uint32_t>(width)) group[k] = drawn[k];
      }
    }
  }

  int64_t first_position_;
  cuda::RunIndexer<1> positions_;
  uint64_t length_bits_;     ///< A row's length, or 0 if there is only one.
  uint64_t start_bits_ = 0;  ///< The OR of the rows' first positions.
  int padded_width_ = 0;
  uint32_t padded_inverse_ = 0;
};

}  // namespace samebits::ops::random
