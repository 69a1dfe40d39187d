// Lets the processes of one host swap bytes with no system call: each fills its own outbox, and
// reads the others'. A rank has two, used in turn, so one barrier a swap is enough.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/check.h"
#include "samebits/communicator.h"

namespace samebits::dist {

class Mailboxes {
 public:
  /// An outbox stays in the cache between its writer and its readers.
  static constexpr int64_t kOutboxBytes = 256 << 10;
  static constexpr int64_t kHeaderBytes = 128;
  static constexpr int64_t kBytes = kHeaderBytes + 2 * kOutboxBytes;

  /// Is called while a rank waits, with the time so far and whether the other has ended. It may
  /// throw.
  using Pause = std::function<void(const Check&, Timeout, bool has_ended)>;

  /// Every rank's kBytes, which start as zeros.
  Mailboxes(std::vector<std::shared_ptr<std::byte>> of_ranks, int rank, Pause pause);

  /// What this rank shows at the next swap. Every swap starts here.
  std::byte* outbox(const Check& check) const;
  /// A swap: it waits until every rank has filled its outbox. All throw unless they give the same
  /// `purpose`.
  void meet(const Check& check, uint64_t purpose);
  /// What a rank showed at the last swap. It lasts until this rank's next.
  const std::byte* inbox(int rank) const { return box(rank, swaps_); }

 private:
  std::byte* box(int rank, uint64_t swap) const {
    return of_ranks_[rank].get() + kHeaderBytes + swap % 2 * kOutboxBytes;
  }

  struct Header {
    std::atomic<uint64_t> swaps;
    std::atomic<int> process;
    std::array<uint64_t, 2> purposes;
  };

  Header& header(int rank) const { return *reinterpret_cast<Header*>(of_ranks_[rank].get()); }

  std::vector<std::shared_ptr<std::byte>> of_ranks_;
  int rank_;
  Pause pause_;
  uint64_t swaps_ = 0;
  bool is_in_step_ = true;
};

}  // namespace samebits::dist
