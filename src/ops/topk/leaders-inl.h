// The k best of a row, on one thread. Vectors pass over whatever doesn't beat the k-th best so far,
// which is soon nearly everything.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_TOPK_LEADERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_TOPK_LEADERS_INL_H
#undef SAMEBITS_OPS_TOPK_LEADERS_INL_H
#else
#define SAMEBITS_OPS_TOPK_LEADERS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "cpu/prefetch.h"
#include "cpu/rows.h"
#include "cpu/tiles.h"
#include "ops/argmax/keys-inl.h"
#include "ops/topk/kernels.h"
#include "ops/topk/order-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::topk::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T, class Rank>
class Leaders {
 public:
  /// The ranks that it needs room for.
  static int64_t room_for(int64_t k, int64_t length) {
    return std::min(2 * groups_for(k), length) + kSlack;
  }

  static HWY_INLINE Rank rank_of(const T* element, int64_t index) {
    return kRanking<Rank>.rank(key_of<Nan::Wins>(load<T>(element)), index);
  }

  Leaders(int64_t k, Rank* room) : k_(k), groups_(groups_for(k)), found_(room) {}

  /// The k best of elements [begin, end), which are at least k, among some others, in any order.
  HWY_INLINE std::span<Rank> find(const T* row, int64_t step, int64_t begin, int64_t end) {
    if (end - begin <= 2 * groups_) {
      take(row, step, begin, end - begin);
    } else {
      search(row, step, begin, end);
    }
    // Only a row that another thread is changing can give fewer than k.
    return {found_, static_cast<size_t>(std::max(count_, k_))};
  }

 private:
  using Vectors = argmax::HWY_NAMESPACE::KeyVectors<T, Nan::Wins>;
  static constexpr int64_t kPrefetchElements = 4096 / sizeof(T);
  static constexpr int64_t kLanes = argmax::HWY_NAMESPACE::kFullLanes<T>;

  static int64_t groups_for(int64_t k) { return ceil_div(k + k / 2 + 1, kLanes) * kLanes; }

  HWY_INLINE void take(const T* row, int64_t step, int64_t begin, int64_t count) {
    Rank* found = found_;
    for (int64_t i = 0; i < count; ++i) found[i] = rank_of(row + (begin + i) * step, begin + i);
    count_ = count;
  }

  HWY_NOINLINE void search(const T* row, int64_t step, int64_t begin, int64_t end) {
    std::array<T, cpu::kTile> tile;
    const int64_t stride = step == 1 ? end - begin : cpu::kTile;
    for (int64_t first = begin; first < end;) {
      const int64_t count = std::min(stride, end - first);
      const T* values =
          step == 1 ? row + first : cpu::pack_run(row + first * step, step, count, tile.data());
      if (first == begin && !foresee_bar(values, first, count)) {
        take(row, step, begin, groups_);
        thin_out();
        first += groups_;
      } else {
        scan(values, first, count);
        first += count;
      }
    }
  }

  /// At least k elements reach the k-th best of the maxima of some groups, and few more do.
  /// Starting just below that saves most of the thinning. False if there is no such key.
  HWY_INLINE bool foresee_bar(const T* values, int64_t first, int64_t count) {
    constexpr int64_t kLargestGroup = 64;
    const int64_t groups = groups_;
    if (count < 2 * groups) return false;
    const int64_t stop = std::min(count, kLargestGroup * groups);
    for (int64_t group = 0; group < groups; group += kLanes) {
      auto best = Vectors::keys(values + group);
      for (int64_t i = group + groups; i + kLanes <= stop; i += groups)
        best = hn::Max(best, Vectors::keys(values + i));
      std::array<Key<T>, kLanes> keys;
      hn::StoreU(best, Vectors::kKeys, keys.data());
      Rank* found = found_ + group;
      for (int64_t i = 0; i < kLanes; ++i)
        found[i] = kRanking<Rank>.rank(keys[i], first + group + i);
    }
    count_ = groups;
    thin_out();
    if (bar_ == argmax::kLowestKey<T>) return false;
    --bar_;
    count_ = 0;
    return true;
  }

  HWY_INLINE auto beat_bar(typename Vectors::Keys keys) const {
    return hn::Gt(keys, hn::Set(Vectors::kKeys, bar_));
  }

  HWY_INLINE void scan(const T* values, int64_t first, int64_t count) {
    const auto prefetch = cpu::Prefetcher::for_stream(count * sizeof(T));
    int64_t i = 0;
    while (i + kLanes <= count) {
      if (i + Vectors::kBlock <= count) {
        prefetch(values + i + kPrefetchElements, Vectors::kBlock * sizeof(T));
        if (hn::AllFalse(Vectors::kKeys, beat_bar(Vectors::block_keys(values + i)))) {
          i += Vectors::kBlock;
          continue;
        }
      }
      const int64_t stop = std::min(i + Vectors::kBlock, count);
      for (; i + kLanes <= stop; i += kLanes) {
        uint64_t lanes = Vectors::bits_of(beat_bar(Vectors::keys(values + i)));
        for (; lanes != 0; lanes &= lanes - 1) offer(values, first, i + std::countr_zero(lanes));
      }
    }
    for (; i < count; ++i) offer(values, first, i);
  }

  /// Indices only grow, so an equal key loses.
  HWY_INLINE void offer(const T* values, int64_t first, int64_t i) {
    const Key<T> key = key_of<Nan::Wins>(load<T>(values + i));
    if (key <= bar_) return;
    found_[count_++] = kRanking<Rank>.rank(key, first + i);
    if (count_ == 2 * groups_) thin_out();
  }

  HWY_NOINLINE void thin_out() {
    order_places<Rank>({found_, found_ + count_}, k_ - 1, k_);
    count_ = k_;
    bar_ = kRanking<Rank>.template key<Key<T>>(found_[k_ - 1]);
  }

  int64_t k_;
  int64_t groups_;  ///< Whole vectors, and more than k.
  Rank* found_;
  int64_t count_ = 0;
  Key<T> bar_ = 0;  ///< No element that is still to come can lead without beating this key.
};

}  // namespace samebits::ops::topk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
