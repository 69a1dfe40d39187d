#include "dist/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <sstream>

#include "core/descriptor.h"
#include "core/slice.h"

namespace samebits::dist {
namespace {

constexpr int64_t kHugePage = 2 << 20;

/// Null if it fails. It starts on a huge page's boundary, so that those can back it.
std::shared_ptr<std::byte> map(const Descriptor& file, int64_t bytes) {
  const int64_t reserved = bytes + kHugePage;
  void* range = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) return nullptr;
  const std::shared_ptr<std::byte> memory(
      static_cast<std::byte*>(range) + -reinterpret_cast<uintptr_t>(range) % kHugePage,
      [=](std::byte*) { munmap(range, reserved); });
  const void* mapped =
      mmap(memory.get(), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0);
  return mapped == MAP_FAILED ? nullptr : memory;
}

/// Null if it fails.
std::shared_ptr<std::byte> fill_and_map(const Descriptor& file, int64_t bytes) {
  // Taking the pages now makes a shortage an error, and not a signal at some later write.
  auto memory = posix_fallocate(file.get(), 0, bytes) == 0 ? map(file, bytes) : nullptr;
  // A hint, since Linux 6.1. Shared memory gets no huge pages otherwise.
  constexpr int kCollapse = 25;
  if (memory) madvise(memory.get(), bytes / kHugePage * kHugePage, kCollapse);
  return memory;
}

/// A rank's offer is a path, a random name and a size. On another host the path leads elsewhere or
/// nowhere, so it is opened only if it has that name.
std::shared_ptr<std::byte> map_offer(const std::string& offer) {
  std::string path;
  std::string name;
  int64_t bytes = 0;
  std::istringstream(offer) >> path >> name >> bytes;
  std::error_code error;
  if (!std::filesystem::read_symlink(path, error).string().contains(name)) return nullptr;
  return map(Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC)), bytes);
}

}  // namespace

std::vector<std::shared_ptr<std::byte>> map_each_others(const Check& check, Transport& transport,
                                                        int64_t bytes) {
  const char* setting = getenv("SAMEBITS_SHARED_MEMORY");
  const bool is_allowed = setting == nullptr || std::string_view(setting) != "0";
  std::random_device random;
  const std::string name = fmt::format("samebits-{:08x}{:08x}", random(), random());
  const Descriptor file(memfd_create(name.c_str(), MFD_CLOEXEC));
  // Nothing limits such a file, so filling too large a one would get a process killed.
  const bool fits = bytes <= sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / transport.size();
  const auto own = is_allowed && fits ? fill_and_map(file, bytes) : nullptr;
  const auto offers = transport.all_gather(
      check, own ? fmt::format("/proc/{}/fd/{} {} {}", getpid(), file.get(), name, bytes) : "");
  if (std::ranges::any_of(offers, &std::string::empty)) return {};

  std::vector<std::shared_ptr<std::byte>> of_ranks;
  for (int rank = 0; rank < transport.size() && (rank == 0 || of_ranks.back()); ++rank)
    of_ranks.push_back(rank == transport.rank() ? own : map_offer(offers[rank]));
  const auto answers = transport.all_gather(check, of_ranks.back() ? "mapped" : "");
  if (std::ranges::any_of(answers, &std::string::empty)) return {};
  return of_ranks;
}

struct SharedMemory::Block {
  std::vector<std::shared_ptr<std::byte>> of_ranks;
  std::span<std::byte> own;
};

std::shared_ptr<void> SharedMemory::allocate(const Check& check, Transport& transport,
                                             int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  auto of_ranks = map_each_others(check, transport, bytes);
  if (of_ranks.empty()) return heap_memory(bytes);
  const std::span own(of_ranks[transport.rank()].get(), bytes);
  const auto block = std::make_shared<Block>(Block{std::move(of_ranks), own});
  std::erase_if(blocks_, [](const auto& entry) { return entry.second.expired(); });
  blocks_[next_block_++] = block;
  return {block, own.data()};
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
