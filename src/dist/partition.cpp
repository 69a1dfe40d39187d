#include "samebits/partition.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include "core/check.h"
#include "core/portable.h"

namespace samebits::dist {
namespace {

constexpr Check kCheck("Layout");

/// Where `piece` of `pieces` begins, within piece number `outer` of the splits before.
int64_t cut(const Split& split, int64_t length, int64_t pieces, int64_t outer, int64_t piece) {
  if (split.sizes.empty()) return even_cut(length, pieces, piece);
  const auto first = split.sizes.begin() + outer * pieces % std::ssize(split.sizes);
  return std::accumulate(first, first + piece, int64_t{0});
}

/// Checks a split against the lengths that earlier splits left on its axis, and returns the lengths
/// that it leaves in turn.
std::vector<int64_t> check_split(const Split& split, int64_t pieces,
                                 const std::vector<int64_t>& lengths) {
  const int64_t count = std::ssize(split.sizes);
  const bool has_count = count == 0 || count == pieces || count == pieces * std::ssize(lengths);
  std::vector<int64_t> result;
  for (const int64_t length : lengths) {
    int64_t left = has_count ? length : -1;
    for (int64_t piece = 0; piece < pieces && left >= 0; ++piece) {
      const int64_t size =
          count == 0 ? even_cut(length, pieces, piece + 1) - even_cut(length, pieces, piece)
                     : split.sizes[result.size() % count];
      left = size < 0 ? -1 : left - size;
      result.push_back(size);
    }
    if (left != 0) {
      kCheck.value_error(fmt::format("{} sizes, none negative, that add up to {}", pieces, length),
                         Placement(split));
    }
  }
  return result;
}

/// Where `rank` sits in a row-major mesh.
Dims coordinates(const Dims& mesh, int64_t rank) {
  Dims result = mesh;
  for (int axis = mesh.size() - 1; axis >= 0; --axis) {
    result[axis] = rank % mesh[axis];
    rank /= mesh[axis];
  }
  return result;
}

}  // namespace

Partition::Partition(const Dims& shape, std::vector<Placement> placements, const Dims& mesh)
    : shape_(shape), placements_(std::move(placements)), mesh_(mesh) {
  kCheck.shape("shape", shape);
  kCheck.shape("mesh", mesh);
  if (mesh.product() < 1 || mesh.product() > INT_MAX) {
    kCheck.value_error("a mesh of 1 to 2^31 - 1 ranks", mesh);
  }
  if (std::ssize(placements_) != mesh.size()) {
    kCheck.value_error("one placement for each axis of the mesh " + to_string(mesh),
                       placements_.size());
  }
  for (int mesh_axis = 0; mesh_axis < mesh.size(); ++mesh_axis) {
    if (auto* split = std::get_if<Split>(&placements_[mesh_axis])) {
      split->axis = static_cast<int>(kCheck.wrapped("a Split axis", split->axis, shape.size()));
      split_order_.push_back(mesh_axis);
    }
  }
  std::ranges::sort(split_order_, {}, [&](int64_t mesh_axis) {
    return std::pair(std::get<Split>(placements_[mesh_axis]).level, mesh_axis);
  });
  std::vector<std::vector<int64_t>> lengths;
  for (const int64_t extent : shape) lengths.push_back({extent});
  for (const int64_t mesh_axis : split_order_) {
    const auto& split = std::get<Split>(placements_[mesh_axis]);
    lengths[split.axis] =
        check_split(split, mesh[static_cast<int>(mesh_axis)], lengths[split.axis]);
  }
}

Box Partition::box(int rank) const {
  if (rank < 0 || rank >= ranks())
    kCheck.index_error(fmt::format("a rank in [0, {})", ranks()), rank);
  const Dims place = coordinates(mesh_, rank);
  Box box{Dims::filled(shape_.size(), 0), shape_};
  Dims outer = box.offset;
  for (const int64_t mesh_axis : split_order_) {
    const auto& split = std::get<Split>(placements_[mesh_axis]);
    const int64_t pieces = mesh_[static_cast<int>(mesh_axis)];
    const int64_t piece = place[static_cast<int>(mesh_axis)];
    int64_t& length = box.shape[split.axis];
    const int64_t begin = cut(split, length, pieces, outer[split.axis], piece);
    length = cut(split, length, pieces, outer[split.axis], piece + 1) - begin;
    box.offset[split.axis] += begin;
    outer[split.axis] = outer[split.axis] * pieces + piece;
  }
  return box;
}

std::string to_string(const Placement& placement) {
  const auto* split = std::get_if<Split>(&placement);
  if (split == nullptr)
    return std::holds_alternative<Partial>(placement) ? "Partial()" : "Broadcast()";
  std::string text = fmt::format("Split({}", split->axis);
  if (!split->sizes.empty()) text += fmt::format(", sizes=[{}]", fmt::join(split->sizes, ", "));
  if (split->level != 0) text += fmt::format(", level={}", split->level);
  return text + ")";
}

std::string to_string(const Partition& partition) {
  std::vector<std::string> names;
  for (const Placement& placement : partition.placements()) names.push_back(to_string(placement));
  return fmt::format("{}, [{}], mesh={}", to_string(partition.shape()), fmt::join(names, ", "),
                     to_string(partition.mesh()));
}

}  // namespace samebits::dist
