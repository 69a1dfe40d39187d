// What transports between processes share. One only has to move host bytes: device arrays pass
// through host memory, and ranks on one host map each other's mailboxes and results.
#pragma once

#include <optional>
#include <vector>

#include "dist/shared_memory.h"
#include "dist/transport.h"

namespace samebits::dist {

Timeout checked_timeout(const Check& check, Timeout timeout);

class ProcessTransport : public Transport {
 public:
  explicit ProcessTransport(Timeout timeout) : timeout_(timeout) {}

  /// Collective, and the first call. It finds out whether the ranks share a host.
  void connect(const Check& check);

  std::vector<std::string> all_gather(const Check& check, const std::string& message) final;
  void start(const Site& site, const Exchange& exchange) final;
  void finish(const Site& site) final;
  Mailboxes* mailboxes() final { return mailboxes_ ? &*mailboxes_ : nullptr; }
  std::span<const MutableView> share(const Site& site, uint64_t purpose, const View& x,
                                     const MutableView& out) final;
  void settle(const Site& site, std::exception_ptr failure) final;
  std::shared_ptr<void> allocate(const Check& check, int64_t bytes) final;

 protected:
  /// One turn of a loop that has `waited` for the other ranks.
  void pause(const Check& check, Timeout waited);

 private:
  /// `start` and `finish`, for host memory.
  virtual void post(const Check& check, const Exchange& exchange) = 0;
  virtual void wait(const Check& check) = 0;
  /// Moves the caller's own transfers along, since another rank may be waiting for one of those.
  virtual void make_progress() {}
  /// Throws, or ends the job.
  virtual void give_up(const Check& check, const std::string& reason) const = 0;

  /// Calls `visit(bytes)` with each rank's, in rank order. All are of one length.
  template <class Visitor>
  void gather_equal(const Check& check, std::string_view bytes, Visitor visit);

  Timeout timeout_;
  std::optional<Mailboxes> mailboxes_;
  SharedMemory shared_;
  std::vector<MutableView> results_;
  const Exchange* on_device_ = nullptr;
  Exchange on_host_;
  std::vector<std::byte> host_memory_;
};

}  // namespace samebits::dist
