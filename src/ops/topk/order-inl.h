// Orders ranks, best first. The standard algorithms branch on every comparison, and on data like
// these guess half of them wrong.
// Compiled once per Highway target, so the guard toggles.
#if defined(SAMEBITS_OPS_TOPK_ORDER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_OPS_TOPK_ORDER_INL_H
#undef SAMEBITS_OPS_TOPK_ORDER_INL_H
#else
#define SAMEBITS_OPS_TOPK_ORDER_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "ops/argmax/arith.h"
#include "ops/topk/ranking.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::topk::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The longest row that a Rank serves. Its top bit stays clear, since AVX2 only compares signed.
template <class Rank>
inline constexpr int64_t kLongestRow = sizeof(Rank) == 8 ? int64_t{1} << 31 : INT64_MAX;

template <class Rank>
inline constexpr Ranking<Rank> kRanking(kLongestRow<Rank>);

/// Visits the narrowest Rank for rows of T.
template <class T, class Visitor>
void visit_rank(int64_t length, Visitor visit) {
  if constexpr (sizeof(T) < 8) {
    if (length <= kLongestRow<uint64_t>) return visit(Tag<uint64_t>{});
  }
  visit(Tag<WideRank>{});
}

/// Ordering may read this many ranks past the end. They also keep threads off each other's lines.
inline constexpr int64_t kSlack = 8;

/// So few stay in scalar registers. A vector load of what was just stored would stall.
inline constexpr size_t kScalarRanks = 6;

/// So few are quicker to sort whole than to partition.
template <class Rank>
inline constexpr size_t kFewRanks =
    kScalarRanks * (sizeof(Rank) == 8 ? hn::MaxLanes(hn::CappedTag<int64_t, kSlack>{}) : 1);

namespace detail {

/// Puts `next` among the first `count` ranks, which are sorted, and returns the worst of them all.
template <size_t kSize, class Rank>
HWY_INLINE Rank insert(std::array<Rank, kSize>& ranks, size_t count, Rank next) {
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) {
    const Rank better = std::max(ranks[i], next);
    next ^= ranks[i] ^ better;
    ranks[i] = better;
  }
  return next;
}

/// Sorts the best `count` to the front, with a network.
template <size_t kSize, class Rank>
HWY_INLINE void sort_scalars(std::span<Rank> all, size_t count) {
  if constexpr (kSize > 0) {
    if (count != kSize) return sort_scalars<kSize - 1>(all, count);
    std::array<Rank, kSize> ranks;
#pragma GCC unroll 8
    for (size_t i = 0; i < kSize; ++i) ranks[i] = insert(ranks, i, all[i]);
    for (Rank& rank : all.subspan(kSize)) rank = insert(ranks, kSize, rank);
    for (size_t i = 0; i < kSize; ++i) all[i] = ranks[i];
  }
}

/// A rank's place is the number that beat it, and counting takes no branches.
HWY_INLINE void sort_vectors(std::span<uint64_t> all) {
  const hn::CappedTag<int64_t, kSlack> d;
  const auto* ranks = reinterpret_cast<const int64_t*>(all.data());
  alignas(64) std::array<int64_t, kFewRanks<uint64_t>> copies;
  alignas(64) std::array<int64_t, kFewRanks<uint64_t>> places;
  for (size_t i = 0; i < all.size(); i += hn::Lanes(d)) {
    const auto some = hn::LoadU(d, ranks + i);
    auto place = hn::Zero(d);
    for (size_t j = 0; j < all.size(); ++j)
      place = hn::Sub(place, hn::VecFromMask(d, hn::Gt(hn::Set(d, ranks[j]), some)));
    hn::Store(some, d, &copies[i]);
    hn::Store(place, d, &places[i]);
  }
  for (size_t i = 0; i < all.size(); ++i) all[places[i]] = copies[i];
}

/// Puts some rank in its place, with its betters before it, and returns that place.
template <class Rank>
HWY_INLINE size_t partition(std::span<Rank> all) {
  Rank& middle = all[all.size() / 2];
  const auto [low, high] = std::minmax({all.front(), middle});
  const Rank pivot = std::clamp(all.back(), low, high);
  all.front() = std::max(high, all.back());
  middle = std::min(low, all.back());
  size_t place = 0;
  for (Rank& slot : all.first(all.size() - 1)) {
    const Rank rank = std::exchange(slot, all[place]);
    all[place] = rank;
    place += rank > pivot ? 1 : 0;
  }
  all.back() = all[place];
  all[place] = pivot;
  return place;
}

template <class Rank>
void order(std::span<Rank> all, size_t begin, size_t end, int depth_left) {
  if (end <= kScalarRanks) return sort_scalars<kScalarRanks>(all, end);
  if constexpr (sizeof(Rank) == 8) {
    if (all.size() <= kFewRanks<Rank>) return sort_vectors(all);
  }
  if (depth_left == 0) return std::sort(all.begin(), all.end(), std::greater{});
  const size_t place = partition(all);
  if (begin < place) order(all.first(place), begin, std::min(end, place), depth_left - 1);
  if (const size_t next = place + 1; end > next)
    order(all.subspan(next), std::max(begin, next) - next, end - next, depth_left - 1);
}

}  // namespace detail

/// Places [begin, end) get what a sort would put there, with the better ones before them.
template <class Rank>
HWY_INLINE void order_places(std::span<Rank> all, size_t begin, size_t end) {
  detail::order(all, begin, end, 2 * std::bit_width(all.size()));
}

}  // namespace samebits::ops::topk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
