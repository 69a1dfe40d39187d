// One rank's planning among 4096. The aim is under 10 ms.

#include "dist/planner.h"

#include <benchmark/benchmark.h>

namespace samebits::dist {
namespace {

void planning(benchmark::State& state, const Placement& from, const Placement& to) {
  const Partition src({16'384, 16'384}, {from}, {4096});
  const Partition dst(src.shape(), {to}, src.mesh());
  while (state.KeepRunning()) benchmark::DoNotOptimize(plan(src, dst, 1234));
}

BENCHMARK_CAPTURE(planning, columns_to_all, Split{1}, Broadcast{})->MinTime(0.1);
BENCHMARK_CAPTURE(planning, rows_to_columns, Split{0}, Split{1})->MinTime(0.1);
BENCHMARK_CAPTURE(planning, sum_to_all, Partial{}, Broadcast{})->MinTime(0.1);
BENCHMARK_CAPTURE(planning, sum_to_rows, Partial{}, Split{0})->MinTime(0.1);

}  // namespace
}  // namespace samebits::dist
