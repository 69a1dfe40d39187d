#include "dist/planner.h"

#include <algorithm>

namespace samebits::dist {
namespace {

template <class Kind>
bool is(const Placed& placed, int axis) {
  return std::holds_alternative<Kind>(placed.placements[axis]);
}

/// Some axes of a mesh.
class Axes {
 public:
  template <class Predicate>
  Axes(const Dims& mesh, Predicate is_chosen) {
    int64_t stride = 1;
    for (int axis = mesh.size() - 1; axis >= 0; stride *= mesh[axis--]) {
      if (mesh[axis] == 1 || !is_chosen(axis)) continue;
      extents_.push_back(mesh[axis]);
      strides_.push_back(stride);
    }
  }

  int64_t size() const { return extents_.product(); }

  /// A rank's row-major place on these axes.
  int64_t place(int rank) const {
    int64_t place = 0;
    for (int i = extents_.size() - 1; i >= 0; --i)
      place = place * extents_[i] + rank / strides_[i] % extents_[i];
    return place;
  }

 private:
  Dims extents_;
  Dims strides_;
};

/// One of `count` parts of a box, along the outermost axis that shares out well.
Box share_of(Box box, int64_t count, int64_t number) {
  const auto* chosen = std::ranges::find_if(
      box.shape, [&](int64_t extent) { return extent % count == 0 || extent >= 8 * count; });
  if (chosen == box.shape.end()) chosen = std::ranges::max_element(box.shape);
  const auto axis = static_cast<int>(chosen - box.shape.begin());
  const int64_t begin = even_cut(box.shape[axis], count, number);
  box.offset[axis] += begin;
  box.shape[axis] = even_cut(box.shape[axis], count, number + 1) - begin;
  return box;
}

/// What one rank has and lacks in a stage.
struct Role {
  Box held;
  Box wanted;
  bool wants;     ///< A box with no axes can't be empty, and so can't say this itself.
  int64_t group;  ///< Pieces stay within a group.
};

template <class RoleOf>
Stage intersect_roles(int ranks, int rank, int64_t terms, RoleOf role_of) {
  Stage stage{.sends = {}, .receives = {}, .terms = terms};
  const Role own = role_of(rank);
  bool all_want_the_same = true;
  for (int peer = 0; peer < ranks; ++peer) {
    const Role other = role_of(peer);
    all_want_the_same &= other.wants && other.wanted == own.wanted;
    stage.most_elements =
        std::max(stage.most_elements,
                 size_of(other.held) + (other.wants ? size_of(other.wanted) * terms : 0));
    stage.most_held = std::max(stage.most_held, size_of(other.held));
    if (other.group != own.group) continue;
    if (const Box box = intersection(own.held, other.wanted); other.wants && size_of(box) > 0)
      stage.sends.push_back({peer, box});
    if (const Box box = intersection(other.held, own.wanted); own.wants && size_of(box) > 0)
      stage.receives.push_back({peer, box});
  }
  const auto has_first_shape = [&](const Piece& piece) {
    return piece.box.shape == stage.receives.front().box.shape;
  };
  stage.is_all_gather = ranks > 1 && terms == 1 && all_want_the_same &&
                        std::ssize(stage.receives) == ranks &&
                        std::ranges::all_of(stage.receives, has_first_shape);
  const auto sort_by_box = [](std::vector<Piece>& pieces) {
    const auto precedes = [](const Piece& a, const Piece& b) {
      if (a.box.offset == b.box.offset) return a.peer < b.peer;
      return std::ranges::lexicographical_compare(a.box.offset, b.box.offset);
    };
    if (!std::ranges::is_sorted(pieces, precedes)) std::ranges::sort(pieces, precedes);
  };
  sort_by_box(stage.sends);
  if (terms > 1) sort_by_box(stage.receives);
  return stage;
}

}  // namespace

bool are_consecutive(const std::vector<Piece>& pieces, const Box& whole) {
  const View view(nullptr, DType::UInt8, whole.shape);
  int64_t next = 0;
  return std::ranges::all_of(pieces, [&](const Piece& piece) {
    int64_t offset = 0;
    for (int axis = 0; axis < whole.shape.size(); ++axis)
      offset += (piece.box.offset[axis] - whole.offset[axis]) * view.strides[axis];
    const bool is_next = offset == next &&
                         is_dense(merge_axes({nullptr, view.dtype, piece.box.shape, view.strides}));
    next += size_of(piece.box);
    return is_next;
  });
}

Schedule plan(const Placed& src, const Placed& dst, int rank) {
  const auto ranks = static_cast<int>(src.mesh.product());
  // Where a Split or a Partial becomes a Partial, each rank keeps what it has as its term.
  const auto stays = [&](int axis) {
    return src.mesh == dst.mesh && is<Partial>(dst, axis) && !is<Broadcast>(src, axis);
  };
  const Axes local(src.mesh, [&](int axis) { return is<Broadcast>(src, axis) || stays(axis); });
  const Axes summed(src.mesh, [&](int axis) { return is<Partial>(src, axis) && !stays(axis); });
  const Axes padded(src.mesh, [&](int axis) { return is<Split>(src, axis) && stays(axis); });
  const Axes zeroed(dst.mesh, [&](int axis) { return is<Partial>(dst, axis) && !stays(axis); });
  const Axes replicas(dst.mesh, [&](int axis) { return is<Broadcast>(dst, axis); });
  const Axes distinct(dst.mesh, [&](int axis) { return !is<Broadcast>(dst, axis); });

  Schedule schedule{src.box(rank),
                    dst.box(rank),
                    padded.size() > 1 || zeroed.place(rank) != 0,
                    padded.size() * zeroed.size() > 1,
                    {}};
  const bool shares_sums = summed.size() > 1 && replicas.size() > 1 && !schedule.held.shape.empty();
  const auto own_share = [&](int peer) {
    return shares_sums ? share_of(dst.box(peer), replicas.size(), replicas.place(peer))
                       : dst.box(peer);
  };
  schedule.stages.push_back(intersect_roles(ranks, rank, summed.size(), [&](int peer) {
    return Role{src.box(peer), own_share(peer), zeroed.place(peer) == 0, local.place(peer)};
  }));
  if (shares_sums) {
    schedule.stages.push_back(intersect_roles(ranks, rank, 1, [&](int peer) {
      return Role{own_share(peer), dst.box(peer), zeroed.place(peer) == 0, distinct.place(peer)};
    }));
    schedule.stages.back().reads_result = true;
  }
  return schedule;
}

}  // namespace samebits::dist
