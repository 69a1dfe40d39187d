#include "checkpoint/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "checkpoint/errors.h"

namespace samebits::checkpoint {
namespace {

[[noreturn]] void refuse_with_errno() { refuse("{}", std::generic_category().message(errno)); }

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_.get() < 0) refuse_with_errno();
  struct stat status{};
  if (fstat(descriptor_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    refuse("it isn't a regular file");
  }
  size_ = status.st_size;
}

File::~File() {
  if (mapping_ != nullptr) munmap(mapping_, size_);
}

void File::read(int64_t offset, std::span<std::byte> buffer) const {
  while (!buffer.empty()) {
    const ssize_t count = pread(descriptor_.get(), buffer.data(), buffer.size(), offset);
    if (count < 0) refuse_with_errno();
    if (count == 0) refuse("the file got shorter while it was being read");
    buffer = buffer.subspan(count);
    offset += count;
  }
}

std::string File::text(int64_t offset, int64_t count) const {
  std::string bytes(std::clamp<int64_t>(size_ - offset, 0, count), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

const std::byte* File::mapping() const {
  std::call_once(is_mapped_, [&] {
    void* address = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_.get(), 0);
    if (address == MAP_FAILED) refuse_with_errno();
    mapping_ = address;
  });
  return static_cast<const std::byte*>(mapping_);
}

}  // namespace samebits::checkpoint
