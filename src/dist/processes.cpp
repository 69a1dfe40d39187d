#include "dist/processes.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/portable.h"
#include "ops/backend.h"

namespace samebits::dist {

Timeout checked_timeout(const Check& check, Timeout timeout) {
  constexpr Timeout kMost{1e8};
  if (timeout.count() > 0 && timeout <= kMost) return timeout;
  check.value_error("a timeout above 0 and at most 1e8 seconds", timeout.count());
}

std::string ProcessTransport::gather_equal(const Check& check, std::string_view bytes) {
  std::string all(size() * bytes.size(), '\0');
  bytes.copy(&all[rank() * bytes.size()], bytes.size());
  const Exchange exchange{{}, {}, reinterpret_cast<std::byte*>(all.data()), std::ssize(bytes)};
  post(check, exchange);
  wait(check);
  return all;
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
    const std::string all = gather_equal(check, padded);
    std::vector<std::string> messages;
    size_t needed = 0;
    for (size_t at = 0; at < all.size(); at += slot) {
      const auto length = load<size_t>(&all[at]);
      needed = std::max(needed, sizeof(size_t) + length);
      messages.push_back(all.substr(at + sizeof(size_t), std::min(length, slot - sizeof(size_t))));
    }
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
  const std::byte* previous = nullptr;
  for (const Message& message : exchange.sends)
    bytes += std::exchange(previous, message.data) != message.data ? message.bytes : 0;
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
      if (i == 0 || message.data != exchange.sends[i - 1].data) {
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

std::vector<MutableView> ProcessTransport::share(const Site& site, const View& /*x*/,
                                                 const MutableView& out) {
  if (!shared_.was_ever_used() || !site.device.is_cpu()) return {};
  const SharedMemory::Place own = shared_.find(out);
  const std::string all =
      gather_equal(site.check, {reinterpret_cast<const char*>(&own), sizeof(own)});
  std::vector<MutableView> results;
  for (int peer = 0; peer < size(); ++peer) {
    const auto place = load<SharedMemory::Place>(&all[peer * sizeof(own)]);
    if (place.block < 0 || place.block != own.block) return {};
    results.push_back(shared_.view(peer, place, out.dtype));
  }
  return results;
}

void ProcessTransport::settle(const Site& site, std::exception_ptr failure) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const std::string all = gather_equal(site.check, failure ? "!" : ".");
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (failure) std::rethrow_exception(failure);
  if (const size_t failed = all.find('!'); failed != std::string::npos)
    throw Error(Error::Kind::Runtime, fmt::format("{}: rank {} failed", site.check.op(), failed));
}

std::shared_ptr<void> ProcessTransport::allocate(const Check& check, int64_t bytes) {
  return shared_.allocate(check, *this, bytes);
}

}  // namespace samebits::dist
