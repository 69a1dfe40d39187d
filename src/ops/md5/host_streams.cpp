#include <optional>

#include "core/scratch.h"
#include "ops/backend.h"
#include "ops/md5/schedule.h"
#include "ops/md5/streams.h"
#include "ops/packing.h"

namespace samebits::ops::md5 {

std::vector<Md5Digest> hash(const Cpu& backend, std::span<const Parts> jobs) {
  StreamList list;
  for (const Parts& parts : jobs) list.add(parts);
  const Schedule schedule(list.sizes);

  // Strided arrays are packed a piece at a time, into a buffer for each lane.
  const int64_t piece = list.piece_size(schedule.lanes());
  std::optional<Scratch> buffers;
  if (!std::ranges::all_of(jobs, [](const Parts& parts) { return is_dense(*parts.all.array); })) {
    buffers.emplace(backend, schedule.lanes() * piece);
  }

  return schedule.run([&](int lane, size_t index, int64_t offset) -> std::span<const std::byte> {
    const Stream& stream = list.streams[index];
    const int64_t begin = stream.begin + offset;
    const int64_t left = stream.size - offset;
    if (!buffers || is_dense(*stream.array))
      return {address(*stream.array) + begin, static_cast<size_t>(left)};
    std::byte* buffer = buffers->get() + lane * piece;
    pack(backend, *stream.array, begin, begin + std::min(left, piece), buffer);
    return {buffer, static_cast<size_t>(std::min(left, piece))};
  });
}

}  // namespace samebits::ops::md5
