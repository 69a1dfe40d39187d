// Copies rows of bytes at memory speed, on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/prefetch.h"

namespace samebits::cpu {

/// Streaming stores bypass the cache, and so don't read the lines that they overwrite.
enum class Stores : uint8_t { Cached, Streaming };

/// The right kind for a job that writes this much in all. `sample` is somewhere in its midst.
Stores stores_for(int64_t bytes, const void* sample);

/// Makes this thread's stores visible to the others. Call it after the thread's last row.
void finish(Stores stores);

/// `count` rows of `width` bytes to write, `step` bytes apart.
struct RowBlock {
  std::byte* first;
  int64_t step;
  int64_t count;
  int64_t width;
  Stores stores;
};

void copy_rows(const RowBlock& to, const std::byte* from, int64_t from_step);

/// Puts `count` elements that are `step` apart side by side in `tile`, and returns that.
template <class T>
const T* pack_run(const T* first, int64_t step, int64_t count, T* tile) {
  constexpr int64_t kSize = sizeof(T);
  copy_rows({reinterpret_cast<std::byte*>(tile), kSize, count, kSize, Stores::Cached},
            reinterpret_cast<const std::byte*>(first), step * kSize);
  return tile;
}

/// Row i comes from `from[i]`.
void gather_rows(const RowBlock& to, const std::byte* const* from, Prefetcher prefetch);

}  // namespace samebits::cpu
