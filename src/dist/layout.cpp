#include "core/check.h"
#include "samebits/dist.h"

namespace samebits::dist {
namespace {

Dims checked_mesh(const std::optional<Dims>& mesh, int ranks) {
  if (!mesh) return {ranks};
  if (mesh->product() != ranks) {
    Check("Layout").value_error(fmt::format("a mesh of the communicator's {} ranks", ranks), *mesh);
  }
  return *mesh;
}

}  // namespace

Layout::Layout(Communicator communicator, const Dims& shape, std::vector<Placement> placements,
               const std::optional<Dims>& mesh)
    : communicator_(std::move(communicator)),
      partition_(shape, std::move(placements), checked_mesh(mesh, communicator_.size())),
      box_(partition_.box(communicator_.rank())) {}

}  // namespace samebits::dist
