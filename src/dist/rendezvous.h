#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cuda/event.h"
#include "dist/transport.h"

namespace samebits::dist {

/// What a thread shows the others when they meet. Each kind of meeting sets a few members.
struct Offer {
  std::optional<std::string> message{};
  uint64_t purpose = 0;
  std::optional<View> x{};
  std::optional<MutableView> out{};
  const Exchange* exchange = nullptr;
  Device device{};
  cuda::Event progress{};  ///< On a GPU, the rank's work so far.
  std::exception_ptr failure{};
};

/// A barrier at which the threads of one process swap offers.
class Rendezvous {
 public:
  /// While ranks read each other's memory, none may leave early, even if the group is closed.
  /// They then wait for all that are still running.
  enum class OnClose : uint8_t { Throw, KeepWaiting };

  explicit Rendezvous(int size)
      : offers_{std::vector<Offer>(size), std::vector<Offer>(size)},
        is_waiting_(size),
        has_left_(size) {}

  int size() const { return static_cast<int>(is_waiting_.size()); }

  /// Waits for every rank, and returns their offers, which last until this rank's next meeting.
  /// Either all ranks return or none does.
  std::span<const Offer> meet(const Check& check, int rank, Offer offer, OnClose on_close);

  /// Fails the meeting in progress and all later ones. The first reason stands.
  void close(const std::string& reason);
  /// Closes it, for a rank that will meet no more.
  void leave(int rank, const std::string& reason);

 private:
  bool has_stragglers() const;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<std::vector<Offer>, 2> offers_;  ///< Used in turn.
  std::vector<bool> is_waiting_;
  std::vector<bool> has_left_;
  int arrived_ = 0;
  uint64_t meetings_ = 0;
  std::string closed_because_;
};

}  // namespace samebits::dist
