#include "dist/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <sstream>

#include "core/slice.h"

namespace samebits::dist {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

/// Null if it fails.
std::shared_ptr<std::byte> map(const Descriptor& file, int64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);  // A hint.
  return {static_cast<std::byte*>(memory), [bytes](std::byte* first) { munmap(first, bytes); }};
}

/// A rank's offer is a path, a random name and a size. On another host the path leads elsewhere or
/// nowhere, so it is opened only if it has that name.
std::shared_ptr<std::byte> map_offer(const std::string& offer) {
  std::string path;
  std::string name;
  int64_t bytes = 0;
  std::istringstream(offer) >> path >> name >> bytes;
  std::error_code error;
  if (std::filesystem::read_symlink(path, error).string().find(name) == std::string::npos)
    return nullptr;
  return map(Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC)), bytes);
}

}  // namespace

struct SharedMemory::Block {
  std::vector<std::shared_ptr<std::byte>> of_ranks;
  std::span<std::byte> own;
};

std::shared_ptr<void> SharedMemory::allocate(const Check& check, Transport& transport,
                                             int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  std::random_device random;
  const std::string name = fmt::format("samebits-{:08x}{:08x}", random(), random());
  const Descriptor file(memfd_create(name.c_str(), MFD_CLOEXEC));
  // Taking the pages now makes a shortage an error, and not a signal at some later write.
  const auto own = posix_fallocate(file.get(), 0, bytes) == 0 ? map(file, bytes) : nullptr;
  const auto offers = transport.all_gather(
      check, own ? fmt::format("/proc/{}/fd/{} {} {}", getpid(), file.get(), name, bytes) : "");
  if (std::ranges::any_of(offers, &std::string::empty)) throw std::bad_alloc();

  const auto block = std::make_shared<Block>(Block{{}, {own.get(), static_cast<size_t>(bytes)}});
  for (int rank = 0; rank < transport.size(); ++rank)
    block->of_ranks.push_back(rank == transport.rank() ? own : map_offer(offers[rank]));
  const bool maps_all = std::ranges::count(block->of_ranks, nullptr) == 0;
  if (std::ranges::any_of(transport.all_gather(check, maps_all ? "mapped" : ""),
                          &std::string::empty))
    return own;

  std::erase_if(blocks_, [](const auto& entry) { return entry.second.expired(); });
  blocks_[next_block_++] = block;
  return {block, own.get()};
}

SharedMemory::Place SharedMemory::find(const MutableView& array) const {
  for (const auto& [number, weak] : blocks_) {
    const auto block = weak.lock();
    if (!block) continue;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(array.data) - reinterpret_cast<uintptr_t>(block->own.data());
    if (offset < block->own.size())
      return {number, static_cast<int64_t>(offset), array.shape, array.strides};
  }
  return {};
}

MutableView SharedMemory::view(int rank, const Place& place, DType dtype) const {
  return {blocks_.at(place.block).lock()->of_ranks[rank].get() + place.offset, dtype, place.shape,
          place.strides};
}

}  // namespace samebits::dist
