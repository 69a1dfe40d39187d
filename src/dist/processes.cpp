#include "dist/processes.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "core/portable.h"
#include "ops/backend.h"

namespace samebits::dist {

Timeout checked_timeout(const Check& check, Timeout timeout) {
  constexpr Timeout kMost{1e8};
  if (timeout.count() > 0 && timeout <= kMost) return timeout;
  check.value_error("a timeout above 0 and at most 1e8 seconds", timeout.count());
}

void ProcessTransport::connect(const Check& check) {
  auto of_ranks = map_each_others(check, *this, Mailboxes::kBytes);
  if (of_ranks.empty()) return;
  mailboxes_.emplace(std::move(of_ranks), rank(),
                     [this](const Check& caller, Timeout waited, bool has_ended) {
                       has_ended ? give_up(caller, "lost another rank") : pause(caller, waited);
                     });
  results_.reserve(size());
}

void ProcessTransport::pause(const Check& check, Timeout waited) {
  using namespace std::chrono_literals;
  if (waited < 20us) return;
  if (waited > timeout_)
    return give_up(check, fmt::format("waited {} s for the other ranks", timeout_.count()));
  make_progress();
  // The rank that we wait for may need our core.
  waited < 50ms ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
}

template <class Visitor>
void ProcessTransport::gather_equal(const Check& check, std::string_view bytes, Visitor visit) {
  const size_t length = bytes.size();
  if (mailboxes_ && length <= Mailboxes::kOutboxBytes) {
    memcpy(mailboxes_->outbox(check), bytes.data(), length);
    mailboxes_->meet(check, length);
    for (int peer = 0; peer < size(); ++peer)
      visit(std::string_view(reinterpret_cast<const char*>(mailboxes_->inbox(peer)), length));
    return;
  }
  std::string all(size() * length, '\0');
  bytes.copy(&all[rank() * length], length);
  const Exchange exchange{{}, {}, reinterpret_cast<std::byte*>(all.data()), std::ssize(bytes)};
  post(check, exchange);
  wait(check);
  for (int peer = 0; peer < size(); ++peer) visit(std::string_view(&all[peer * length], length));
}

std::vector<std::string> ProcessTransport::all_gather(const Check& check,
                                                      const std::string& message) {
  // Most messages fit in a first round, with their lengths.
  size_t slot = 256;
  std::string own(sizeof(size_t), '\0');
  store(own.data(), message.size());
  own += message;
  while (true) {
    std::string padded = own;
    padded.resize(slot);
    std::vector<std::string> messages;
    size_t needed = 0;
    gather_equal(check, padded, [&](std::string_view bytes) {
      const auto length = load<size_t>(bytes.data());
      needed = std::max(needed, sizeof(size_t) + length);
      messages.emplace_back(bytes.substr(sizeof(size_t), length));
    });
    if (needed <= slot) return messages;
    if (needed > INT32_MAX) check.value_error("ranks that make the same call", "ones out of step");
    slot = needed;
  }
}

void ProcessTransport::start(const Site& site, const Exchange& exchange) {
  on_device_ = site.device.is_cpu() ? nullptr : &exchange;
  if (on_device_ == nullptr) return post(site.check, exchange);

  on_host_ = exchange;
  int64_t bytes = exchange.gathered != nullptr ? size() * exchange.slot_bytes : 0;
  // What goes to several peers is staged once.
  const auto is_new = [&sends = exchange.sends](size_t i) {
    return i == 0 || sends[i].data != sends[i - 1].data || sends[i].bytes != sends[i - 1].bytes;
  };
  for (size_t i = 0; i < exchange.sends.size(); ++i)
    bytes += is_new(i) ? exchange.sends[i].bytes : 0;
  for (const Message& message : exchange.receives) bytes += message.bytes;
  host_memory_.resize(std::max<size_t>(host_memory_.size(), bytes));
  std::byte* unused = host_memory_.data();
  on_backend(site.check, site.device, site.context, [&](const auto& backend) {
    backend.require_waitable();
    if (exchange.gathered != nullptr) {
      const int64_t own = rank() * exchange.slot_bytes;
      backend.copy_now(unused + own, exchange.gathered + own, exchange.slot_bytes);
      on_host_.gathered = unused;
    }
    for (size_t i = 0; i < exchange.sends.size(); ++i) {
      const Message& message = exchange.sends[i];
      if (is_new(i)) {
        backend.copy_now(unused, message.data, message.bytes);
        unused += message.bytes;
      }
      on_host_.sends[i].data = unused - message.bytes;
    }
  });
  for (Message& message : on_host_.receives)
    message.data = std::exchange(unused, unused + message.bytes);
  post(site.check, on_host_);
}

void ProcessTransport::finish(const Site& site) {
  wait(site.check);
  if (on_device_ == nullptr) return;
  on_backend(site.check, site.device, site.context, [&](const auto& backend) {
    if (on_host_.gathered != nullptr)
      backend.copy_now(on_device_->gathered, on_host_.gathered, size() * on_host_.slot_bytes);
    for (size_t i = 0; i < on_host_.receives.size(); ++i) {
      const Message& message = on_host_.receives[i];
      backend.copy_now(on_device_->receives[i].data, message.data, message.bytes);
    }
  });
}

std::span<const MutableView> ProcessTransport::share(const Site& site, uint64_t purpose,
                                                     const View& /*x*/, const MutableView& out) {
  if (!shared_.was_ever_used() || !site.device.is_cpu()) return {};
  struct Claim {
    uint64_t purpose;
    SharedMemory::Place place;
  };
  const Claim own{purpose, shared_.find(out)};
  results_.clear();
  gather_equal(site.check, {reinterpret_cast<const char*>(&own), sizeof(own)},
               [&, peer = 0](std::string_view bytes) mutable {
                 const auto [others_purpose, place] = load<Claim>(bytes.data());
                 if (others_purpose != purpose) refuse_other_calls(site.check);
                 if (place.block >= 0 && place.block == own.place.block)
                   results_.push_back(shared_.view(peer, place, out.dtype));
                 ++peer;
               });
  if (std::ssize(results_) < size()) return {};
  return results_;
}

void ProcessTransport::settle(const Site& site, std::exception_ptr failure) {
  bool has_failed = false;
  gather_equal(site.check, failure ? "!" : ".",
               [&](std::string_view state) { has_failed |= state == "!"; });
  if (failure) std::rethrow_exception(failure);
  if (has_failed)
    throw Error(Error::Kind::Runtime, fmt::format("{}: another rank failed", site.check.op()));
}

std::shared_ptr<void> ProcessTransport::allocate(const Check& check, int64_t bytes) {
  return mailboxes_ ? shared_.allocate(check, *this, bytes) : heap_memory(bytes);
}

}  // namespace samebits::dist
