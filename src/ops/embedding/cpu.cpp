#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/dispatch.h"
#include "core/scratch.h"
#include "core/slice.h"
#include "cpu/rows.h"
#include "cpu/threads.h"
#include "ops/embedding/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/embedding/cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "cpu/find-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::embedding::HWY_NAMESPACE {
namespace {

/// Turns a batch of ids into addresses at a time, which lets the copy prefetch rows ahead.
template <class Id>
void look_up_ids(const Lookup& lookup, const std::byte* zeros, cpu::Stores stores,
                 cpu::Prefetcher prefetch, int64_t begin, int64_t end) {
  constexpr int64_t kBatch = 1024;
  constexpr std::integral_constant<int64_t, sizeof(Id)> kDense;
  std::array<const std::byte*, kBatch> rows;
  const Table table = lookup.table;
  const int64_t id_step = lookup.moves.run_stride(Lookup::kIds);
  const int64_t column_step = lookup.moves.run_stride(Lookup::kColumns);
  const int64_t out_step = lookup.moves.run_stride(Lookup::kOut);

  lookup.moves.for_each_run(begin, end, [&](Walk<3>::Offsets at, int64_t length) HWY_ATTR {
    for (int64_t first = 0; first < length; first += kBatch) {
      const int64_t count = std::min(kBatch, length - first);
      const std::byte* ids = address(lookup.ids) + at[Lookup::kIds] + first * id_step;
      const int64_t column = at[Lookup::kColumns] + first * column_step;
      const auto find_rows = [&](auto step) HWY_ATTR {
        for (int64_t i = 0; i < count; ++i) {
          const std::byte* row = table.row(load<Id>(ids + i * step), column + i * column_step);
          rows[i] = row != nullptr ? row : zeros;
        }
      };
      id_step == kDense ? find_rows(kDense) : find_rows(id_step);

      std::byte* out = lookup.out + at[Lookup::kOut] + first * out_step;
      if (lookup.spaced_size == 0) {
        cpu::gather_rows({out, out_step, count, lookup.width, stores}, rows.data(), prefetch);
        continue;
      }
      const int64_t size = lookup.spaced_size;
      for (int64_t i = 0; i < count; ++i) {
        cpu::copy_rows({out + i * out_step, size, lookup.width / size, size, stores}, rows[i],
                       rows[i] != zeros ? lookup.from_step : size);
      }
    }
  });
  cpu::finish(stores);
}

void look_up(const Lookup& lookup, const std::byte* zeros, cpu::Stores stores,
             cpu::Prefetcher prefetch, int64_t begin, int64_t end) {
  visit_bits(lookup.ids.dtype.size(), [&]<class Id>(Tag<Id>) {
    look_up_ids<Id>(lookup, zeros, stores, prefetch, begin, end);
  });
}

std::optional<int64_t> find_bad_id(const View& ids, IsValidId is_valid) {
  return visit_bits(ids.dtype.size(), [&]<class Id>(Tag<Id>) {
    return cpu::HWY_NAMESPACE::find_invalid<Id>(ids, is_valid);
  });
}

}  // namespace
}  // namespace samebits::ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::embedding {
namespace {

HWY_EXPORT(look_up);

int64_t move_cost(const Lookup& lookup, bool is_cached) {
  // However narrow, a row is a cache line, and from far away unless the table is cached.
  const int64_t bytes = std::max(lookup.width, cpu::kCacheLine);
  if (lookup.spaced_size != 0) return 16 * bytes;
  return is_cached ? bytes : 4 * bytes;
}

}  // namespace

void run(const Cpu& backend, const Lookup& lookup) {
  std::optional<Scratch> zeros;
  if (lookup.table.held.excluded != HeldRows::kNoRow ||
      std::cmp_not_equal(lookup.table.held.count, lookup.num_rows)) {
    memset(zeros.emplace(backend, lookup.width).get(), 0, lookup.width);
  }

  const int64_t moves = lookup.moves.size();
  const cpu::Stores stores = cpu::stores_for(
      moves * lookup.width, lookup.out + lookup.moves.offsets(moves / 2)[Lookup::kOut]);
  const int64_t row_bytes = moves / lookup.ids.size() * lookup.width;
  const auto prefetch = cpu::Prefetcher::for_table(lookup.table.held.count * row_bytes);
  cpu::parallel_for(moves, move_cost(lookup, prefetch.is_none()), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(look_up)(lookup, zeros ? zeros->get() : nullptr, stores, prefetch, begin,
                                  end);
  });
}

HWY_EXPORT(find_bad_id);

std::optional<int64_t> find_bad_id(const Cpu& /*backend*/, const View& ids, IsValidId is_valid) {
  return HWY_DYNAMIC_DISPATCH(find_bad_id)(ids, is_valid);
}

}  // namespace samebits::ops::embedding
#endif
