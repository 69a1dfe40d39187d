#include "samebits/partition.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <climits>
#include <numeric>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/portable.h"
#include "dist/mesh.h"

namespace samebits::dist {
namespace {

constexpr Check kCheck("Layout");

/// Checks a split against each length that earlier splits left on its axis, and returns the
/// lengths that it leaves in turn.
std::set<int64_t> check_split(const Split& split, int64_t pieces,
                              const std::set<int64_t>& lengths) {
  std::set<int64_t> result(split.sizes.begin(), split.sizes.end());
  for (const int64_t length : lengths) {
    if (split.sizes.empty()) {
      result.insert({length / pieces, ceil_div(length, pieces)});
      continue;
    }
    int64_t left = length;
    for (const int64_t size : split.sizes) left = size < 0 || size > left ? -1 : left - size;
    if (std::ssize(split.sizes) != pieces || left != 0) {
      kCheck.value_error(fmt::format("{} sizes, none negative, that add up to {}", pieces, length),
                         Placement(split));
    }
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
  std::vector<std::set<int64_t>> lengths;
  for (const int64_t extent : shape) lengths.push_back({extent});
  for (int mesh_axis = 0; mesh_axis < mesh.size(); ++mesh_axis) {
    if (auto* split = std::get_if<Split>(&placements_[mesh_axis])) {
      split->axis = static_cast<int>(kCheck.wrapped("a Split axis", split->axis, shape.size()));
      lengths[split->axis] = check_split(*split, mesh[mesh_axis], lengths[split->axis]);
    }
  }
}

Box Partition::box(int rank) const {
  if (rank < 0 || rank >= ranks())
    kCheck.index_error(fmt::format("a rank in [0, {})", ranks()), rank);
  const Dims place = coordinates(mesh_, rank);
  Box box{Dims::filled(shape_.size(), 0), shape_};
  for (int mesh_axis = 0; mesh_axis < mesh_.size(); ++mesh_axis) {
    const auto* split = std::get_if<Split>(&placements_[mesh_axis]);
    if (split == nullptr) continue;
    int64_t& length = box.shape[split->axis];
    const auto cut = [&](int64_t piece) {
      if (split->sizes.empty()) return even_cut(length, mesh_[mesh_axis], piece);
      return std::accumulate(split->sizes.begin(), split->sizes.begin() + piece, int64_t{0});
    };
    const int64_t begin = cut(place[mesh_axis]);
    length = cut(place[mesh_axis] + 1) - begin;
    box.offset[split->axis] += begin;
  }
  return box;
}

std::string to_string(const Placement& placement) {
  const auto* split = std::get_if<Split>(&placement);
  if (split == nullptr)
    return std::holds_alternative<Partial>(placement) ? "Partial()" : "Broadcast()";
  if (split->sizes.empty()) return fmt::format("Split({})", split->axis);
  return fmt::format("Split({}, sizes=[{}])", split->axis, fmt::join(split->sizes, ", "));
}

std::string to_string(const Partition& partition) {
  std::vector<std::string> names;
  for (const Placement& placement : partition.placements()) names.push_back(to_string(placement));
  return fmt::format("{}, [{}], mesh={}", to_string(partition.shape()), fmt::join(names, ", "),
                     to_string(partition.mesh()));
}

}  // namespace samebits::dist
