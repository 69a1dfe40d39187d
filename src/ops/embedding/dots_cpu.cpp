#include <algorithm>
#include <array>

#include "cpu/prefetch.h"
#include "cpu/threads.h"
#include "ops/embedding/dots.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/embedding/dots_cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::embedding::HWY_NAMESPACE {
namespace {

constexpr int64_t kStrip = 1024;
constexpr int64_t kLeadRows = 8;

template <class T>
HWY_INLINE Wide<T> dot(const Dots& job, int64_t row, int64_t bag) {
  cpu::HWY_NAMESPACE::WideRun<T, kStrip> weights;
  cpu::HWY_NAMESPACE::WideRun<T, kStrip> grads;
  std::array<Wide<T>, kDotLanes> sums{};
  for (int64_t column = 0; column < job.weight.columns; column += kStrip) {
    const int64_t count = std::min(kStrip, job.weight.columns - column);
    const auto a = weights.read(job.weight.at<T>(row, column), job.weight.column_step, count);
    const auto b = grads.read(job.grad.at<T>(bag, column), job.grad.column_step, count);
    int64_t j = 0;
    for (; j + kDotLanes <= count; j += kDotLanes) {
#pragma omp simd
      for (int lane = 0; lane < kDotLanes; ++lane) sums[lane] += a[j + lane] * b[j + lane];
    }
    for (int lane = 0; j + lane < count; ++lane) sums[lane] += a[j + lane] * b[j + lane];
  }
  SAMEBITS_UNROLL
  for (int half = kDotLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  return sums[0];
}

template <class T>
HWY_NOINLINE void dot_range(const Dots job, int64_t begin, int64_t end) {
  const cpu::Prefetcher prefetch;
  const int64_t lead_bytes = std::min(job.weight.columns, kStrip) * sizeof(T);
  for (int64_t k = begin; k < end; ++k) {
    if (const int64_t ahead = job.rows[std::min(k + kLeadRows, end - 1)]; ahead < job.weight.rows)
      prefetch(job.weight.at<T>(ahead, 0), lead_bytes);
    const bool is_skipped = job.rows[k] >= job.weight.rows;
    store(static_cast<T*>(job.out) + k,
          narrow<T>(is_skipped ? 0 : dot<T>(job, job.rows[k], job.bag_of[k])));
  }
}

void run(DType dtype, const Dots& job) {
  const int64_t row_cost = 2 * std::max<int64_t>(job.weight.columns * dtype.size(), 128);
  visit_float(dtype, [&]<class T>(Tag<T>) {
    cpu::parallel_for(job.count, row_cost,
                      [&](int64_t begin, int64_t end) { dot_range<T>(job, begin, end); });
  });
}

}  // namespace
}  // namespace samebits::ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::embedding {

HWY_EXPORT(run);

void run(const Cpu& /*backend*/, DType dtype, const Dots& job) {
  HWY_DYNAMIC_DISPATCH(run)(dtype, job);
}

}  // namespace samebits::ops::embedding
#endif
