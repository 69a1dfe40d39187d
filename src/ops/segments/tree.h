// The order in which a segment's terms are combined. docs/embedding.md is the definition.
//
// Terms are numbered across all segments, and cut into windows of kFanIn. Apart from segments'
// first leaves, at most one leaf starts in a window. So a worker for each segment and one for each
// window find every leaf, however uneven the segments are, with no plan to build first.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/portable.h"

namespace samebits::ops::segments {

/// Results depend on it: it may never change.
inline constexpr int64_t kFanIn = 64;

/// Terms [first, end) of one segment. A leaf combines them, and a higher node its children.
struct Node {
  /// Where a node that starts at `term` keeps its result. A parent reuses its first child's place.
  SAMEBITS_SHARED int64_t slot(int64_t term) const {
    return 2 * (term / kFanIn) + (term == segment_begin ? 1 : 0);
  }

  SAMEBITS_SHARED bool is_root() const { return first == segment_begin && end == segment_end; }

  int64_t segment;
  int64_t segment_begin;
  int64_t segment_end;
  int64_t first;
  int64_t end;
};

/// Segment s has terms [bounds[s], bounds[s + 1]).
struct Segments {
  SAMEBITS_SHARED int64_t size() const { return bound_count != nullptr ? *bound_count - 1 : most; }

  SAMEBITS_SHARED int64_t windows() const { return ceil_div(terms, kFanIn); }

  /// The segment that holds a term, or else the last one.
  SAMEBITS_SHARED int64_t holding(int64_t term) const {
    int64_t low = 0;
    for (int64_t left = size(); left > 1; left -= left / 2) {
      if (bounds[low + left / 2] <= term) low += left / 2;
    }
    return low;
  }

  /// The node of `span` terms that starts at `offset` in a segment.
  SAMEBITS_SHARED Node node(int64_t segment, int64_t offset, int64_t span) const {
    const int64_t begin = bounds[segment];
    const int64_t end = bounds[segment + 1];
    return {segment, begin, end, begin + offset, std::min(begin + offset + span, end)};
  }

  /// The leaf, other than a first one, that starts in the window at `term`, which `segment` holds.
  SAMEBITS_SHARED std::optional<Node> later_leaf(int64_t segment, int64_t term) const {
    const int64_t offset = ceil_div(term - bounds[segment], kFanIn) * kFanIn;
    const Node leaf = node(segment, offset, kFanIn);
    return offset > 0 && leaf.first < leaf.end ? std::optional(leaf) : std::nullopt;
  }

  /// The node, if any, whose children have `child_span` terms each and whose first child has
  /// `term`. That is a multiple of `child_span`, a power of kFanIn.
  SAMEBITS_SHARED std::optional<Node> parent(int64_t segment, int64_t term,
                                             int64_t child_span) const {
    const int64_t span = child_span * kFanIn;
    const Node found = node(segment, (term - bounds[segment]) & -span, span);
    const bool is_mine = term < found.first + child_span && found.first + child_span < found.end;
    return is_mine ? std::optional(found) : std::nullopt;
  }

  const int64_t* bounds;
  /// Limits that the host knows: on the segments, on all their terms, and on one segment's.
  int64_t most;
  int64_t terms;
  int64_t longest;
  /// How many bounds there are, where only the device knows. Otherwise there are `most` + 1.
  const int64_t* bound_count = nullptr;
};

}  // namespace samebits::ops::segments
