#include "dist/rendezvous.h"

#include <utility>

namespace samebits::dist {

std::span<const Offer> Rendezvous::meet(const Check& check, int rank, Offer offer,
                                        OnClose on_close) {
  std::unique_lock lock(mutex_);
  const auto gives_up = [&] {
    return !closed_because_.empty() && (on_close == OnClose::Throw || !has_stragglers());
  };
  const uint64_t meeting = meetings_;
  std::vector<Offer>& offers = offers_.at(meeting % 2);
  if (!gives_up()) {
    if (is_waiting_[rank]) {
      check.value_error("one collective at a time on a communicator", "two from different threads");
    }
    is_waiting_[rank] = true;
    // The old offer may hold a Python exception, which must not go while the mutex is held.
    std::swap(offers[rank], offer);
    if (++arrived_ == size()) {
      is_waiting_.assign(arrived_, false);
      arrived_ = 0;
      ++meetings_;
    }
    if (meetings_ != meeting || !closed_because_.empty()) changed_.notify_all();
    changed_.wait(lock, [&] { return meetings_ != meeting || gives_up(); });
  }
  if (meetings_ == meeting) {
    throw Error(Error::Kind::Runtime, fmt::format("{}: {}", check.op(), closed_because_));
  }
  return offers;
}

void Rendezvous::close(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (closed_because_.empty()) closed_because_ = reason;
  changed_.notify_all();
}

void Rendezvous::leave(int rank, const std::string& reason) {
  {
    const std::scoped_lock lock(mutex_);
    has_left_[rank] = true;
  }
  close(reason);
}

bool Rendezvous::has_stragglers() const {
  for (int rank = 0; rank < size(); ++rank) {
    if (!is_waiting_[rank] && !has_left_[rank]) return true;
  }
  return false;
}

}  // namespace samebits::dist
