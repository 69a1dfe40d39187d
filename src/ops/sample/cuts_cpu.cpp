// A thread a row finds where top-k and then top-p end. Without top-k, a histogram of the masses
// first narrows the row to the tokens round the cut.

#include <algorithm>
#include <array>
#include <numeric>

#include "core/scratch.h"
#include "cpu/threads.h"
#include "ops/sample/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sample/cuts_cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "cpu/widen-inl.h"
#include "ops/topk/leaders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::sample::HWY_NAMESPACE {
namespace {

using topk::HWY_NAMESPACE::kRanking;
using topk::HWY_NAMESPACE::order_places;

constexpr int64_t kTile = 256;
/// Clearing and summing a histogram takes about as long as ordering this many tokens.
constexpr int64_t kLongestSorted = 128;
constexpr float kBinsPerUnit = 32;
constexpr auto kBins = static_cast<int32_t>(-kHopeless * kBinsPerUnit) + 1;

/// Bins follow the tokens' order.
HWY_INLINE int32_t bin_of(float z) {
  return static_cast<int32_t>((z > kHopeless ? z : kHopeless) * -kBinsPerUnit);
}

template <class T, class Rank>
class CutFinder {
 public:
  CutFinder(const Row<T>& row, int64_t length, Rank* room)
      : row_(row), weigher_(row.settings, row.best), length_(length), room_(room) {}

  HWY_NOINLINE Cut find() {
    const Settings& settings = row_.settings;
    const int64_t k = std::min(settings.top_k, length_);
    Rank last = 0;
    if (k == length_ && length_ > kLongestSorted) {
      const auto [tokens, needed] = narrow_to_one_bin();
      last = reach(tokens, needed);
    } else {
      const Tokens found = Leaders(k, room_).find(row_.logits, row_.step, 0, length_);
      if (k < length_) order_places(found, k - 1, k);
      const Tokens tokens = found.first(k);
      last = settings.top_p < 1 ? reach(tokens, settings.mass_to_reach(mass_of(tokens)))
                                : std::ranges::min(tokens);
    }
    return {logit_of(last), kRanking<Rank>.index(last)};
  }

 private:
  using Leaders = topk::HWY_NAMESPACE::Leaders<T, Rank>;
  using Tokens = std::span<Rank>;

  static HWY_INLINE Wide<T> logit_of(Rank token) {
    return widen(argmax::value_of<T>(kRanking<Rank>.template key<argmax::Key<T>>(token)));
  }

  HWY_INLINE uint64_t mass_of(Tokens tokens) const {
    uint64_t total = 0;
    for (const Rank token : tokens) total += mass(weigher_(logit_of(token)));
    return total;
  }

  /// The token at which the masses, in order, reach `needed`.
  HWY_INLINE Rank reach(Tokens tokens, uint64_t needed) const {
    for (bool is_sorted = false; tokens.size() > 1;) {
      const size_t half = tokens.size() / 2;
      const bool are_few = tokens.size() <= topk::HWY_NAMESPACE::kFewRanks<Rank>;
      if (!is_sorted) order_places(tokens, are_few ? 0 : half, are_few ? tokens.size() : half + 1);
      is_sorted = are_few;
      const uint64_t ahead = mass_of(tokens.first(half));
      tokens = needed <= ahead ? tokens.first(half) : tokens.subspan(half);
      if (needed > ahead) needed -= ahead;
    }
    return tokens.front();
  }

  /// The tokens of the bin that has the cut, and the mass that they have to give.
  HWY_INLINE std::pair<Tokens, uint64_t> narrow_to_one_bin() {
    const Weigher weigher = weigher_;
    cpu::HWY_NAMESPACE::WideRun<T, kTile> run;
    std::array<int32_t, kTile> bins;
    std::array<uint32_t, kTile> masses;
    // Neighbours add to different copies, so that equal ones don't wait for each other.
    constexpr int kCopies = 4;
    std::array<uint64_t, kBins * kCopies> sums{};
    for (int64_t first = 0; first < length_; first += kTile) {
      const int64_t count = std::min(kTile, length_ - first);
      const auto logits = run.read(row_.logits + first * row_.step, row_.step, count);
#pragma omp simd
      for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) {
        bins[i] = bin_of(weigher(logits[i])) * kCopies + (i & (kCopies - 1));
        masses[i] = mass(weigher(logits[i]));
      }
      for (int64_t i = 0; i < count; ++i) sums[bins[i]] += masses[i];
    }

    uint64_t needed = row_.settings.mass_to_reach(std::reduce(sums.begin(), sums.end()));
    int32_t bin = 0;
    for (;; ++bin) {
      const uint64_t sum = std::reduce(&sums[bin * kCopies], &sums[bin * kCopies] + kCopies);
      if (needed <= sum) break;
      needed -= sum;
    }

    size_t found = 0;
    constexpr int64_t kGlance = 32;
    for (int64_t first = 0; first < length_; first += kGlance) {
      const int64_t count = std::min(kGlance, length_ - first);
      const auto logits = run.read(row_.logits + first * row_.step, row_.step, count);
      uint32_t matches = 0;
#pragma omp simd reduction(| : matches)
      for (int32_t i = 0; i < static_cast<int32_t>(count); ++i)
        matches |= static_cast<uint32_t>(bin_of(weigher(logits[i])) == bin) << i;
      for (; matches != 0; matches &= matches - 1) {
        const int64_t column = first + std::countr_zero(matches);
        room_[found++] = Leaders::rank_of(row_.logits + column * row_.step, column);
      }
    }
    // Only logits that another thread is changing can leave the bin empty.
    if (found == 0) room_[found++] = Leaders::rank_of(row_.logits, 0);
    return {{room_, found}, needed};
  }

  Row<T> row_;
  Weigher<Wide<T>> weigher_;
  int64_t length_;
  Rank* room_;
};

template <class T, class Rank>
void cut_rows(const Cpu& backend, const Batch& batch) {
  const int64_t cost = batch.rows * (16 * batch.length + 4096);
  const int64_t workers = std::min<int64_t>(cpu::threads_for(cost), batch.rows);
  const int64_t room = batch.length + topk::HWY_NAMESPACE::kSlack;
  const ScratchArrays<1> memory(backend, {int64_t{sizeof(Rank)} / 8 * workers * room});
  cpu::parallel_for(workers, ceil_div(cost, workers), [&](int64_t begin, int64_t end) {
    Rank* own = memory.get<Rank>(0) + begin * room;
    const int64_t last = even_cut(batch.rows, workers, end);
    for (int64_t number = even_cut(batch.rows, workers, begin); number < last; ++number) {
      const Row<T> row = batch.row<T>(number);
      batch.cuts[number] = row.is_drawn && row.settings.has_cut(batch.length)
                               ? CutFinder<T, Rank>(row, batch.length, own).find()
                               : Cut{};
    }
  });
}

void find_cuts(const Cpu& backend, DType dtype, const Batch& batch) {
  visit_float(dtype, [&]<class T>(Tag<T>) {
    topk::HWY_NAMESPACE::visit_rank<T>(
        batch.length, [&]<class Rank>(Tag<Rank>) { cut_rows<T, Rank>(backend, batch); });
  });
}

}  // namespace
}  // namespace samebits::ops::sample::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::sample {

HWY_EXPORT(find_cuts);

void find_cuts(const Cpu& backend, DType dtype, const Batch& batch) {
  HWY_DYNAMIC_DISPATCH(find_cuts)(backend, dtype, batch);
}

}  // namespace samebits::ops::sample
#endif
