#include <algorithm>
#include <array>
#include <utility>

#include "core/scratch.h"
#include "cpu/rows.h"
#include "cpu/threads.h"
#include "cpu/tiles.h"
#include "ops/argmax/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/argmax/cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "ops/argmax/across-inl.h"
#include "ops/argmax/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::argmax::HWY_NAMESPACE {
namespace {

/// What finishing a row costs, beyond reading it.
constexpr int64_t kRowCost = 256;

struct Axis {
  int64_t count = 1;
  int64_t step = 0;
};

/// Copies a rectangle of elements to `tile`, with the `inner` ones together, and returns that.
template <class T>
const T* pack(const T* first, Axis outer, Axis inner, T* tile) {
  if (outer.step == inner.count * inner.step) inner.count *= std::exchange(outer.count, 1);
  for (int64_t i = 0; i < outer.count; ++i)
    cpu::pack_run(first + i * outer.step, inner.step, inner.count, tile + i * inner.count);
  return tile;
}

/// The best of elements [begin, end) of a row of any length and step.
template <class T, Nan kNan>
HWY_NOINLINE Candidate<> scan_part(const T* row, int64_t step, int64_t begin, int64_t end,
                                   cpu::Prefetcher prefetch) {
  std::array<T, cpu::kTile> tile;
  const int64_t stride = step == 1 ? kMaxScanLength : cpu::kTile;
  Candidate<> best;
  for (int64_t first = begin; first < end; first += stride) {
    const int64_t count = std::min(stride, end - first);
    if (step != 1) cpu::pack_run(row + first * step, step, count, tile.data());
    Candidate<> found = scan<T, kNan>(step == 1 ? row + first : tile.data(), count, prefetch);
    found.index += first;
    best.merge(found);
  }
  return best;
}

/// Whether neighbours in memory are in neighbouring rows.
bool is_transposed(const Search& search) {
  return search.step != 1 && search.rows.run_length() > 1 &&
         std::abs(search.rows.run_stride(Search::kIn)) < std::abs(search.step);
}

/// Rows this short fill no vector, so each takes a lane of one.
template <class T>
constexpr int64_t kShortLength = 16 / sizeof(Key<T>) - 1;

/// The best of elements [begin, end) of each of up to kAcross transposed or short rows.
template <class T, Nan kNan>
HWY_NOINLINE void scan_transposed(const T* first, int64_t rows, int64_t row_step, int64_t step,
                                  int64_t begin, int64_t end, Candidate<>* best) {
  std::fill_n(best, rows, Candidate<>{});
  if (row_step == 1 && rows >= kFullLanes<T>)
    return scan_across<T, kNan>(first, rows, step, begin, end, best);
  if (begin == 0 && end <= kShortLength<T> && rows >= kFullLanes<T>) {
    std::array<T, kAcross * kShortLength<T>> tile;
    pack(first, {end, step}, {rows, row_step}, tile.data());
    return scan_across<T, kNan>(tile.data(), rows, rows, 0, end, best);
  }
  // Rows take turns over a stretch that stays in the cache.
  const int64_t stretch = std::max<int64_t>(16 * cpu::kTile / rows, 64);
  for (int64_t start = begin; start < end; start += stretch) {
    for (int64_t i = 0; i < rows; ++i) {
      best[i].merge(scan_part<T, kNan>(first + i * row_step, step, start,
                                       std::min(start + stretch, end), cpu::Prefetcher::none()));
    }
  }
}

/// A rectangle of the search: some rows, and the same elements of each.
struct Block {
  int64_t first_row;
  int64_t end_row;
  int64_t begin;
  int64_t end;
};

/// Where a block's winners go: to the result, or among those of their rows' other parts.
struct Report {
  HWY_INLINE void operator()(int64_t row, int64_t offset, const Candidate<>& best) const {
    if (winners == nullptr) return results.write(offset, best);
    winners[row] = best;
  }

  Results results;
  Candidate<>* winners = nullptr;
};

/// Searches a run of rows side by side, and calls `found(i, best)` for each.
template <class T, Nan kNan, class Found>
HWY_INLINE void search_across(const T* first, Axis rows, int64_t step, const Block& block,
                              Found found) {
  alignas(Candidate<>) std::array<std::byte, kAcross * sizeof(Candidate<>)> memory;
  auto* best = reinterpret_cast<Candidate<>*>(memory.data());
  const int64_t strips = ceil_div(rows.count, kAcross);
  for (int64_t strip = 0; strip < strips; ++strip) {
    const int64_t low = even_cut(rows.count, strips, strip);
    const int64_t high = even_cut(rows.count, strips, strip + 1);
    scan_transposed<T, kNan>(first + low * rows.step, high - low, rows.step, step, block.begin,
                             block.end, best);
    for (int64_t i = low; i < high; ++i) found(i, best[i - low]);
  }
}

/// The same, one row after another.
template <class T, Nan kNan, class Found>
HWY_INLINE void search_along(const T* first, Axis rows, int64_t step, const Block& block,
                             Found found) {
  const int64_t length = block.end - block.begin;
  const auto prefetch =
      cpu::Prefetcher::for_stream((block.end_row - block.first_row) * length * sizeof(T));
  if (block.begin != 0 || length > (step == 1 ? kMaxScanLength : cpu::kTile)) {
    for (int64_t i = 0; i < rows.count; ++i)
      found(i, scan_part<T, kNan>(first + i * rows.step, step, block.begin, block.end, prefetch));
    return;
  }
  // Spaced rows are packed several at a time: a load of what was just stored would stall.
  std::array<T, cpu::kTile> tile;
  const int64_t batch = step == 1 ? rows.count : cpu::kTile / length;
  const int64_t row_step = step == 1 ? rows.step : length;
  for (int64_t low = 0; low < rows.count; low += batch) {
    const int64_t count = std::min(batch, rows.count - low);
    const T* values = first + low * rows.step;
    if (step != 1) values = pack(values, {count, rows.step}, {length, step}, tile.data());
    for (int64_t i = 0; i < count; ++i)
      found(low + i, scan<T, kNan>(values + i * row_step, length, prefetch));
  }
}

template <class T, Nan kNan>
HWY_NOINLINE void search_block(const Search& search, const Block block, const Report report) {
  int64_t row = block.first_row;
  search.rows.for_each_run(row, block.end_row, [&](Walk<2>::Offsets at, int64_t count) HWY_ATTR {
    const T* first = static_cast<const T*>(search.data) + at[Search::kIn];
    const Axis rows{count, search.rows.run_stride(Search::kIn)};
    const int64_t out_step = search.rows.run_stride(Search::kOut);
    const auto found = [=](int64_t i, const Candidate<>& best)
                           HWY_ATTR { report(row + i, at[Search::kOut] + i * out_step, best); };
    if (is_transposed(search) || (search.length <= kShortLength<T> && count >= kFullLanes<T>)) {
      search_across<T, kNan>(first, rows, search.step, block, found);
    } else {
      search_along<T, kNan>(first, rows, search.step, block, found);
    }
    row += count;
  });
}

/// For too few rows to share out evenly: each thread takes a part of every row.
template <class T, Nan kNan>
void search_parts(const Cpu& backend, const Search& search, int64_t parts, int64_t row_cost) {
  const int64_t rows = search.rows.size();
  const Scratch scratch(backend, rows * parts * int64_t{sizeof(Candidate<>)});
  auto* winners = scratch.get<Candidate<>>();
  cpu::parallel_for(parts, ceil_div(rows * row_cost, parts), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const Block block{0, rows, even_cut(search.length, parts, part),
                        even_cut(search.length, parts, part + 1)};
      search_block<T, kNan>(search, block, Report{search.results, winners + part * rows});
    }
  });
  for (int64_t row = 0; row < rows; ++row) {
    Candidate<> best;
    for (int64_t part = 0; part < parts; ++part) best.merge(winners[part * rows + row]);
    search.results.write(search.rows.offsets(row)[Search::kOut], best);
  }
}

void run(const Cpu& backend, const Search& search) {
  const int64_t rows = search.rows.size();
  const int64_t row_cost = search.length * search.dtype.size() + kRowCost;
  const int64_t threads = cpu::threads_for(rows * row_cost);
  // Threads that share out a few transposed rows would all read the same lines.
  const bool has_shares =
      is_transposed(search) ? rows >= 256 * threads : rows % threads == 0 || rows >= 16 * threads;
  visit_rule(search, [&]<class T, Nan kNan>(Tag<T>, NanTag<kNan>) {
    if (threads > 1 && !has_shares && search.length >= threads)
      return search_parts<T, kNan>(backend, search, threads, row_cost);
    cpu::parallel_for(rows, row_cost, [&](int64_t begin, int64_t end) {
      search_block<T, kNan>(search, {begin, end, 0, search.length}, Report{search.results});
    });
  });
}

}  // namespace
}  // namespace samebits::ops::argmax::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::argmax {

HWY_EXPORT(run);

void run(const Cpu& backend, const Search& search) { HWY_DYNAMIC_DISPATCH(run)(backend, search); }

}  // namespace samebits::ops::argmax
#endif
