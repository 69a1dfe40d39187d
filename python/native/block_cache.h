#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <vector>

namespace samebits::python {

/// Keeps a few large blocks that results have finished with. `malloc` would give their pages back
/// to the system, and filling new ones takes twice as long. The GIL guards it.
class BlockCache {
 public:
  static constexpr size_t kLeastBytes = 4 << 20;
  static constexpr size_t kMostBytes = 256 << 20;

  void* allocate(size_t bytes) {
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), [&](void* block) {
      return malloc_usable_size(block) >= bytes && malloc_usable_size(block) <= bytes + bytes / 4;
    });
    if (found == blocks_.rend()) {
      // Sizes have moved on, so what is kept would only add to the peak.
      trim(bytes < kMostBytes ? kMostBytes - bytes : 0);
      return malloc(bytes);
    }
    void* block = *found;
    blocks_.erase(std::next(found).base());
    bytes_ -= malloc_usable_size(block);
    return block;
  }

  void release(void* block) noexcept {
    const size_t bytes = malloc_usable_size(block);
    if (bytes < kLeastBytes || bytes > kMostBytes) return free(block);
    trim(kMostBytes - bytes);
    blocks_.push_back(block);
    bytes_ += bytes;
  }

  BlockCache() { blocks_.reserve(kMostBytes / kLeastBytes); }

 private:
  void trim(size_t kept_bytes) {
    while (bytes_ > kept_bytes) {
      bytes_ -= malloc_usable_size(blocks_.front());
      free(blocks_.front());
      blocks_.erase(blocks_.begin());
    }
  }

  std::vector<void*> blocks_;  ///< Oldest first.
  size_t bytes_ = 0;
};

}  // namespace samebits::python
