#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <set>

#include "cuda/backend.h"
#include "cuda/event.h"

namespace samebits::cuda {

/// Page-locked host memory, which a GPU writes to without making the host wait. Locking pages is
/// slow, so blocks come from a pool, and go back to it.
class PinnedBlock {
 public:
  PinnedBlock(const Cuda& backend, int64_t bytes);
  ~PinnedBlock();

  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;

  std::byte* data() const { return data_; }

  /// Calls `queue()`, which queues writes. The block isn't handed out again until they are done.
  template <class Queue>
  void write(const Cuda& backend, Queue queue) {
    is_written_ = false;
    try {
      queue();
      loan_.front().written = Event(backend);
    } catch (...) {
      backend.wait();  // No event marks the end of those that were queued.
      throw;
    }
  }

  /// Waits for the last write.
  void wait() const {
    const std::optional<Event>& written = loan_.front().written;
    if (is_written_ || !written) return;
    written->wait();
    is_written_ = true;
  }

 private:
  class Pool;

  struct Span {
    auto operator<=>(const Span&) const = default;

    int64_t bytes;
    std::byte* slab;
    int64_t offset;
  };
  using Spans = std::set<Span>;

  struct Loan {
    Spans::node_type span;  ///< Empty for a block that isn't the pool's.
    std::optional<Event> written;
  };

  std::list<Loan> loan_;  ///< Just one, which the pool takes over without allocating.
  std::byte* data_ = nullptr;
  mutable std::atomic<bool> is_written_ = false;
};

}  // namespace samebits::cuda
