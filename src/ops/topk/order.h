// Orders candidates, best first. The standard algorithms branch on every comparison, and on data
// like these guess half of them wrong.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>

#include "ops/topk/kernels.h"

namespace samebits::ops::topk {

using Candidates = std::span<Candidate<>>;

struct Beats {
  bool operator()(const Candidate<>& a, const Candidate<>& b) const { return a.beats(b); }
};

namespace detail {

inline constexpr size_t kFewCandidates = 12;

inline __int128_t rank_of(const Candidate<>& candidate) {
  return __int128_t{candidate.key} << 64 | static_cast<uint64_t>(~candidate.index);
}

/// Puts some candidate in its place, with its betters before it, and returns that place.
inline size_t partition(Candidates all) {
  Candidate<>* picks[] = {&all.front(), &all[all.size() / 2], &all.back()};
  std::ranges::sort(picks, [](auto* a, auto* b) { return a->beats(*b); });
  std::swap(*picks[1], all.back());
  const __int128_t pivot = rank_of(all.back());
  size_t place = 0;
  for (Candidate<>& candidate : all.first(all.size() - 1)) {
    const bool is_better = rank_of(candidate) > pivot;
    std::swap(candidate, all[place]);
    place += is_better ? 1 : 0;
  }
  std::swap(all[place], all.back());
  return place;
}

/// Sorts places [begin, end), and leaves the others on their right side of those.
inline void order(Candidates all, size_t begin, size_t end, int depth_left) {
  if (all.size() <= kFewCandidates || depth_left == 0)
    return std::sort(all.begin(), all.end(), Beats{});
  const size_t place = partition(all);
  if (begin < place) order(all.first(place), begin, std::min(end, place), depth_left - 1);
  if (const size_t next = place + 1; end > next)
    order(all.subspan(next), std::max(begin, next) - next, end - next, depth_left - 1);
}

}  // namespace detail

/// Places [begin, end) get what a sort would put there, with the better ones before them.
inline void order_places(Candidates all, size_t begin, size_t end) {
  detail::order(all, begin, end, 2 * static_cast<int>(std::bit_width(all.size())));
}

}  // namespace samebits::ops::topk
