// A table holds the weights of one block, whose sum one multiplication then moves to its global
// place. Long rows share a table of consecutive powers. Shorter rows get one that follows their
// pattern, so that a block holds many of them.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <list>
#include <memory>
#include <numeric>

#include "cpu/rows.h"
#include "cpu/threads.h"
#include "ops/fingerprint/kernels.h"
#include "ops/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/fingerprint/cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "ops/fingerprint/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::fingerprint::HWY_NAMESPACE {
namespace {

/// Narrow rows are copied together first, this much at a time.
constexpr int64_t kPackedBytes = std::min<int64_t>(kBlockBytes, 16 << 10);

/// Bytes that are consecutive from `position` on.
Residues sum_run(const std::byte* bytes, int64_t position, int64_t size, const Bounds& bounds) {
  static const Weights kConsecutive = [] {
    Weights weights;
    for (int64_t i = 0; i < kVectorWords; ++i) weights.set_place(i, kPowers(i));
    for (int64_t i = 0; i < kBlockVectors; ++i) weights.set_vector(i, kPowers(i * kVectorWords));
    return weights;
  }();
  Residues sum;
  for (int64_t done = 0; done < size;) {
    const int64_t skipped = (position + done) % kWordBytes;
    const Block block{bytes + done, skipped, std::min(kBlockBytes - skipped, size - done)};
    sum = sum + dot(kConsecutive, block, bounds) * kPowers((position + done) / kWordBytes);
    done += block.width;
  }
  return sum;
}

/// Rows longer than this gain nothing from a table of their own, and threads may cut them.
constexpr int64_t kLongRowBytes = kBlockBytes / 4;

/// Rows that all start at the same place in a word. Each has a slot of whole vectors or, if it is
/// narrow, shares a vector with its neighbours.
class Pattern {
 public:
  /// Whether a block would hold several rows.
  static bool pays(int64_t width, int64_t all_rows) {
    return 2 * width <= best_table_bytes(all_rows * width);
  }

  /// For about `all_rows` rows, in runs that go along `rows`.
  Pattern(int64_t width, int64_t skipped, const Axis& rows, int64_t all_rows)
      : width_(width), skipped_(skipped), step_(rows.step), slot_(slot_for(skipped + width)) {
    const bool is_packed = slot_ < kVectorBytes && (width_ != slot_ || step_ != slot_);
    const int64_t table_bytes =
        std::min(is_packed ? kPackedBytes : kBlockBytes, best_table_bytes(all_rows * slot_));
    rows_per_block_ = std::max<int64_t>(table_bytes / slot_, 1);
    if (is_packed) packed_.resize(std::min(rows_per_block_, rows.count) * slot_);

    const uint64_t row_words = rows.global_step / kWordBytes;
    const int64_t slot_words = slot_ / kWordBytes;
    const auto weight_of = [&](int64_t word) {
      return kPowers(word / slot_words * row_words + word % slot_words);
    };
    block_step_ = weight_of(rows_per_block_ * slot_words);
    for (int64_t i = 0; i < kVectorWords; ++i) weights_.set_place(i, weight_of(i));

    const int64_t group_vectors = ceil_div(slot_, kVectorBytes);
    const int64_t groups =
        ceil_div(std::min(rows_per_block_, rows.count) * slot_, group_vectors * kVectorBytes);
    const Residues group_step = weight_of(group_vectors * kVectorWords);
    const Residues vector_step = kPowers(kVectorWords);
    Residues group_weight = Residues::of(1);
    for (int64_t group = 0; group < groups; ++group, group_weight = group_weight * group_step) {
      Residues weight = group_weight;
      for (int64_t i = 0; i < group_vectors; ++i, weight = weight * vector_step) {
        weights_.set_vector(group * group_vectors + i, weight);
      }
    }
  }

  Residues sum(const std::byte* first, int64_t position, int64_t count, const Bounds& bounds) {
    Residues weight = kPowers(position / kWordBytes);
    Residues sum;
    for (int64_t row = 0; row < count; row += rows_per_block_, weight = weight * block_step_) {
      sum = sum +
            weight * sum_block(first + row * step_, std::min(rows_per_block_, count - row), bounds);
    }
    return sum;
  }

 private:
  /// A larger table takes longer to fill, and a smaller one leaves more blocks to finish.
  static int64_t best_table_bytes(int64_t all_bytes) {
    return (static_cast<int64_t>(std::sqrt(8 * all_bytes / kVectorBytes)) + 1) * kVectorBytes;
  }

  static int64_t slot_for(int64_t bytes) {
    if (bytes > kVectorBytes) return ceil_div(bytes, kVectorBytes) * kVectorBytes;
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kWordBytes)));
  }

  Residues sum_block(const std::byte* first, int64_t rows, const Bounds& bounds) {
    if (slot_ >= kVectorBytes) return dot(weights_, {first, skipped_, width_, rows, step_}, bounds);
    if (packed_.empty()) return dot(weights_, {first, 0, rows * slot_}, bounds);
    cpu::copy_rows({packed_.data() + skipped_, slot_, rows, width_, cpu::Stores::Cached}, first,
                   step_);
    return dot(weights_, {packed_.data(), 0, rows * slot_},
               {packed_.data(), packed_.data() + packed_.size()});
  }

  int64_t width_;
  int64_t skipped_;
  int64_t step_;
  int64_t slot_;
  int64_t rows_per_block_;
  Residues block_step_;
  Weights weights_;
  std::vector<std::byte> packed_;  ///< For narrow rows that don't fill their slots in memory.
};

/// Planes that lie between each other's rows go together, so that memory is read once.
int64_t planes_at_once(const Grid& grid) {
  return std::abs(grid.planes.step) < std::abs(grid.rows.step) ? grid.planes.count : 1;
}

/// Sums a grid a band at a time: some consecutive rows of one plane.
class GridSummer {
 public:
  /// For `all_rows` rows in all.
  GridSummer(const Grid& grid, int64_t all_rows) : grid_(grid), all_rows_(all_rows) {}

  /// The most rows in a band. One that is read in several passes has to stay in L2.
  int64_t most_rows() const {
    if (const int64_t planes = planes_at_once(grid_); planes > 1) {
      const int64_t touched = planes * std::max(grid_.width, cpu::kCacheLine);
      return ceil_div(4 * kBlockBytes, std::min(std::abs(grid_.rows.step), touched));
    }
    return period_ == 1 ? grid_.rows.count : period_ * ceil_div(kBlockBytes, grid_.width);
  }

  Residues sum(int64_t plane, int64_t first, int64_t count) {
    const Axis& rows = grid_.rows;
    auto [row, position] = grid_.row(plane, first);
    if (rows.global_step == grid_.width && grid_.width < cpu::kCacheLine)
      return sum_spaced(row, position, count);

    Residues sum;
    for (int64_t i = 0, runs = has_pattern_ ? std::min(period_, count) : count; i < runs; ++i) {
      sum = sum + (has_pattern_ ? pattern_at(position).sum(row, position,
                                                           ceil_div(count - i, period_), bounds_)
                                : sum_run(row, position, grid_.width, bounds_));
      row += rows.step;
      position += rows.global_step;
    }
    return sum;
  }

 private:
  /// Narrow rows that are apart only in memory, as a strided view's elements are.
  Residues sum_spaced(const std::byte* first, int64_t position, int64_t count) const {
    alignas(64) std::array<std::byte, kPackedBytes> packed;
    const int64_t width = grid_.width;
    const int64_t step = grid_.rows.step;
    Residues sum;
    for (int64_t row = 0; row < count; row += kPackedBytes / width) {
      const int64_t rows = std::min(kPackedBytes / width, count - row);
      cpu::copy_rows({packed.data(), width, rows, width, cpu::Stores::Cached}, first + row * step,
                     step);
      sum = sum + sum_run(packed.data(), position + row * width, rows * width,
                          {packed.data(), packed.data() + packed.size()});
    }
    return sum;
  }

  Pattern& pattern_at(int64_t position) {
    auto& pattern = patterns_.at(position % kWordBytes);
    if (!pattern) {
      const Axis alike{ceil_div(grid_.rows.count, period_), grid_.rows.step * period_,
                       grid_.rows.global_step * period_};
      pattern =
          std::make_unique<Pattern>(grid_.width, position % kWordBytes, alike, all_rows_ / period_);
    }
    return *pattern;
  }

  const Grid& grid_;
  const Bounds bounds_ = grid_.bounds();
  const int64_t all_rows_;
  /// Rows this far apart start at the same place in a word. Each place is a pass of its own.
  const int64_t period_ = kWordBytes / std::gcd(grid_.rows.global_step, kWordBytes);
  const bool has_pattern_ = Pattern::pays(grid_.width, all_rows_ / period_) &&
                            std::min(all_rows_, grid_.rows.count) > 2 * period_;
  std::array<std::unique_ptr<Pattern>, kWordBytes> patterns_;
};

/// Bytes [low, high) of a grid.
Residues sum_long_rows(const Grid& grid, int64_t low, int64_t high) {
  // A cut between cache lines keeps an aligned row's loads aligned.
  const auto cut_at = [&](int64_t byte) { return byte - byte % grid.width % cpu::kCacheLine; };
  const Bounds bounds = grid.bounds();
  Residues sum;
  for (int64_t byte = cut_at(low), end = cut_at(high); byte < end;) {
    const int64_t column = byte % grid.width;
    const int64_t number = byte / grid.width;
    const auto [row, position] = grid.row(number / grid.rows.count, number % grid.rows.count);
    const int64_t size = std::min(grid.width - column, end - byte);
    sum = sum + sum_run(row + column, position + column, size, bounds);
    byte += size;
  }
  return sum;
}

/// A thread's share of a grid. Shares whose ranges of bytes cover the grid cover it too.
Residues sum_rows(const Grid& grid, int64_t low, int64_t high) {
  if (grid.width > kLongRowBytes) return sum_long_rows(grid, low, high);
  const int64_t planes = planes_at_once(grid);
  int64_t begin = ceil_div(low, grid.width * planes);
  const int64_t end = ceil_div(high, grid.width * planes);
  GridSummer summer(grid, (end - begin) * planes);
  Residues sum;
  for (const int64_t most = summer.most_rows(); begin < end;) {
    const int64_t first = begin % grid.rows.count;
    const int64_t count = std::min({grid.rows.count - first, end - begin, most});
    const int64_t plane = begin / grid.rows.count;  // 0 if they go together.
    for (int64_t i = 0; i < planes; ++i) sum = sum + summer.sum(plane + i, first, count);
    begin += count;
  }
  return sum;
}

}  // namespace
}  // namespace samebits::ops::fingerprint::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::fingerprint {
namespace {

HWY_EXPORT(sum_rows);

/// Threads finish together, so a mutex would put one to sleep.
void add_to_shared(Residues& total, const Residues& term) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const std::atomic_ref<uint64_t> shared(total.lanes[lane]);
    uint64_t before = shared.load();
    while (!shared.compare_exchange_weak(before, reduce(before + term.lanes[lane]))) {
    }
  }
}

void add_grids(std::span<const Grid> grids, std::span<Residues> sums) {
  std::vector<int64_t> starts{0};
  for (const Grid& grid : grids) starts.push_back(starts.back() + grid.bytes());

  constexpr int64_t kCostPerByte = 2;
  cpu::parallel_for(starts.back(), kCostPerByte, [&](int64_t begin, int64_t end) {
    for (size_t i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1; starts[i] < end;
         ++i) {
      const Residues sum =
          HWY_DYNAMIC_DISPATCH(sum_rows)(grids[i], std::max(begin, starts[i]) - starts[i],
                                         std::min(end, starts[i + 1]) - starts[i]);
      add_to_shared(sums[grids[i].array], sum);
    }
  });
}

}  // namespace

std::vector<Residues> sum(const Cpu& backend, std::span<const Placed> arrays) {
  // Each short column of a transposed array would be a block to finish. While the copies stay in
  // the cache, they cost less.
  int64_t room = 256 << 10;
  std::list<Packed> copies;
  std::vector<Placed> placed(arrays.begin(), arrays.end());
  for (Placed& array : placed) {
    const View& view = *array.view;
    if (view.rank() < 2 || view.strides.back() == 1 || view.bytes() > room) continue;
    room -= view.bytes();
    array.view = &copies.emplace_back(backend, view, true).view();
  }
  std::vector<Residues> sums(arrays.size());
  for_each_batch(placed, kNoFolds, [&](std::span<const Grid> grids) { add_grids(grids, sums); });
  return sums;
}

}  // namespace samebits::ops::fingerprint
#endif
