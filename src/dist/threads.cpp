// The transport between threads. Each rank copies straight into its peers' results, so only sums
// need scratch. On a GPU, events order the ranks' streams and nothing waits for the device.

#include "dist/threads.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>

#include "core/overlap.h"
#include "cpu/threads.h"
#include "cuda/event.h"
#include "dist/rendezvous.h"
#include "dist/transport.h"
#include "ops/backend.h"
#include "samebits/runtime.h"

namespace samebits::dist {
namespace {

constexpr int kMaxRanks = 1024;

template <class Backend>
constexpr bool kIsCuda = std::is_same_v<Backend, Cuda>;

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(std::shared_ptr<Rendezvous> rendezvous, int rank)
      : rendezvous_(std::move(rendezvous)), rank_(rank) {
    results_.reserve(size());
    copies_.reserve(size());
  }

  int rank() const override { return rank_; }
  int size() const override { return rendezvous_->size(); }

  std::vector<std::string> all_gather(const Check& check, const std::string& message) override {
    std::vector<std::string> messages;
    for (const Offer& offer :
         rendezvous_->meet(check, rank_, {message}, Rendezvous::OnClose::Throw)) {
      if (!offer.message) refuse_other_calls(check);
      messages.push_back(*offer.message);
    }
    return messages;
  }

  void start(const Site& site, const Exchange& exchange) override {
    const auto offers = step(site, {.exchange = &exchange}, Rendezvous::OnClose::Throw);
    if (!std::ranges::all_of(offers, &Offer::exchange)) refuse_other_calls(site.check);
    std::exception_ptr failure;
    try {
      on_backend(site.check, site.device, site.context,
                 [&](const auto& backend) { receive(backend, exchange, offers); });
    } catch (...) {
      failure = std::current_exception();
    }
    settle(site, failure);
  }

  void finish(const Site& /*site*/) override {}

  std::span<const MutableView> share(const Site& site, uint64_t purpose, const View& x,
                                     const MutableView& out) override {
    const auto offers =
        step(site, {.purpose = purpose, .x = x, .out = out}, Rendezvous::OnClose::Throw);
    results_.clear();
    for (const Offer& offer : offers) {
      if (!offer.out || offer.purpose != purpose) refuse_other_calls(site.check);
      results_.push_back(*offer.out);
    }
    for (int other = 0; other < size(); ++other)
      check_outputs(site.check, other, offers[other].x.value_or(x));
    return results_;
  }

  void settle(const Site& site, std::exception_ptr failure) override {
    step(site, {.failure = std::move(failure)}, Rendezvous::OnClose::KeepWaiting);
  }

  bool always_shares(Device /*device*/) const override { return true; }

  std::shared_ptr<void> allocate(const Check& /*check*/, int64_t bytes) override {
    return heap_memory(bytes);
  }

 private:
  /// Meets the others, even if this rank failed, and orders its stream after theirs.
  std::span<const Offer> step(const Site& site, Offer offer, Rendezvous::OnClose on_close) {
    const auto on_gpu = [&](const auto& work) {
      on_backend(site.check, site.device, site.context,
                 [&]<class Backend>([[maybe_unused]] const Backend& backend) {
                   if constexpr (kIsCuda<Backend>) work(backend);
                 });
    };
    offer.device = site.device;
    try {
      on_gpu(
          [&](const auto& backend) { offer.progress = events_.at(steps_++ % 2).record(backend); });
    } catch (...) {
      if (!offer.failure) offer.failure = std::current_exception();
    }
    const auto offers = rendezvous_->meet(site.check, rank_, std::move(offer), on_close);
    for (const Offer& other : offers) {
      if (other.failure) std::rethrow_exception(other.failure);
    }
    on_gpu([&](const auto& backend) {
      for (int peer = 0; peer < size(); ++peer) {
        if (peer != rank_) offers[peer].progress.order_before(backend);
      }
    });
    return offers;
  }

  /// Threads can pass each other's memory, which no rank's own checks would see.
  void check_outputs(const Check& check, int other, const View& others_x) const {
    for (int writer = 0; writer < size(); ++writer) {
      const bool is_over_x = overlap(results_[writer], others_x);
      if (!is_over_x && (other <= writer || !overlap(results_[writer], results_[other]))) continue;
      check.value_error(
          "an out that doesn't overlap another rank's arrays",
          fmt::format("rank {}'s out over rank {}'s {}", writer, other, is_over_x ? "x" : "out"));
    }
  }

  template <class Backend>
  void receive(const Backend& backend, const Exchange& exchange, std::span<const Offer> offers) {
    copies_.clear();
    for (const auto& [peer, data, bytes] : exchange.receives) {
      const auto& sends = offers[peer].exchange->sends;
      const View from(std::ranges::find(sends, rank_, &Message::peer)->data, DType::UInt8, {bytes},
                      offers[peer].device);
      if constexpr (kIsCuda<Backend>) backend.reach(from);
      copies_.emplace_back(from, MutableView(data, DType::UInt8, {bytes}));
    }
    backend.copy(copies_);
  }

  std::shared_ptr<Rendezvous> rendezvous_;
  int rank_;
  std::vector<MutableView> results_;
  std::vector<RowCopy> copies_;
  /// Used in turn, since a slow rank may have yet to wait for the last one.
  std::array<cuda::Event, 2> events_;
  uint64_t steps_ = 0;
};

int checked_ranks(int ranks) {
  if (ranks < 1 || ranks > kMaxRanks) {
    Check("run_threads").value_error(fmt::format("1 to {} ranks", kMaxRanks), ranks);
  }
  return ranks;
}

}  // namespace

ThreadGroup::ThreadGroup(int ranks)
    : rendezvous_(std::make_shared<Rendezvous>(checked_ranks(ranks))),
      threads_per_rank_(std::max(num_threads() / ranks, 1)) {}

void ThreadGroup::run(int rank, const std::function<void(const Communicator&)>& body) const {
  cpu::limit_threads_here(threads_per_rank_);
  const std::string reason = fmt::format("rank {} ended without joining this call", rank);
  try {
    body(Communicator(std::make_shared<ThreadTransport>(rendezvous_, rank)));
  } catch (...) {
    rendezvous_->leave(rank, reason);
    throw;
  }
  rendezvous_->leave(rank, reason);
}

void ThreadGroup::abort(const std::string& reason) const { rendezvous_->close(reason); }

void run_threads(int ranks, const std::function<void(const Communicator&)>& body) {
  const ThreadGroup group(ranks);
  std::once_flag failed;
  std::exception_ptr cause;
  // A rank's exception is noted before the rank ends, and so before those that its end causes.
  const auto guarded_body = [&](const Communicator& communicator) {
    try {
      body(communicator);
    } catch (...) {
      std::call_once(failed, [&] { cause = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> threads;
    try {
      for (int rank = 0; rank < ranks; ++rank) {
        threads.emplace_back([&, rank] { group.run(rank, guarded_body); });
      }
    } catch (...) {
      group.abort("a rank's thread could not start");
      throw;
    }
  }
  if (cause) std::rethrow_exception(cause);
}

}  // namespace samebits::dist
