#include "dist/mailboxes.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <utility>

#include "dist/transport.h"

namespace samebits::dist {
namespace {

/// Unlike a signal, this tells a process from one that has ended and not been reaped.
bool has_ended(int process) {
  std::array<char, 32> path{};
  snprintf(path.data(), path.size(), "/proc/%d/exe", process);
  return process != 0 && access(path.data(), F_OK) != 0 && errno == ENOENT;
}

}  // namespace

Mailboxes::Mailboxes(std::vector<std::shared_ptr<std::byte>> of_ranks, int rank, Pause pause)
    : of_ranks_(std::move(of_ranks)), rank_(rank), pause_(std::move(pause)) {
  header(rank).process = getpid();
}

std::byte* Mailboxes::outbox(const Check& check) const {
  // After a failed wait, a late rank would take our next message for one that it missed.
  if (!is_in_step_)
    throw Error(Error::Kind::Runtime, fmt::format("{}: an earlier call lost a rank", check.op()));
  return box(rank_, swaps_ + 1);
}

void Mailboxes::meet(const Check& check, uint64_t purpose) {
  using namespace std::chrono_literals;
  is_in_step_ = false;
  const size_t turn = ++swaps_ % 2;
  header(rank_).purposes.at(turn) = purpose;
  header(rank_).swaps.store(swaps_, std::memory_order_release);
  const auto start = std::chrono::steady_clock::now();
  bool is_agreed = true;
  for (int rank = 0; rank < std::ssize(of_ranks_); ++rank) {
    const Header& other = header(rank);
    const auto is_late = [&] { return other.swaps.load(std::memory_order_acquire) < swaps_; };
    while (is_late()) {
      const Timeout waited = std::chrono::steady_clock::now() - start;
      pause_(check, waited, waited > 100ms && has_ended(other.process) && is_late());
    }
    is_agreed &= other.purposes.at(turn) == purpose;
  }
  is_in_step_ = true;
  if (!is_agreed) refuse_other_calls(check);
}

}  // namespace samebits::dist
