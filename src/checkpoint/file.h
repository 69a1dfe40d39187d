#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>

#include "core/descriptor.h"

namespace samebits::checkpoint {

/// A regular file, open for threads to read at once.
class File {
 public:
  explicit File(std::filesystem::path path);
  ~File();

  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }

  /// Fills the buffer, or throws. A copy into the cache is faster than the page faults of a
  /// mapping.
  void read(int64_t offset, std::span<std::byte> buffer) const;

  /// Up to `count` bytes, fewer if the file ends.
  std::string text(int64_t offset, int64_t count) const;

  /// The whole file, for reads that jump about.
  const std::byte* mapping() const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
  mutable std::once_flag is_mapped_;
  mutable void* mapping_ = nullptr;
};

}  // namespace samebits::checkpoint
