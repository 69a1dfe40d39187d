// A team of threads scores a row, a Philox group at a time. Where rows are too few to fill the GPU,
// each is cut into parts, and a second kernel picks among their winners.

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "core/philox.h"
#include "core/scratch.h"
#include "cuda/indexer.cuh"
#include "cuda/packet.cuh"
#include "ops/argmax/team.cuh"
#include "ops/sample/kernels.h"

namespace samebits::ops::sample {
namespace {

using Best = argmax::Best<float>;

constexpr int kThreads = 256;
constexpr int kResidentBlocks = 4;
constexpr int kGroup = Philox::kGroupWords;

struct Job {
  Batch batch;
  int team_shift;
  cuda::Divisor parts;
  Best* winners;  ///< One for each part of each row, unless rows are whole.
  int64_t* out;
  cuda::Indexer<1> out_offsets;
};

/// Scores every `lanes`-th group, from `lane` on.
template <class T>
__device__ Best score_groups(const Row<T>& row, Cut cut, uint32_t length, uint32_t lane,
                             uint32_t lanes) {
  using Packet = cuda::Packet<T, kGroup>;
  const Weigher weigher(row.settings, row.best, cut);
  const Philox philox(row.settings.seed);
  const bool has_packets =
      row.step == 1 && reinterpret_cast<uintptr_t>(row.logits) % alignof(Packet) == 0;
  const auto load = [&](uint32_t first) {
    if (has_packets && first + kGroup <= length)
      return *reinterpret_cast<const Packet*>(row.logits + first);
    Packet packet{};
#pragma unroll
    for (uint32_t i = 0; i < kGroup; ++i)
      packet.set(i,
                 first + i < length ? row.logits[(first + i) * row.step] : round_to<T>(-INFINITY));
    return packet;
  };

  float best = -INFINITY;
  uint32_t best_column = UINT32_MAX;
  Packet next = load(lane * kGroup);
#pragma unroll 1
  for (uint32_t first = lane * kGroup; first < length; first += lanes * kGroup) {
    const Packet packet = std::exchange(next, load(first + lanes * kGroup));
    bool competes[kGroup];
    bool any = false;
#pragma unroll
    for (int i = 0; i < kGroup; ++i)
      any |= competes[i] = weigher.competes(widen(packet.get(i)), first + i);
    if (!any) continue;
    const Philox::Group words =
        philox(row.settings.step, (static_cast<uint32_t>(row.first_column) + first) / kGroup,
               kFirstGroup >> 32);
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const float value = score(weigher(widen(packet.get(i))), words[i]);
      if (competes[i] && value > best) {
        best = value;
        best_column = first + i;
      }
    }
  }
  return {argmax::key_of<argmax::Nan::Wins>(best), best_column};
}

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    draw_kernel(const __grid_constant__ Job job) {
  const Batch& batch = job.batch;
  const auto [lanes, lane, task, is_writer] =
      argmax::Team(job.team_shift, batch.rows * job.parts.value());
  const auto [number, part] = job.parts.divide(task);
  cuda::wait_for_turn();

  const Row<T> row = batch.row<T>(number);
  Best best{0, static_cast<uint32_t>(row.fixed)};
  if (row.is_drawn) {
    best = score_groups(row, batch.cut(number), static_cast<uint32_t>(batch.length),
                        part * lanes + lane, job.parts.value() * lanes);
  }
  best = argmax::best_of_team(best, lanes);
  if (!is_writer) return;
  if (job.winners == nullptr) {
    job.out[job.out_offsets(batch.first_result + number)[0]] = static_cast<int32_t>(best.index);
  } else {
    job.winners[task] = best;
  }
}

/// A warp a row.
__global__ void pick_kernel(const __grid_constant__ Job job) {
  const int64_t parts = job.parts.value();
  cuda::wait_for_turn();
  Best best;
  for (int64_t part = threadIdx.x; part < parts; part += cuda::kWarp)
    best.merge(job.winners[blockIdx.x * parts + part]);
  best = argmax::best_of_warp(best, cuda::kWarp);
  if (threadIdx.x == 0)
    job.out[job.out_offsets(job.batch.first_result + blockIdx.x)[0]] =
        static_cast<int32_t>(best.index);
}

}  // namespace

void draw(const Cuda& backend, DType dtype, const Batch& batch, const MutableView& out) {
  const int64_t resident_blocks = int64_t{backend.multiprocessors()} * kResidentBlocks;
  const int64_t groups = ceil_div(batch.length, kGroup);
  // A thread takes several groups, which share the cost of reading the row's settings, unless the
  // GPU would stand idle.
  const int64_t wanted = std::max(groups / 16, resident_blocks * kThreads / batch.rows);
  auto team = static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 1, std::min<int64_t>(groups, kThreads))));
  if (team > cuda::kWarp && team < kThreads) team = cuda::kWarp;
  const int64_t parts =
      std::max<int64_t>(std::min(resident_blocks / batch.rows, groups / (2 * kThreads)), 1);

  std::optional<Scratch> winners;
  if (parts > 1) winners.emplace(backend, batch.rows * parts * sizeof(Best));
  const Job job{batch,
                std::countr_zero(static_cast<unsigned>(team)),
                cuda::Divisor(parts),
                winners ? winners->get<Best>() : nullptr,
                static_cast<int64_t*>(out.data),
                cuda::Indexer<1>(Walk<1>(out.shape, out.strides))};
  visit_float(dtype, [&]<class T>(Tag<T>) {
    cuda::launch(backend, draw_kernel<T>, {ceil_div(batch.rows * parts * team, kThreads), kThreads},
                 job);
  });
  if (parts > 1) cuda::launch(backend, pick_kernel, {batch.rows, cuda::kWarp}, job);
}

}  // namespace samebits::ops::sample
