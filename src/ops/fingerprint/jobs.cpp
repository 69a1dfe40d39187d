#include "ops/fingerprint/jobs.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ops/fingerprint/arith.h"

namespace samebits::ops::fingerprint {
namespace {

constexpr int64_t kLineBytes = 128;

/// The OR of where rows start: in memory, or with `&Axis::global_step` in the global tensor.
int64_t start_bits(const Grid& grid, int64_t first, int64_t Axis::* step) {
  return first | (grid.rows.count > 1 ? grid.rows.*step : 0) |
         (grid.planes.count > 1 ? grid.planes.*step : 0);
}

int64_t address_bits(const Grid& grid) {
  return start_bits(grid, reinterpret_cast<intptr_t>(grid.data), &Axis::step);
}

/// Whether a row is one aligned load within a global word, or of two whole ones.
bool has_elements(const Grid& grid) {
  const int64_t position_bits = start_bits(grid, grid.position, &Axis::global_step);
  return grid.width < kPacketBytes && std::has_single_bit<uint64_t>(grid.width) &&
         address_bits(grid) % grid.width == 0 &&
         position_bits % std::min(grid.width, kWordBytes) == 0;
}

/// Rows this far apart lie alike within `alignment` bytes of memory, and within the global words.
int64_t period_of(const Grid& grid, int64_t alignment) {
  return std::max(alignment / std::gcd(grid.rows.step, alignment),
                  kWordBytes / std::gcd(grid.rows.global_step, kWordBytes));
}

/// Warps drift apart, so a line that two of them share is fetched twice. Given rows enough, each
/// keeps its place in the lines, and given width enough, it starts on one.
bool follows_lines(const Grid& grid) { return grid.rows.count >= 32 * period_of(grid, kLineBytes); }

int64_t alignment_of(const Grid& grid) {
  if (has_elements(grid)) return 1;
  return follows_lines(grid) && grid.width >= 8 * kLineBytes ? kLineBytes : kPacketBytes;
}

int64_t columns_of(const Grid& grid) {
  const int64_t alignment = alignment_of(grid);
  if (alignment == 1) return 1;
  const int64_t most_skipped = alignment - std::gcd(address_bits(grid), alignment);
  return ceil_div(most_skipped + grid.width, alignment) * (alignment / kPacketBytes);
}

void add_jobs(const Grid& grid, int64_t depth, std::vector<Job>& jobs) {
  const int64_t period = period_of(grid, follows_lines(grid) ? kLineBytes : kPacketBytes);
  const int64_t spacing =
      std::min(std::max<int64_t>(grid.rows.count / depth / period, 1) * period, grid.rows.count);
  const int64_t columns = columns_of(grid);
  if (grid.planes.count * spacing * columns <= UINT32_MAX) {
    jobs.push_back({grid, static_cast<uint32_t>(alignment_of(grid)), static_cast<uint32_t>(columns),
                    static_cast<uint32_t>(spacing),
                    static_cast<uint32_t>(ceil_div(grid.rows.count, spacing))});
    return;
  }
  Grid half = grid;
  Axis width{grid.width, 1, 1};
  Axis& inner = grid.rows.count > 1 ? half.rows : width;
  Axis& axis = grid.planes.count > 1 ? half.planes : inner;
  const int64_t count = axis.count;
  for (const int64_t part : {count / 2, count - count / 2}) {
    axis.count = part;
    half.width = width.count;
    add_jobs(half, depth, jobs);
    half.data += part * axis.step;
    half.position += part * axis.global_step;
  }
}

/// Blocks are long, which spreads their set-up thin, so they must fill whole waves. One grid can be
/// cut to fit exactly. The blocks of many differ in length, and need more waves to even out.
int64_t choose_depth(std::span<const Grid> grids, int multiprocessors) {
  constexpr int64_t kWavesForMany = 6;
  int64_t packets = 0;
  int64_t most_packets = 0;
  for (const Grid& grid : grids) {
    const int64_t count = columns_of(grid) * grid.rows.count * grid.planes.count;
    packets += count;
    most_packets = std::max(most_packets, count);
  }
  const int64_t wave = int64_t{multiprocessors} * kResidentBlocks * kThreads;
  const int64_t fewest_waves = packets - most_packets < packets / 256 ? 1 : kWavesForMany;
  const int64_t waves = std::max(fewest_waves, ceil_div(packets, wave * kTargetDepth));
  return std::max<int64_t>(ceil_div(packets, waves * wave), kLoadsInFlight);
}

}  // namespace

bool is_ragged(const Grid& grid) {
  return (address_bits(grid) | grid.width) % kPacketBytes != 0 ||
         start_bits(grid, grid.position, &Axis::global_step) % kWordBytes != 0;
}

std::vector<Job> plan_jobs(std::span<const Grid> grids, int multiprocessors) {
  const int64_t depth = choose_depth(grids, multiprocessors);
  std::vector<Job> jobs;
  jobs.reserve(grids.size());
  for (const Grid& grid : grids) add_jobs(grid, depth, jobs);
  return jobs;
}

}  // namespace samebits::ops::fingerprint
