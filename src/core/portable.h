#pragma once

#include <cstdint>
#include <cstring>

// Marks arithmetic that both back ends compile. Forced inlining lets each Highway target
// vectorise it with its own instructions, as long as its inner loops are unrolled.
#ifdef __CUDACC__
#define SAMEBITS_SHARED __host__ __device__ __forceinline__
#define SAMEBITS_UNROLL
#else
#define SAMEBITS_SHARED __attribute__((always_inline)) inline
#define SAMEBITS_UNROLL _Pragma("GCC unroll 16")
#endif

namespace samebits {

#ifdef __CUDA_ARCH__
inline constexpr bool kOnGpu = true;
#else
inline constexpr bool kOnGpu = false;
#endif

SAMEBITS_SHARED constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

/// Where part `part` begins when `count` items are cut in `parts`. The first parts get one more.
constexpr int64_t even_cut(int64_t count, int64_t parts, int64_t part) {
  return part * (count / parts) + (part < count % parts ? part : count % parts);
}

/// Reads host memory of any alignment.
template <class T>
SAMEBITS_SHARED T load(const void* address) {
  T value;
  memcpy(&value, address, sizeof(T));
  return value;
}

template <class T>
SAMEBITS_SHARED void store(void* address, T value) {
  memcpy(address, &value, sizeof(T));
}

/// An array's element is aligned on a GPU, where `load` and `store` would go byte by byte.
template <class T>
SAMEBITS_SHARED T load_element(const T* address) {
  if constexpr (kOnGpu) return *address;
  return load<T>(address);
}

template <class T>
SAMEBITS_SHARED void store_element(T* address, T value) {
  if constexpr (kOnGpu) {
    *address = value;
  } else {
    store(address, value);
  }
}

SAMEBITS_SHARED void add_atomically(int64_t& total, int64_t value) {
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(&total), value);
#else
  __atomic_fetch_add(&total, value, __ATOMIC_RELAXED);
#endif
}

/// `std::bit_cast`, which device code lacks.
template <class To, class From>
SAMEBITS_SHARED To bit_copy(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&from);
}

}  // namespace samebits
