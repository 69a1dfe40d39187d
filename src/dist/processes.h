// What transports between processes share. One only has to move host bytes: device arrays pass
// through host memory, and ranks on one host map each other's results.
#pragma once

#include <vector>

#include "dist/shared_memory.h"
#include "dist/transport.h"

namespace samebits::dist {

Timeout checked_timeout(const Check& check, Timeout timeout);

class ProcessTransport : public Transport {
 public:
  std::vector<std::string> all_gather(const Check& check, const std::string& message) final;
  void start(const Site& site, const Exchange& exchange) final;
  void finish(const Site& site) final;
  std::vector<MutableView> share(const Site& site, const View& x, const MutableView& out) final;
  void settle(const Site& site, std::exception_ptr failure) final;
  std::shared_ptr<void> allocate(const Check& check, int64_t bytes) final;

 private:
  /// `start` and `finish`, for host memory.
  virtual void post(const Check& check, const Exchange& exchange) = 0;
  virtual void wait(const Check& check) = 0;

  /// Every rank's `bytes`, one after the other.
  std::string gather_equal(const Check& check, std::string_view bytes);

  SharedMemory shared_;
  const Exchange* on_device_ = nullptr;
  Exchange on_host_;
  std::vector<std::byte> host_memory_;
};

}  // namespace samebits::dist
