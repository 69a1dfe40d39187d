// A block fills a tile of the local array, in packets of 16 bytes. If its packets are whole
// groups, each thread draws its own packets' groups. Otherwise the block first draws the tile into
// shared memory, so that memory is still written in whole packets however the shard's rows fall.

#include <algorithm>

#include "cuda/bad_values.cuh"
#include "cuda/launch.cuh"
#include "cuda/packet.cuh"
#include "ops/random/across.cuh"
#include "ops/random/draw.cuh"

namespace samebits::ops::random {
namespace {

constexpr int kThreads = 256;

/// All but the last are for arrays that are contiguous and aligned. The first two need no shared
/// memory, as each packet is whole groups.
enum class Route : uint8_t { kOneRow, kWholeGroups, kFlat, kStrided };

template <class Sampler, class Finish>
struct Job {
  using Drawn = typename Sampler::Drawn;
  using In = typename Finish::In;
  using Out = typename Finish::Out;

  static constexpr int kElements =
      std::max<int>(16 / std::max(sizeof(In), sizeof(Out)), kGroupWords);
  static constexpr bool kIsLight =
      (sizeof(Drawn) < 8 || !DrawsPairs<Sampler>) && !MayReject<Sampler>;
  static constexpr int kResidentBlocks = kIsLight || sizeof(Drawn) < 8 ? 5 : 2;
  /// Packets per thread, which share the cost of finding their place.
  static constexpr int kPackets = kIsLight ? 16 / std::max<int>(sizeof(In), 4) : 1;
  static constexpr int kTile = kThreads * kPackets * kElements;
  static_assert(kTile <= cuda::RunIndexer<2>::kMostNear);

  using DrawnPacket = cuda::Packet<Drawn, kElements>;
  using InPacket = cuda::Packet<In, kElements>;
  using OutPacket = cuda::Packet<Out, kElements>;

  Drawer<Sampler> drawer;
  Finish finish;
  const In* in;
  Out* out;
  int64_t size;
  Route route;
  bool has_packets;  ///< Whether every packet is contiguous and aligned in both arrays.
  cuda::RunIndexer<2> offsets;
  Rows rows;
};

enum Array : uint8_t { kIn, kOut };

template <class Finish>
concept HasBadInputs = requires { typename Finish::Valid; };

/// Traps if one of `count` elements is bad.
template <class J>
__device__ __noinline__ void verify_inputs(const J& job, int64_t first, int count) {
  for (int64_t i = first; i < first + count; ++i) {
    const auto p = job.in[job.offsets(i)[kIn]];
    if (IsProbability{}(p)) continue;
    return cuda::report_and_trap(
        "bernoulli: expected p in [0, 1], got %.9g at flat position %lld\n",
        static_cast<double>(widen(p)), static_cast<long long>(i));
  }
}

/// Stores the packet and returns true, unless an input is bad.
template <class J, bool kWithWarp = false, class Finish>
__device__ __forceinline__ bool finish_packet(const Finish& finish,
                                              const typename J::Drawn (&drawn)[J::kElements],
                                              const typename J::InPacket& in, typename J::Out* to) {
  typename J::OutPacket out{};
  bool is_valid = true;
  if constexpr (EndsByRounding<Finish>) {
    typename J::Drawn values[J::kElements];
#pragma unroll
    for (int i = 0; i < J::kElements; ++i) values[i] = finish.unrounded(drawn[i]);
    out = J::OutPacket::rounded(values);
  } else if constexpr (EndsByNarrowing<Finish>) {
    Wide<typename J::Out> values[J::kElements];
#pragma unroll
    for (int i = 0; i < J::kElements; ++i) values[i] = finish.wide(drawn[i], in.get(i));
    out = J::OutPacket::narrowed(values);
  } else {
#pragma unroll
    for (int i = 0; i < J::kElements; ++i) {
      out.set(i, finish(drawn[i], in.get(i)));
      if constexpr (HasBadInputs<Finish>) is_valid &= typename Finish::Valid{}(in.get(i));
    }
  }
  if constexpr (kWithWarp && !HasBadInputs<Finish>) {
    out.store_with_warp(to);
  } else if (is_valid) {
    out.store(to);
  }
  return is_valid;
}

/// Where a thread's packet is in the tile.
template <class J>
__device__ int packet_start(int packet) {
  return (packet * kThreads + static_cast<int>(threadIdx.x)) * J::kElements;
}

/// For a whole tile whose groups all have the same high word. `groups_to(i)` counts them from the
/// tile's first, `group`, to that of its element i.
template <class J, class Finish, class GroupsTo>
__device__ void fill_directly(const J& job, const Finish& finish, int64_t first, uint64_t group,
                              GroupsTo groups_to) {
  typename J::InPacket in[J::kPackets] = {};
#pragma unroll
  for (int p = 0; HasInput<Finish> && p < J::kPackets; ++p) {
    in[p] = *reinterpret_cast<const typename J::InPacket*>(job.in + first + packet_start<J>(p));
  }
  const uint64_t counter = job.drawer.counter();
  int bad_packet = -1;
#pragma unroll
  for (int p = 0; p < J::kPackets; ++p) {
    typename J::Drawn drawn[J::kElements];
#pragma unroll
    for (int i = 0; i < J::kElements; i += kGroupWords) {
      const uint32_t group_low =
          static_cast<uint32_t>(group) + groups_to(packet_start<J>(p)) + i / kGroupWords;
      const auto four = job.drawer.draw(counter, group_low, static_cast<uint32_t>(group >> 32));
#pragma unroll
      for (int k = 0; k < kGroupWords; ++k) drawn[i + k] = four[k];
    }
    if (!finish_packet<J, true>(finish, drawn, in[p], job.out + first + packet_start<J>(p)))
      bad_packet = p;
  }
  if constexpr (HasBadInputs<Finish>) {
    if (bad_packet >= 0) verify_inputs(job, first + packet_start<J>(bad_packet), J::kElements);
  }
}

/// Elements [begin, end) of a tile, one by one, for arrays that don't move in packets.
template <class J, class Finish, class Locate>
__device__ void finish_elements(const J& job, const Finish& finish, const typename J::Drawn* tile,
                                int64_t first, const Walk<2>::Offsets& base, const Locate& locate,
                                int begin, int end) {
  // Loads overlap within a batch.
  constexpr int kBatch = std::is_same_v<Locate, cuda::RunIndexer<2>::Near> ? 4 : 2;
  const auto* in = job.in + base[kIn];
  auto* out = job.out + base[kOut];
#pragma unroll 1
  for (int i = begin + static_cast<int>(threadIdx.x); i < end; i += kBatch * kThreads) {
    typename J::In values[kBatch] = {};
    decltype(locate(0)) places[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      places[k] = locate(i + k * kThreads);
      if (HasInput<Finish> && i + k * kThreads < end) values[k] = in[places[k][kIn]];
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (i + k * kThreads >= end) continue;
      if constexpr (HasBadInputs<Finish>) {
        if (!typename Finish::Valid{}(values[k]))
          return verify_inputs(job, first + i + k * kThreads, 1);
      }
      out[places[k][kOut]] = finish(tile[i + k * kThreads], values[k]);
    }
  }
}

/// Calls `body(p, offset)` for this thread's packets among a tile's first `count` elements.
template <class J, class Body>
__device__ void for_each_packet(const J& job, Array array, int64_t first, int count, Body body) {
  if (job.route != Route::kStrided && count == J::kTile) {
#pragma unroll
    for (int p = 0; p < J::kPackets; ++p) body(p, first + packet_start<J>(p));
    return;
  }
#pragma unroll
  for (int p = 0; p < J::kPackets; ++p) {
    if (packet_start<J>(p) < count) body(p, job.offsets(first + packet_start<J>(p))[array]);
  }
}

template <class J, class Finish>
__device__ void fill_through_shared_memory(const J& job, const Finish& finish, int64_t first,
                                           int count) {
  constexpr int kMargin = (Rows::kMargin + J::kElements - 1) / J::kElements;
  __shared__ typename J::DrawnPacket packets[kMargin + J::kTile / J::kElements + kMargin];
  auto* tile = reinterpret_cast<typename J::Drawn*>(packets + kMargin);
  const int in_packets = job.has_packets ? count / J::kElements * J::kElements : 0;

  job.rows.draw_tile(job.drawer, first, count, tile);
  // Loading before the draw would take the registers that it needs.
  typename J::InPacket in[J::kPackets] = {};
  if constexpr (HasInput<Finish>) {
    for_each_packet(job, kIn, first, in_packets, [&](int p, int64_t offset) {
      in[p] = *reinterpret_cast<const typename J::InPacket*>(job.in + offset);
    });
  }
  __syncthreads();

  int bad_packet = -1;
  for_each_packet(job, kOut, first, in_packets, [&](int p, int64_t offset) {
    const auto packet = packets[kMargin + p * kThreads + threadIdx.x];
    typename J::Drawn drawn[J::kElements];
#pragma unroll
    for (int i = 0; i < J::kElements; ++i) drawn[i] = packet.get(i);
    if (!finish_packet<J>(finish, drawn, in[p], job.out + offset)) bad_packet = p;
  });
  if constexpr (HasBadInputs<Finish>) {
    if (bad_packet >= 0)
      return verify_inputs(job, first + packet_start<J>(bad_packet), J::kElements);
  }
  if (in_packets == count) return;
  job.offsets.with_near(first, count, [&](const auto& base, const auto& locate) {
    finish_elements(job, finish, tile, first, base, locate, in_packets, count);
  });
}

template <class Sampler, class Finish>
__global__ void __launch_bounds__(kThreads, Job<Sampler, Finish>::kResidentBlocks)
    fill_kernel(const __grid_constant__ Job<Sampler, Finish> job) {
  using J = Job<Sampler, Finish>;
  const int64_t first = int64_t{blockIdx.x} * J::kTile;
  const auto count = static_cast<int>(min(job.size - first, int64_t{J::kTile}));
  cuda::wait_for_turn();
  if (job.route == Route::kOneRow && count == J::kTile) {
    const uint64_t group = static_cast<uint64_t>(job.rows.first_position() + first) / kGroupWords;
    if (static_cast<uint32_t>(group) <= UINT32_MAX - J::kTile)
      return fill_directly(job, job.finish, first, group,
                           [](uint32_t i) { return i / kGroupWords; });
  } else if (job.route == Route::kWholeGroups && count == J::kTile) {
    if (const Rows::Tile tile(job.rows, first, J::kTile); tile.is_quick()) {
      return fill_directly(job, job.finish, first, tile.group(), [&](int i) {
        return static_cast<uint32_t>(tile.near()(i)[0]) / kGroupWords;
      });
    }
  }
  fill_through_shared_memory(job, job.finish, first, count);
}

/// Whether runs of kElements, counted in row-major order, can each move as a `Packet`.
template <class Packet, int kElements>
bool moves_in_packets(const void* data, Walk<2> walk, Array array) {
  if (walk.run_stride(array) != 1 || reinterpret_cast<uintptr_t>(data) % alignof(Packet) != 0)
    return false;
  if (walk.rank() == 1) return true;
  const uint64_t length = walk.pop_run();
  return (length | walk.stride_bits(array)) % kElements == 0;
}

template <class Sampler, class Finish>
void launch_fill(const Cuda& backend, const Fill& fill, const Sampler& sampler,
                 const Finish& finish) {
  using J = Job<Sampler, Finish>;
  const Drawer<Sampler> drawer{sampler, Philox(fill.state.seed), fill.state};
  if constexpr (!HasBadInputs<Finish> && !MayReject<Sampler>) {
    if (const auto stretches = across::stretches_of(fill, backend.multiprocessors()))
      return across::launch(backend, fill, *stretches, drawer, finish);
  }
  const Walk<2> arrays(fill.out.shape, fill.in.strides, fill.out.strides);
  const Rows rows(fill.out.shape, fill.positions);
  const bool has_packets =
      moves_in_packets<typename J::OutPacket, J::kElements>(fill.out.data, arrays, kOut) &&
      (!HasInput<Finish> ||
       moves_in_packets<typename J::InPacket, J::kElements>(fill.in.data, arrays, kIn));
  Route route = has_packets && arrays.rank() == 1 ? Route::kFlat : Route::kStrided;
  if (route == Route::kFlat && rows.has_whole_groups(J::kElements))
    route = rows.is_one_row() ? Route::kOneRow : Route::kWholeGroups;
  const J job{drawer,
              finish,
              static_cast<const typename J::In*>(fill.in.data),
              static_cast<typename J::Out*>(fill.out.data),
              fill.out.size(),
              route,
              has_packets,
              cuda::RunIndexer<2>(arrays),
              rows};
  cuda::launch(backend, fill_kernel<Sampler, Finish>, {ceil_div(job.size, J::kTile), kThreads},
               job);
}

}  // namespace

void run(const Cuda& backend, const Fill& fill) {
  visit_recipe(fill, [&](const auto& sampler, const auto& finish) {
    launch_fill(backend, fill, sampler, finish);
  });
}

std::optional<int64_t> find_bad_probability(const Cuda& backend, const View& p) {
  return visit_float(
      p.dtype, [&]<class P>(Tag<P>) { return cuda::find_invalid<P>(backend, p, IsProbability{}); });
}

}  // namespace samebits::ops::random
