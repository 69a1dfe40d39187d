// One kernel covers every row length by the size of the team that shares a row. Where rows are too
// few to fill the GPU, each is cut into parts, and a second kernel picks among their winners.
// Transposed rows and short ones have kernels of their own.

#include <algorithm>
#include <bit>
#include <optional>

#include "core/scratch.h"
#include "cuda/async_copy.cuh"
#include "cuda/indexer.cuh"
#include "cuda/launch.cuh"
#include "ops/argmax/kernels.h"
#include "ops/argmax/scan.cuh"

namespace samebits::ops::argmax {
namespace {

constexpr int kMaxTeam = 256;
constexpr int kResidentTeams = 4;
/// The block that teams of up to a warp share.
constexpr int kSharedBlock = 128;
constexpr int kMaxAcrossBlock = 1024;
constexpr int kMaxStagingBlock = 512;
constexpr int64_t kMaxPartLength = int64_t{1} << 30;

struct Job {
  const void* data;
  int64_t length;
  int64_t step;
  int64_t part_length;
  int64_t tasks;  ///< Rows times parts.
  int team_shift;
  int64_t parts;
  cuda::Divisor row_count;
  Candidate<>* winners;  ///< One a task, unless rows are whole.
  Results results;
  cuda::Indexer<2> rows;
};

/// One part of one row.
class Task {
 public:
  __device__ Task(const Job& job, int64_t number) : job_(job), row_(number) {
    if (job.winners == nullptr) return;
    const auto [part, row] = job.row_count.divide(number);
    part_ = part;
    row_ = row;
  }

  /// One lane's share. It waits for the kernel's turn.
  template <class T, Nan kNan, int kCount>
  __device__ Best<T> scan(uint32_t lane, uint32_t lanes) const {
    const auto length = static_cast<uint32_t>(min(job_.part_length, job_.length - first()));
    const T* values =
        static_cast<const T*>(job_.data) + job_.rows(row_)[Search::kIn] + first() * job_.step;
    cuda::wait_for_turn();
    return scan_part<kNan, kCount>(values, job_.step, length, lane, lanes);
  }

  __device__ void write(int64_t key, uint32_t index) const {
    const Candidate<> winner{key, first() + index};
    if (job_.winners == nullptr) {
      job_.results.write(job_.rows(row_)[Search::kOut], winner);
    } else {
      job_.winners[row_ * job_.parts + part_] = winner;
    }
  }

 private:
  __device__ int64_t first() const { return part_ * job_.part_length; }

  const Job& job_;
  int64_t row_;
  int64_t part_ = 0;
};

template <class T, Nan kNan, int kCount>
__global__ void __launch_bounds__(kMaxTeam, kResidentTeams)
    scan_kernel(const __grid_constant__ Job job) {
  const auto [lanes, lane, number, is_writer] = Team(job.team_shift, job.tasks);
  const Task task(job, number);
  const Best<T> best = best_of_team(task.scan<T, kNan, kCount>(lane, lanes), lanes);
  if (is_writer) task.write(best.key, best.index);
}

/// Neighbouring threads take neighbouring rows, so a team has one thread in each of some warps.
template <class T, Nan kNan>
__global__ void __launch_bounds__(kMaxAcrossBlock,
                                  sizeof(T) == 8 ? 1 : cuda::kMostResidentThreads / kMaxAcrossBlock)
    across_kernel(const __grid_constant__ Job job) {
  __shared__ decltype(Best<T>::key) keys[kMaxAcrossBlock];
  __shared__ uint32_t indices[kMaxAcrossBlock];
  const uint32_t teams = blockDim.x >> job.team_shift;
  const int64_t number = int64_t{blockIdx.x} * teams + (threadIdx.x & (teams - 1));
  const Task task(job, min(number, job.tasks - 1));
  Best<T> best = task.scan<T, kNan, 1>(threadIdx.x >> (__ffs(teams) - 1), 1U << job.team_shift);
  if (job.team_shift > 0) {
    keys[threadIdx.x] = best.key;
    indices[threadIdx.x] = best.index;
    __syncthreads();
  }
  if (threadIdx.x >= teams || number >= job.tasks) return;
  for (uint32_t i = threadIdx.x + teams; i < blockDim.x; i += teams)
    best.merge({keys[i], indices[i]});
  task.write(best.key, best.index);
}

/// Packets from one row to the next in shared memory: an odd count, which spreads over the banks.
SAMEBITS_SHARED int staged_pitch(int packets) { return packets | 1; }

/// A thread a row, from a copy of the block's rows in shared memory. They are contiguous, and start
/// at an aligned address. With kCount > 1, each is whole packets.
template <class T, Nan kNan, int kCount>
__global__ void __launch_bounds__(kMaxStagingBlock)
    short_rows_kernel(const __grid_constant__ Job job) {
  extern __shared__ uint4 staged[];
  const auto length = static_cast<int>(job.length);
  const auto threads = static_cast<int>(blockDim.x);
  const int64_t first_row = int64_t{blockIdx.x} * threads;
  const auto rows = static_cast<int>(min(job.tasks - first_row, int64_t{threads}));
  const T* source = static_cast<const T*>(job.data) + first_row * length;
  T* tile = reinterpret_cast<T*>(staged);
  constexpr int kPerCopy = 16 / sizeof(T);
  const int count = rows * length;
  const int pitch = kCount == 1 ? length : staged_pitch(length / kCount) * kCount;
  const uint32_t inverse = UINT32_MAX / length + 1;

  cuda::wait_for_turn();
  int at = static_cast<int>(threadIdx.x) * kPerCopy;
  for (; at + kPerCopy <= count; at += threads * kPerCopy) {
    cuda::start_copy_to_shared(tile + at + __umulhi(at, inverse) * (pitch - length), source + at);
  }
#pragma unroll 1
  for (; at < count; ++at) tile[at] = source[at];
  cuda::commit_copies_to_shared();
  cuda::wait_for_copies_to_shared();
  __syncthreads();
  if (threadIdx.x >= rows) return;

  const T* row = tile + threadIdx.x * pitch;
  Best<T> best{key_of<kNan>(row[0]), 0};
  if constexpr (kCount > 1) {
    const auto* packets = reinterpret_cast<const cuda::Packet<T, kCount>*>(row);
    best = scan_packets<kNan>(packets, 1, length / kCount, 0, 1);
  } else {
    for (int i = 1; i < length; ++i) {
      const Key<T> key = key_of<kNan>(row[i]);
      if (key > best.key) best = {key, static_cast<uint32_t>(i)};
    }
  }
  job.results.write(job.rows(first_row + threadIdx.x)[Search::kOut], {best.key, best.index});
}

/// A block a row.
__global__ void __launch_bounds__(kMaxTeam) pick_kernel(const __grid_constant__ Job job) {
  const int64_t parts = job.parts;
  const int64_t offset = job.rows(blockIdx.x)[Search::kOut];
  cuda::wait_for_turn();
  Candidate<> best;
  for (int64_t part = threadIdx.x; part < parts; part += blockDim.x) {
    best.merge(job.winners[blockIdx.x * parts + part]);
  }
  best = best_of_team(best, blockDim.x);
  if (threadIdx.x == 0) job.results.write(offset, best);
}

bool has_short_rows(const Search& search) {
  const int64_t row_bytes = search.length * search.dtype.size();
  // A lone thread reads whole packets faster than it does elements.
  const int64_t most_bytes = row_bytes % 16 == 0 ? 256 : 128;
  return row_bytes <= most_bytes && search.step == 1 && search.rows.rank() == 1 &&
         search.rows.run_stride(Search::kIn) == search.length &&
         reinterpret_cast<uintptr_t>(search.data) % 16 == 0;
}

/// Where neighbouring rows are neighbours in memory, a warp of rows reads whole lines.
bool is_transposed(const Search& search) {
  return search.step != 1 && search.rows.size() * search.dtype.size() >= 32 &&
         std::abs(search.rows.run_stride(Search::kIn)) < std::abs(search.step);
}

struct Tuning {
  int packet_elements;
  int team;
  int block;
  int64_t part_length;
};

int team_for(int64_t threads, int least, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(threads, least, most)));
}

/// In one pass of a lone thread over a row.
int64_t batches_of(const Search& search, int packet_elements) {
  return ceil_div(search.length, int64_t{packet_elements} * kLoadsInFlight);
}

/// A second kernel costs about as much as two more batches.
bool is_worth_parts(int64_t batches, int team) { return batches > int64_t{3} * team; }

int64_t part_length_of(const Search& search, int64_t parts) {
  return std::min(ceil_div(ceil_div(search.length, parts), 16) * 16, kMaxPartLength);
}

Tuning tune_along(const Search& search, int multiprocessors) {
  // A short row gains from packets only if it has no ragged ends.
  const int64_t size = search.dtype.size();
  const uint64_t ragged_bytes = (reinterpret_cast<uintptr_t>(search.data) | search.length * size |
                                 search.rows.stride_bits(Search::kIn) * size) %
                                16;
  const bool packs = search.step == 1 && (ragged_bytes == 0 || search.length >= 128);
  const int packet_elements = packs ? static_cast<int>(16 / size) : 1;

  const int64_t rows = search.rows.size();
  const int64_t batches = batches_of(search, packet_elements);
  const int64_t resident = int64_t{multiprocessors} * kResidentTeams * kMaxTeam;
  int team = team_for(batches / 2 + 1, 1, kMaxTeam);
  if (rows * team < resident) team = team_for(batches, 1, kMaxTeam);
  int64_t parts = 1;
  if (rows * team < resident / 4 && is_worth_parts(batches, team))
    parts = std::min(ceil_div(batches, team), resident / (rows * team));
  return {packet_elements, team, team > cuda::kWarp ? team : kSharedBlock,
          part_length_of(search, parts)};
}

Tuning tune_across(const Search& search, int multiprocessors) {
  const int64_t rows = search.rows.size();
  const int64_t batches = batches_of(search, 1);
  const int64_t resident = int64_t{multiprocessors} * 2 * kMaxAcrossBlock;
  int team =
      team_for(std::min(batches, ceil_div(resident, rows)), 1, kMaxAcrossBlock / cuda::kWarp);
  int64_t parts = 1;
  if (rows * team < resident / 2 && is_worth_parts(batches, team)) {
    // Smaller blocks spread over more multiprocessors.
    team = std::min(team, kMaxTeam / cuda::kWarp);
    parts = std::min(ceil_div(batches, team), resident / (rows * team));
  }
  return {1, team, std::max(team * cuda::kWarp, kSharedBlock), part_length_of(search, parts)};
}

template <class T, Nan kNan>
void launch_short_rows(const Cuda& backend, const Job& job) {
  // Blocks that read less can't start as fast as memory delivers.
  constexpr int64_t kLeastBlockBytes = 8192;
  const auto row_bytes = static_cast<int>(job.length * sizeof(T));
  const int block = team_for(kLeastBlockBytes / row_bytes, kSharedBlock, kMaxStagingBlock);
  const bool packs = row_bytes % 16 == 0;
  const int pitch_bytes = packs ? staged_pitch(row_bytes / 16) * 16 : row_bytes;
  cuda::launch(backend,
               packs ? short_rows_kernel<T, kNan, 16 / sizeof(T)> : short_rows_kernel<T, kNan, 1>,
               {ceil_div(job.tasks, block), block, block * pitch_bytes}, job);
}

}  // namespace

void run(const Cuda& backend, const Search& search) {
  const bool goes_across = is_transposed(search);
  const Tuning tuning = (goes_across ? tune_across : tune_along)(search, backend.multiprocessors());
  const int64_t parts = ceil_div(search.length, tuning.part_length);
  const int64_t tasks = search.rows.size() * parts;
  std::optional<Scratch> winners;
  if (parts > 1) winners.emplace(backend, tasks * int64_t{sizeof(Candidate<>)});

  const Job job{search.data,
                search.length,
                search.step,
                tuning.part_length,
                tasks,
                std::countr_zero(static_cast<unsigned>(tuning.team)),
                parts,
                cuda::Divisor(search.rows.size()),
                winners ? winners->get<Candidate<>>() : nullptr,
                search.results,
                cuda::Indexer<2>(search.rows)};
  visit_rule(search, [&]<class T, Nan kNan>(Tag<T>, NanTag<kNan>) {
    if (has_short_rows(search)) return launch_short_rows<T, kNan>(backend, job);
    auto kernel = goes_across ? across_kernel<T, kNan> : scan_kernel<T, kNan, 1>;
    if (tuning.packet_elements > 1) kernel = scan_kernel<T, kNan, 16 / sizeof(T)>;
    cuda::launch(backend, kernel, {ceil_div(tasks * tuning.team, tuning.block), tuning.block}, job);
  });
  if (parts > 1) {
    cuda::launch(backend, pick_kernel,
                 {search.rows.size(), team_for(parts / 2, cuda::kWarp, kMaxTeam)}, job);
  }
}

}  // namespace samebits::ops::argmax
