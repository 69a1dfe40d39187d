#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "samebits/context.h"

namespace samebits {

/// Memory for the length of one call, from a back end's allocator.
class Scratch {
 public:
  template <class Backend>
  Scratch(const Backend& backend, int64_t bytes)
      : allocator_(backend.allocator()),
        device_(backend.device()),
        stream_(backend.stream()),
        bytes_(static_cast<size_t>(bytes)),
        memory_(allocator_.allocate(bytes_, device_, stream_)) {
    if (memory_ == nullptr) throw std::bad_alloc();
  }

  ~Scratch() { allocator_.deallocate(memory_, bytes_, device_, stream_); }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T = std::byte>
  T* get() const {
    return static_cast<T*>(memory_);
  }

  Stream stream() const { return stream_; }

 private:
  Allocator& allocator_;
  Device device_;
  Stream stream_;
  size_t bytes_;
  void* memory_;
};

/// Several arrays of 8-byte elements, in one allocation.
template <size_t N>
class ScratchArrays {
 public:
  template <class Backend>
  ScratchArrays(const Backend& backend, const std::array<int64_t, N>& lengths)
      : ends_(accumulate(lengths)), memory_(backend, 8 * std::max<int64_t>(ends_.back(), 1)) {}

  /// Null for an empty array.
  template <class T = int64_t>
  T* get(size_t array) const {
    const int64_t begin = array == 0 ? 0 : ends_[array - 1];
    return begin == ends_[array] ? nullptr : reinterpret_cast<T*>(memory_.get<int64_t>() + begin);
  }

 private:
  static std::array<int64_t, N> accumulate(std::array<int64_t, N> lengths) {
    int64_t end = 0;
    for (int64_t& length : lengths) {
      // No memory is this large, and sums of such lengths would overflow.
      if (length > int64_t{1} << 52) throw std::bad_alloc();
      length = end += length + length % 2;
    }
    return lengths;
  }

  std::array<int64_t, N> ends_;
  Scratch memory_;
};

}  // namespace samebits
