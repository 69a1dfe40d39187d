#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/check.h"
#include "dist/mailboxes.h"
#include "samebits/communicator.h"
#include "samebits/context.h"

namespace samebits::dist {

/// Contiguous bytes, at least one and fewer than 2^31, for or from another rank.
struct Message {
  int peer;
  std::byte* data;
  int64_t bytes;
};

/// At most one message each way for a peer, or else an all-gather.
struct Exchange {
  std::vector<Message> sends;
  std::vector<Message> receives;
  /// If set, it has a slot for each rank, and this rank's is filled.
  std::byte* gathered = nullptr;
  int64_t slot_bytes = 0;
};

/// Who calls, and where its arrays are.
struct Site {
  const Check& check;
  Device device;
  const Context& context;
};

[[noreturn]] inline void refuse_other_calls(const Check& check) {
  check.value_error("the same call on every rank", "others");
}

inline std::shared_ptr<void> heap_memory(int64_t bytes) {
  return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
}

/// How one rank reaches the others. Every operation is collective. A lost rank ends in an exception
/// or ends the job.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Every rank's message, in rank order.
  virtual std::vector<std::string> all_gather(const Check& check, const std::string& message) = 0;

  /// The exchange and its memory are left alone until `finish`, after which the stream's later work
  /// sees it done. One is under way at a time.
  virtual void start(const Site& site, const Exchange& exchange) = 0;
  virtual void finish(const Site& site) = 0;

  /// If all ranks are processes of one host, a faster way for host memory.
  virtual Mailboxes* mailboxes() { return nullptr; }

  /// Every rank's `out`, once all are ready to be written, if the ranks can reach them all.
  /// Otherwise none, on every rank. They last until the next call of this. Ranks that could
  /// reach them all throw unless they give the same `purpose`.
  virtual std::span<const MutableView> share(const Site& site, uint64_t purpose, const View& x,
                                             const MutableView& out) = 0;
  /// A barrier, after which the writes to shared results are seen. It then throws `failure`, if
  /// set.
  virtual void settle(const Site& site, std::exception_ptr failure) = 0;
  virtual bool always_shares(Device /*device*/) const { return false; }

  /// Host memory that `share` can use.
  virtual std::shared_ptr<void> allocate(const Check& check, int64_t bytes) = 0;
};

}  // namespace samebits::dist
