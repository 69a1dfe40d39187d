#include <algorithm>
#include <array>

#include "cpu/threads.h"
#include "cpu/tiles.h"
#include "dist/sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dist/sum_cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::dist::HWY_NAMESPACE {
namespace {

template <class T>
HWY_NOINLINE void add_range(const Terms terms, const MutableView& out, int64_t begin, int64_t end) {
  // Short enough that all the terms' streams keep moving.
  constexpr int64_t kStep = 256;
  cpu::Tiles<T> tiles(out);
  alignas(64) std::array<typename Adder<T>::Sum, kStep> sums;
  for (int64_t first = begin; first < end; first += kStep) {
    const int64_t count = std::min(kStep, end - first);
    sums.fill(Adder<T>::zero());
    for (int64_t term = 0; term < terms.count; ++term) {
      const T* values = terms.get<T>(term) + first;
      for (int64_t i = 0; i < count; ++i) sums[i] += Adder<T>::widened(load<T>(values + i));
    }
    T* results = tiles.prepare(first);
    for (int64_t i = 0; i < count; ++i) results[i] = Adder<T>::rounded(sums[i]);
    tiles.commit(first, count);
  }
}

void add_up(const Terms& terms, const MutableView& out) {
  visit_summable(out.dtype, [&]<class T>(Tag<T>) {
    cpu::parallel_for(out.size(), (terms.count + 1) * sizeof(T),
                      [&](int64_t begin, int64_t end) { add_range<T>(terms, out, begin, end); });
  });
}

}  // namespace
}  // namespace samebits::dist::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::dist {

HWY_EXPORT(add_up);

void add_up(const Cpu& /*backend*/, const Terms& terms, const MutableView& out) {
  HWY_DYNAMIC_DISPATCH(add_up)(terms, out);
}

}  // namespace samebits::dist
#endif
