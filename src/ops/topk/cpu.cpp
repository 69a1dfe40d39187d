#include <algorithm>

#include "core/scratch.h"
#include "cpu/threads.h"
#include "ops/argmax/kernels.h"
#include "ops/topk/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/topk/cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "ops/topk/leaders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::topk::HWY_NAMESPACE {
namespace {

/// What each of the k costs, beyond reading the row.
constexpr int64_t kLeaderCost = 1024;

template <class T, class Rank>
HWY_INLINE void write_row(const Selection& job, const Walk<3>::Offsets at, std::span<Rank> ranks) {
  const int64_t k = job.k;
  order_places(ranks, 0, k);
  Arrays arrays = job.arrays;
  arrays.element_size = sizeof(T);  // A constant, so that the loop doesn't ask.
  for (int64_t place = 0; place < k; ++place)
    arrays.write(at, place, kRanking<Rank>.index(ranks[place]));
}

template <class T, class Rank>
void select_rows(const Selection& job, Leaders<T, Rank>& leaders, int64_t begin, int64_t end) {
  job.rows.for_each(begin, end, [&](const Walk<3>::Offsets& at) HWY_ATTR {
    const T* row = static_cast<const T*>(job.arrays.in) + at[kIn];
    write_row<T>(job, at, leaders.find(row, job.arrays.steps[kIn], 0, job.length));
  });
}

template <class T, class Rank>
void select(const Cpu& backend, const Selection& job) {
  const int64_t rows = job.rows.size();
  const int64_t row_cost = job.length * sizeof(T) + job.k * kLeaderCost;
  const int64_t threads = cpu::threads_for(rows * row_cost);
  // Each part finds k of its own, which pays only if that is little beside reading it.
  const int64_t parts =
      rows >= threads ? 1 : std::clamp<int64_t>(job.length / (512 * job.k), 1, threads);
  const int64_t tasks = rows * parts;
  const int64_t workers = std::min(threads, tasks);
  const int64_t room = Leaders<T, Rank>::room_for(job.k, job.length);
  constexpr int64_t kWords = sizeof(Rank) / 8;
  const ScratchArrays<2> memory(
      backend, {kWords * workers * room, parts > 1 ? kWords * (tasks * job.k + kSlack) : 0});
  auto* finalists = memory.get<Rank>(1);

  cpu::parallel_for(workers, ceil_div(rows * row_cost, workers), [&](int64_t begin, int64_t end) {
    Leaders<T, Rank> leaders(job.k, memory.get<Rank>(0) + begin * room);
    const int64_t first = even_cut(tasks, workers, begin);
    const int64_t last = even_cut(tasks, workers, end);
    if (parts == 1) return select_rows(job, leaders, first, last);
    for (int64_t task = first; task < last; ++task) {
      const int64_t row = task / parts;
      const auto found = leaders.find(
          static_cast<const T*>(job.arrays.in) + job.rows.offsets(row)[kIn], job.arrays.steps[kIn],
          even_cut(job.length, parts, task % parts), even_cut(job.length, parts, task % parts + 1));
      order_places(found, job.k - 1, job.k);
      std::ranges::copy(found.first(job.k), finalists + task * job.k);
    }
  });
  for (int64_t row = 0; parts > 1 && row < rows; ++row)
    write_row<T, Rank>(job, job.rows.offsets(row),
                       {finalists + row * parts * job.k, static_cast<size_t>(parts * job.k)});
}

void run(const Cpu& backend, const Selection& job) {
  argmax::visit_ordered(job.dtype, [&]<class T>(Tag<T>) {
    visit_rank<T>(job.length, [&]<class Rank>(Tag<Rank>) { select<T, Rank>(backend, job); });
  });
}

}  // namespace
}  // namespace samebits::ops::topk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::topk {
namespace {

HWY_EXPORT(run);

/// For a k of 1. `argmax` keeps no list of leaders, and takes many short rows at once.
void select_best(const Cpu& backend, const Selection& job) {
  const Arrays& arrays = job.arrays;
  const Walk<3>& rows = job.rows;
  argmax::run(backend, {arrays.in,
                        job.dtype,
                        Walk<2>(rows.shape, rows.strides[kIn], rows.strides[kIndices]),
                        job.length,
                        arrays.steps[kIn],
                        {.data = arrays.indices, .is_wide = true, .has_floor = false, .floor = 0}});
  cpu::parallel_for(rows.size(), 2 * cpu::kCacheLine, [&](int64_t begin, int64_t end) {
    rows.for_each(begin, end, [&](const Walk<3>::Offsets& at) {
      arrays.write(at, 0, load_element(arrays.indices + at[kIndices]));
    });
  });
}

}  // namespace

void run(const Cpu& backend, const Selection& selection) {
  if (selection.k == 1) return select_best(backend, selection);
  HWY_DYNAMIC_DISPATCH(run)(backend, selection);
}

}  // namespace samebits::ops::topk
#endif
