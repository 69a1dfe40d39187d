// Carries out a schedule. Where the ranks can reach each other's results, copies go straight there.
// Otherwise a stage goes in rounds, each with its share of every piece. On one host they pass
// through mailboxes. Messages pass through two halves of the scratch: one is unpacked while the
// other travels, and a piece that is dense needs no packing.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/row_copy.h"
#include "core/scratch.h"
#include "cuda/event.h"
#include "dist/planner.h"
#include "dist/sum.h"
#include "dist/transport.h"

namespace samebits::dist {

class Executor {
 public:
  Executor(const Site& site, Communicator communicator, const Placed& src, const Placed& dst,
           DType dtype, int64_t max_scratch);
  ~Executor();

  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Throws unless the arrays suit the schedule.
  void check_arrays(const Check& check, const View& x, const View& out) const;
  void run(const Check& check, const View& x, const MutableView& out, const Context& context);

  std::vector<std::string> steps() const;
  int64_t bytes_sent() const;
  int64_t scratch_bytes() const { return 2 * half_bytes_; }

 private:
  enum class Route : uint8_t { Mailboxes, AllGather, Messages };

  /// How a stage goes in rounds. Every rank comes to the same answer.
  struct Pace {
    int64_t rounds;
    Route route;
  };

  /// One half of the scratch, and what is in it.
  struct Round {
    std::byte* memory = nullptr;
    Exchange exchange;
    /// Where each received piece's elements are, unless they are in their place.
    std::vector<const std::byte*> landed;
  };

  struct Arrays {
    Held<const void> from;
    Held<void> to;
  };

  Pace pace_for(const Stage& stage, int64_t max_scratch) const;
  int64_t rounds_for(int64_t elements, int64_t room) const;
  int64_t slot_bytes(int64_t elements) const { return ceil_div(elements * dtype_.size(), 16) * 16; }
  /// An outbox starts with the offset of each rank's piece in it.
  static int64_t directory_bytes(int64_t ranks) { return ceil_div(ranks * 4, 64) * 64; }
  bool is_always_direct(const Stage& stage) const;
  int64_t scratch_for(const Stage& stage, Pace pace) const;
  int64_t bytes_sent(const Stage& stage) const;

  /// Adds copies between a range of a box and dense memory.
  void add_packing(const Held<const void>& from, const Box& box, Range range, std::byte* to);
  void add_unpacking(const std::byte* from, const Held<void>& to, const Box& box, Range range);

  void lay_out_gather(const Stage& stage, const Arrays& arrays, int64_t rounds, int64_t number);
  void lay_out_messages(const Stage& stage, const Arrays& arrays, int64_t rounds, int64_t number);

  template <class Backend>
  void flush_copies(const Backend& backend, int64_t job_bytes = 0);
  template <class Backend>
  void place(const Backend& backend, const Stage& stage, const Arrays& arrays, Pace pace,
             int64_t number);
  template <class Backend>
  void pass_messages(const Backend& backend, const Site& site, const Stage& stage,
                     const Arrays& arrays, Pace pace);
  void pass_through_mailboxes(const Site& site, const Stage& stage, const Arrays& arrays,
                              Pace pace);
  template <class Backend>
  void write_directly(const Backend& backend, const Stage& stage, const Held<const void>& from,
                      std::span<const MutableView> results);

  Communicator communicator_;
  int rank_;
  DType dtype_;
  Device device_;
  Placed dst_;
  Schedule schedule_;
  uint64_t purpose_;  ///< Equal on ranks that run the same reshard, and unlikely to be otherwise.
  std::vector<Pace> paces_;
  int64_t half_bytes_ = 0;
  std::optional<Scratch> scratch_;
  /// The end of the last run on a stream other than the one that will free the scratch.
  std::optional<cuda::Event> run_elsewhere_;
  std::array<Round, 2> rounds_;
  std::vector<RowCopy> copies_;
};

}  // namespace samebits::dist
