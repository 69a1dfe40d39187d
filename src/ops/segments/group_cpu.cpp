// A radix sort, lowest digit first. Each thread counts and then places its own part of the keys.

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/scratch.h"
#include "cpu/threads.h"
#include "ops/segments/group.h"

namespace samebits::ops::segments {
namespace {

constexpr int64_t kKeyCost = 48;

/// A part's counters, and a gap: with few digits, threads would otherwise write to one cache line.
int64_t counters_for(int bits) { return (int64_t{1} << bits) + 16; }

void sort_by_digit(const Grouping& job, int shift, int bits, int64_t parts, int64_t* counts) {
  const int64_t digits = int64_t{1} << bits;
  const int64_t counters = counters_for(bits);
  const auto for_each_key = [&](auto visit) {
    cpu::parallel_for(parts, job.count / parts * kKeyCost, [&](int64_t first, int64_t last) {
      const int64_t* keys = job.keys[0];
      const auto digit = [shift, digits](int64_t key) { return (key >> shift) & (digits - 1); };
      for (int64_t part = first; part < last; ++part) {
        int64_t* own = counts + part * counters;
        const int64_t end = even_cut(job.count, parts, part + 1);
        for (int64_t k = even_cut(job.count, parts, part); k < end; ++k)
          visit(k, own[digit(keys[k])]++);
      }
    });
  };
  std::fill_n(counts, parts * counters, 0);
  for_each_key([](int64_t /*k*/, int64_t /*place*/) {});
  int64_t start = 0;
  for (int64_t digit = 0; digit < digits; ++digit) {
    for (int64_t part = 0; part < parts; ++part)
      start += std::exchange(counts[part * counters + digit], start);
  }
  for_each_key([keys = job.keys, positions = job.positions, shift](int64_t k, int64_t place) {
    keys[1][place] = keys[0][k];
    positions[1][place] = shift == 0 ? k : positions[0][k];
  });
}

}  // namespace

void group(const Cpu& backend, Grouping& job) {
  const auto width = [](int64_t n) { return std::bit_width<uint64_t>(n); };
  // Counters should stay in L1, and not outnumber the keys.
  const int key_bits = std::max(width(job.dropped), 1);
  const int64_t passes = ceil_div(key_bits, std::clamp(width(job.count), 4, 11));
  const auto bits = static_cast<int>(ceil_div(key_bits, passes));
  const int64_t parts = cpu::threads_for(job.count * kKeyCost);
  const ScratchArrays<1> counts(backend, {parts * counters_for(bits)});
  for (int shift = 0; shift < key_bits; shift += bits) {
    sort_by_digit(job, shift, bits, parts, counts.get(0));
    std::swap(job.keys[0], job.keys[1]);
    std::swap(job.positions[0], job.positions[1]);
  }

  const Grouping is_bound = job;
  int64_t found = 0;
  for (int64_t k = 0; k <= is_bound.count; ++k) {
    is_bound.bounds[found] = k;
    found += is_bound(k) ? 1 : 0;
  }
  *job.bound_count = found;
}

}  // namespace samebits::ops::segments
