// The best of part of a row, by a team of threads: from one to a whole block.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/packet.cuh"
#include "ops/argmax/team.cuh"

namespace samebits::ops::argmax {

/// Loads that a thread keeps in flight.
inline constexpr int kLoadsInFlight = 8;

/// The highest key in a packet. The hardware's maxima follow either rule for NaN, so most floats
/// need one key a packet.
template <Nan kNan, class T, int kCount>
__device__ Key<T> packet_key(const cuda::Packet<T, kCount>& packet) {
  if constexpr (Float<T> && sizeof(T) == 2 && kCount > 1) {
    using Pair = std::conditional_t<std::is_same_v<T, Float16>, __half2, __nv_bfloat162>;
    const auto greater = [](const Pair& a, const Pair& b) {
      return kNan == Nan::Wins ? __hmax2_nan(a, b) : __hmax2(a, b);
    };
    using Raw = std::conditional_t<std::is_same_v<T, Float16>, __half2_raw, __nv_bfloat162_raw>;
    Pair best = bit_copy<Raw>(packet.words[0]);
    for (int i = 1; i < kCount / 2; ++i) best = greater(best, bit_copy<Raw>(packet.words[i]));
    return key_of<kNan>(static_cast<T>(Raw(greater(best, __lowhigh2highlow(best))).x));
  } else if constexpr (std::is_same_v<T, float>) {
    float best = packet.get(0);
    for (int i = 1; i < kCount; ++i) {
      if constexpr (kNan == Nan::Wins) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(best) : "f"(packet.get(i)));
      } else {
        best = fmaxf(best, packet.get(i));
      }
    }
    return key_of<kNan>(best);
  } else {
    Key<T> best = key_of<kNan>(packet.get(0));
    for (int i = 1; i < kCount; ++i) best = std::max(best, key_of<kNan>(packet.get(i)));
    return best;
  }
}

/// One thread's share of `count` packets, `step` apart. It keeps the best packet, and looks
/// inside it only at the end.
template <Nan kNan, class T, int kCount>
__device__ Best<T> scan_packets(const cuda::Packet<T, kCount>* packets, int64_t step,
                                uint32_t count, uint32_t lane, uint32_t lanes) {
  using Packet = cuda::Packet<T, kCount>;
  Best<T> best;
  Packet winner{};
  for (uint32_t first = lane; first < count; first += kLoadsInFlight * lanes) {
    // Past the end it reads the last packet again, which changes nothing and needs no branch.
    const auto index = [&](uint32_t i) { return min(first + i * lanes, count - 1); };
    Packet loaded[kLoadsInFlight];
#pragma unroll
    for (uint32_t i = 0; i < kLoadsInFlight; ++i) loaded[i] = packets[index(i) * step];
#pragma unroll
    for (uint32_t i = 0; i < kLoadsInFlight; ++i) {
      const Key<T> key = packet_key<kNan>(loaded[i]);
      if (key > best.key || (i == 0 && first == lane)) {
        best = {key, index(i)};
        winner = loaded[i];
      }
    }
  }
  if (kCount > 1 && lane < count) {
    uint32_t within = kCount - 1;
#pragma unroll
    for (int i = kCount - 2; i >= 0; --i) {
      if (key_of<kNan>(winner.get(i)) == best.key) within = i;
    }
    best.index = best.index * kCount + within;
  }
  return best;
}

/// One thread's share of `length` elements. With kCount > 1 they are contiguous, and those outside
/// the aligned packets are read one by one.
template <Nan kNan, int kCount, class T>
__device__ Best<T> scan_part(const T* values, int64_t step, uint32_t length, uint32_t lane,
                             uint32_t lanes) {
  using Packet = cuda::Packet<T, kCount>;
  if constexpr (kCount == 1) {
    return scan_packets<kNan>(reinterpret_cast<const Packet*>(values), step, length, lane, lanes);
  } else {
    const auto misfit =
        static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(values) % sizeof(Packet));
    const uint32_t head = min(misfit / uint32_t{sizeof(T)}, length);
    const uint32_t packets = (length - head) / kCount;
    Best<T> best =
        scan_packets<kNan>(reinterpret_cast<const Packet*>(values + head), 1, packets, lane, lanes);
    if (lane < packets) best.index += head;
    // From the far end of the team, whose threads had the fewest packets.
#pragma unroll 1
    for (uint32_t i = lanes - 1 - lane; i < length - packets * kCount; i += lanes) {
      const uint32_t index = i < head ? i : i + packets * kCount;
      best.merge({key_of<kNan>(values[index]), index});
    }
    return best;
  }
}

}  // namespace samebits::ops::argmax
