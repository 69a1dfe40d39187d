#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/floats.h"
#include "core/portable.h"
#include "cuda/launch.cuh"

namespace samebits::cuda {

/// Elements that one instruction loads or stores, or two if they are more than 16 bytes. Narrow
/// ones stay packed in words: as an array, each would take a register of its own.
template <class T, int kCount>
struct alignas(std::min<size_t>(sizeof(T) * kCount, 16)) Packet {
  static constexpr bool kIsPacked = sizeof(T) < 4 && sizeof(T) * kCount >= 4;
  static constexpr int kPerWord = kIsPacked ? 4 / sizeof(T) : 1;
  static constexpr int kWords = kCount / kPerWord;

  /// `round_to<T>` of each value. 16-bit floats convert in pairs.
  template <class Real>
  static __device__ Packet rounded(const Real (&values)[kCount]) {
    Packet packet;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (!kIsPacked) {
        packet.words[i] = round_to<T>(values[i]);
      } else if constexpr (std::is_same_v<T, Float16>) {
        packet.words[i] = bit_copy<uint32_t>(__floats2half2_rn(values[2 * i], values[2 * i + 1]));
      } else {
        packet.words[i] =
            bit_copy<uint32_t>(__floats2bfloat162_rn(values[2 * i], values[2 * i + 1]));
      }
    }
    return packet;
  }

  /// `narrow<T>` of each value.
  template <class Real>
  static __device__ Packet narrowed(const Real (&values)[kCount]) {
    Packet packet = rounded(values);
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kIsPacked) {
        constexpr bool kIsHalf = std::is_same_v<T, Float16>;
        using Raw = std::conditional_t<kIsHalf, __half2_raw, __nv_bfloat162_raw>;
        const std::conditional_t<kIsHalf, __half2, __nv_bfloat162> pair =
            bit_copy<Raw>(packet.words[i]);
        const uint32_t nans = __hneu2_mask(pair, pair);
        packet.words[i] = (packet.words[i] & ~nans) | (Format<T>::kNan * 0x10001U & nans);
      } else {
        packet.words[i] = narrow<T>(values[i]);
      }
    }
    return packet;
  }

  __device__ T get(int i) const {
    if constexpr (kIsPacked) {
      return bit_copy<T>(static_cast<Bits>(words[i / kPerWord] >> shift(i)));
    } else {
      return words[i];
    }
  }

  /// Once for each element, of a packet that starts as zeros.
  __device__ void set(int i, T value) {
    if constexpr (kIsPacked) {
      words[i / kPerWord] |= uint32_t{bit_copy<Bits>(value)} << shift(i);
    } else {
      words[i] = value;
    }
  }

  __device__ void store(void* address) const {
    if constexpr (sizeof(Packet) == 16) {
      // The compiler may split an assignment into four stores.
      const auto value = bit_copy<uint4>(*this);
      asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(value.x),
                   "r"(value.y), "r"(value.z), "r"(value.w)
                   : "memory");
    } else {
      *static_cast<Packet*>(address) = *this;
    }
  }

  /// For a whole warp whose packets are consecutive. Lanes that have 32 bytes swap halves, so that
  /// each store fills whole sectors: half sectors would double the work of L2.
  __device__ void store_with_warp(void* address) const {
    if constexpr (sizeof(Packet) == 32 && kWords == 4) {
      const bool is_odd = threadIdx.x % 2 != 0;
      Packet<T, 2> first{};
      Packet<T, 2> second{};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const T other = __shfl_xor_sync(kWholeWarp, is_odd ? words[i] : words[2 + i], 1);
        first.words[i] = is_odd ? other : words[i];
        second.words[i] = is_odd ? words[2 + i] : other;
      }
      std::byte* to = static_cast<std::byte*>(address) - (is_odd ? 16 : 0);
      first.store(to);
      second.store(to + 32);
    } else {
      store(address);
    }
  }

  std::conditional_t<kIsPacked, uint32_t, T> words[kWords];

 private:
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
  static __device__ int shift(int i) { return i % kPerWord * (32 / kPerWord); }
};

}  // namespace samebits::cuda
