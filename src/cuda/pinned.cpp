#include "cuda/pinned.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

namespace samebits::cuda {
namespace {

/// Blocks up to this size are cut from slabs, which are kept. Larger ones are freed after use.
constexpr int64_t kSlabBytes = 4 << 20;
constexpr int64_t kSmallestBlock = 64;

std::byte* lock_pages(const Cuda& backend, int64_t bytes) {
  void* memory = nullptr;
  backend.check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "cudaHostAlloc");
  return static_cast<std::byte*>(memory);
}

}  // namespace

/// A buddy allocator: halves merge again, so the pool stays as large as its busiest moment. A span
/// keeps its node while it is lent, so that giving it back can't run out of memory.
class PinnedBlock::Pool {
 public:
  /// Never destroyed: fingerprints may outlive static objects, and the CUDA runtime.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  Spans::node_type take(const Cuda& backend, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    for (; !returned_.empty(); returned_.pop_front()) {
      Loan& oldest = returned_.front();
      if (oldest.written && !oldest.written->is_done()) break;
      release(std::move(oldest.span));
    }
    auto found = idle_.lower_bound({bytes, nullptr, 0});
    if (found == idle_.end()) found = add_slab(backend);
    while (found->bytes > bytes) found = halve(found);
    return idle_.extract(found);
  }

  void give_back(std::list<Loan>& loan) {
    const std::scoped_lock lock(mutex_);
    returned_.splice(returned_.end(), loan);
  }

 private:
  Spans::iterator add_slab(const Cuda& backend) {
    std::byte* slab = lock_pages(backend, kSlabBytes);
    try {
      return idle_.insert({kSlabBytes, slab, 0}).first;
    } catch (...) {
      cudaFreeHost(slab);
      throw;
    }
  }

  /// Returns the first half.
  Spans::iterator halve(Spans::iterator whole) {
    const int64_t half = whole->bytes / 2;
    idle_.insert({half, whole->slab, whole->offset + half});
    auto first = idle_.extract(whole);
    first.value().bytes = half;
    return idle_.insert(std::move(first)).position;
  }

  void release(Spans::node_type node) {
    auto& [bytes, slab, offset] = node.value();
    for (; idle_.erase({bytes, slab, offset ^ bytes}) != 0; bytes *= 2) offset &= ~bytes;
    idle_.insert(std::move(node));
  }

  std::mutex mutex_;
  Spans idle_;
  std::list<Loan> returned_;  ///< Oldest first. The GPU may still be writing to these.
};

PinnedBlock::PinnedBlock(const Cuda& backend, int64_t bytes) : loan_(1) {
  if (bytes > kSlabBytes) {
    data_ = lock_pages(backend, bytes);
    return;
  }
  const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kSmallestBlock)));
  const auto& span = loan_.front().span = Pool::instance().take(backend, size);
  data_ = span.value().slab + span.value().offset;
}

PinnedBlock::~PinnedBlock() {
  if (loan_.front().span.empty()) {
    cudaFreeHost(data_);  // It waits for the device.
  } else {
    Pool::instance().give_back(loan_);
  }
}

}  // namespace samebits::cuda
