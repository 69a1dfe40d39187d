// Scores a row a tile at a time, in loops that the compiler vectorises for each target. A tile in
// which no token passes the filters draws no noise.

#include <algorithm>
#include <array>

#include "core/scratch.h"
#include "cpu/threads.h"
#include "ops/sample/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sample/draw_cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "cpu/philox-inl.h"
#include "cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::sample::HWY_NAMESPACE {
namespace {

using argmax::Candidate;
using cpu::HWY_NAMESPACE::kGroupWords;

constexpr int32_t kTile = 256;
static_assert(kTile % (cpu::HWY_NAMESPACE::kBatch * kGroupWords) == 0);

/// The best score among tiles [begin, end).
template <class T>
HWY_NOINLINE Candidate<> score_tiles(const Row<T>& row, Cut cut, int64_t length, int64_t begin,
                                     int64_t end) {
  const Weigher weigher(row.settings, row.best, cut);
  const Philox philox(row.settings.seed);
  cpu::HWY_NAMESPACE::WideRun<T, kTile> run;
  alignas(64) std::array<float, kTile> weights;
  alignas(64) std::array<uint64_t, kTile / kGroupWords> groups;
  alignas(64) std::array<uint32_t, kTile> words;
  alignas(64) std::array<int32_t, kTile> keys;

  Candidate<> best;
  for (int64_t first = begin * kTile; first < std::min(end * kTile, length); first += kTile) {
    const auto count = static_cast<int32_t>(std::min<int64_t>(kTile, length - first));
    const auto logits = run.read(row.logits + first * row.step, row.step, count);
    int32_t any = 0;
#pragma omp simd reduction(| : any)
    for (int32_t i = 0; i < count; ++i) {
      const bool competes = weigher.competes(logits[i], static_cast<int32_t>(first) + i);
      const float z = weigher(logits[i]);
      weights[i] = competes ? z : -INFINITY;
      any |= static_cast<int32_t>(competes);
    }
    if (any == 0) continue;

    for (size_t i = 0; i < groups.size(); ++i)
      groups[i] = kFirstGroup + (row.first_column + first) / kGroupWords + i;
    cpu::HWY_NAMESPACE::draw_words(philox, row.settings.step, groups.data(),
                                   ceil_div(count, kGroupWords), words.data());
    int32_t highest = INT32_MIN;
#pragma omp simd reduction(max : highest)
    for (int32_t i = 0; i < count; ++i) {
      keys[i] = argmax::key_of<argmax::Nan::Wins>(score(weights[i], words[i]));
      highest = keys[i] > highest ? keys[i] : highest;
    }
    if (highest > best.key)
      best = {highest, first + (std::ranges::find(keys, highest) - keys.begin())};
  }
  return best;
}

template <class T>
void draw_rows(const Cpu& backend, const Batch& batch, const MutableView& out) {
  const int64_t tiles = ceil_div(batch.length, kTile);
  const int64_t row_cost = 32 * batch.length + 4096;
  const int64_t threads = cpu::threads_for(batch.rows * row_cost);
  const int64_t parts = batch.rows >= 16 * threads ? 1 : std::min(threads, tiles);
  const ScratchArrays<1> memory(backend, {2 * batch.rows * parts});
  auto* winners = memory.get<Candidate<>>(0);
  cpu::parallel_for(batch.rows * parts, row_cost / parts, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Row<T> row = batch.row<T>(task / parts);
      winners[task] = row.is_drawn ? score_tiles(row, batch.cut(task / parts), batch.length,
                                                 even_cut(tiles, parts, task % parts),
                                                 even_cut(tiles, parts, task % parts + 1))
                                   : Candidate<>{0, row.fixed};
    }
  });
  const Walk<1> offsets(out.shape, out.strides);
  for (int64_t number = 0; number < batch.rows; ++number) {
    Candidate<> best;
    for (int64_t part = 0; part < parts; ++part) best.merge(winners[number * parts + part]);
    store(address(out, offsets.offsets(batch.first_result + number)[0]), best.index);
  }
}

void draw(const Cpu& backend, DType dtype, const Batch& batch, const MutableView& out) {
  visit_float(dtype, [&]<class T>(Tag<T>) { draw_rows<T>(backend, batch, out); });
}

}  // namespace
}  // namespace samebits::ops::sample::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::sample {

HWY_EXPORT(draw);

void draw(const Cpu& backend, DType dtype, const Batch& batch, const MutableView& out) {
  HWY_DYNAMIC_DISPATCH(draw)(backend, dtype, batch, out);
}

}  // namespace samebits::ops::sample
#endif
