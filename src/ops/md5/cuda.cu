// A thread a stream. Read directly, each thread's 16 bytes would be a request of their own, so a
// warp copies whole lines of its 32 streams into shared memory, ahead of the hashing.

#include "cuda/async_copy.cuh"
#include "cuda/job_table.cuh"
#include "cuda/launch.cuh"
#include "ops/md5/arith.h"
#include "ops/md5/streams.h"

namespace samebits::ops::md5 {
namespace {

using cuda::kWarp;
using cuda::kWholeWarp;

constexpr int kLineBytes = 128;
constexpr int kLinePackets = kLineBytes / 16;
constexpr int kStages = 2;

using States = uint32_t[1][4];
using Messages = uint32_t[1][kBlockWords];

/// Takes in `lines` lines of this thread's stream. The whole warp calls it.
__device__ void absorb_lines(States& state, const std::byte* data, int64_t lines) {
  // The spare packet puts neighbouring streams in different banks.
  __shared__ uint4 staged[kStages][kWarp][kLinePackets + 1];

  // Each run of kLinePackets threads copies the lines of its own streams.
  const unsigned packet = threadIdx.x % kLinePackets;
  const unsigned first_stream = threadIdx.x - packet;
  const std::byte* sources[kLinePackets];
  uint32_t source_lines[kLinePackets];
  const auto own_lines = static_cast<uint32_t>(lines);
#pragma unroll
  for (int i = 0; i < kLinePackets; ++i) {
    const auto source = __shfl_sync(kWholeWarp, reinterpret_cast<uintptr_t>(data), i, kLinePackets);
    // By way of `data`, so that the compiler still knows that it points to global memory.
    sources[i] = data + (source - reinterpret_cast<uintptr_t>(data)) + 16 * packet;
    source_lines[i] = __shfl_sync(kWholeWarp, own_lines, i, kLinePackets);
  }
  const auto fetch = [&](uint32_t line) {
#pragma unroll
    for (int i = 0; i < kLinePackets; ++i) {
      if (line >= source_lines[i]) continue;
      cuda::start_copy_to_shared(&staged[line % kStages][first_stream + i][packet],
                                 sources[i] + uint64_t{line} * kLineBytes);
    }
    cuda::commit_copies_to_shared();
  };

  const uint32_t most_lines = __reduce_max_sync(kWholeWarp, own_lines);
  for (uint32_t line = 0; line < kStages; ++line) fetch(line);
  for (uint32_t line = 0; line < most_lines; ++line) {
    cuda::wait_for_copies_to_shared<kStages - 1>();
    __syncwarp();
    Messages messages[kLineBytes / kBlockBytes];
#pragma unroll
    for (int i = 0; i < kLinePackets; ++i) {
      const uint4 words = staged[line % kStages][threadIdx.x][i];
      memcpy(&messages[i / 4][0][i % 4 * 4], &words, sizeof(words));
    }
    __syncwarp();
    fetch(line + kStages);
    if (line >= own_lines) continue;
#pragma unroll
    for (const Messages& message : messages) compress(state, message);
  }
}

/// Takes in the rest of a stream from `offset` on, at any alignment, and its padding.
__device__ void absorb_rest(States& state, const std::byte* data, int64_t offset, int64_t size) {
  const int64_t end = padded_size(size);
#pragma unroll 1
  for (; offset < end; offset += kBlockBytes) {
    const auto left = static_cast<int>(min(size - offset, kBlockBytes));
    Messages message = {};
#pragma unroll
    for (int i = 0; i < kBlockBytes; ++i) {
      uint32_t byte = i == left ? kEndMark : 0;
      if (i < left) byte = static_cast<uint32_t>(data[offset + i]);
      message[0][i / 4] |= byte << (i % 4 * 8);
    }
    if (offset + kBlockBytes == end) {
      message[0][14] = static_cast<uint32_t>(size << 3);
      message[0][15] = static_cast<uint32_t>(size >> 29);
    }
    compress(state, message);
  }
}

template <class Table>
__global__ void __launch_bounds__(kWarp)
    hash_kernel(const __grid_constant__ Table table, uint4* digests) {
  const int64_t task = cuda::thread_in_grid();
  const int index = table.find(task);
  const DeviceParts job = table.jobs[index];
  const bool is_idle = task >= table.tasks;
  const int64_t skipped = is_idle ? 0 : (task - table.first_task[index]) * job.part_size;
  const std::byte* data = job.data + skipped;
  const int64_t size = is_idle ? 0 : min(job.part_size, job.size - skipped);
  const bool is_aligned = reinterpret_cast<uintptr_t>(data) % 16 == 0;
  const int64_t lines = is_aligned ? min(size / kLineBytes, int64_t{INT32_MAX}) : 0;

  const State initial = initial_state();
  States state = {{initial[0], initial[1], initial[2], initial[3]}};
  cuda::wait_for_turn();
  absorb_lines(state, data, lines);
  absorb_rest(state, data, lines * kLineBytes, size);
  if (!is_idle) digests[task] = {state[0][0], state[0][1], state[0][2], state[0][3]};
}

}  // namespace

void launch(const Cuda& backend, std::span<const DeviceParts> jobs, Md5Digest* digests) {
  const auto count = [](const DeviceParts& job) { return job.count; };
  cuda::for_each_table(jobs, count, [&]<class Table>(const Table& table) {
    cuda::launch(backend, hash_kernel<Table>, {ceil_div(table.tasks, kWarp), kWarp}, table,
                 reinterpret_cast<uint4*>(digests));
    digests += table.tasks;
  });
}

}  // namespace samebits::ops::md5
