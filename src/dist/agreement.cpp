#include "dist/agreement.h"

#include <vector>

#include "dist/transport.h"
#include "ops/backend.h"

namespace samebits::dist {
namespace {

// A message starts with this, or with the Error::Kind of a refusal.
constexpr char kAccepted = 'A';

}  // namespace

void accept(const Check& check, const Communicator& communicator, const std::string& description) {
  const std::vector<std::string> messages =
      communicator.transport().all_gather(check, kAccepted + description);
  for (size_t rank = 0; rank < messages.size(); ++rank) {
    const std::string& message = messages[rank];
    if (message[0] == kAccepted) continue;
    throw Error(static_cast<Error::Kind>(message[0]),
                fmt::format("{} (on rank {})", message.substr(1), rank));
  }
  for (size_t rank = 1; rank < messages.size(); ++rank) {
    if (messages[rank] == messages[0]) continue;
    check.value_error("the same call on every rank",
                      fmt::format("{} on rank 0, but {} on rank {}", messages[0].substr(1),
                                  messages[rank].substr(1), rank));
  }
}

void refuse(const Check& check, const Communicator& communicator, const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  const auto kind = static_cast<char>(ours != nullptr ? ours->kind() : Error::Kind::Runtime);
  communicator.transport().all_gather(
      check,
      kind + (ours != nullptr ? error.what() : fmt::format("{}: {}", check.op(), error.what())));
}

bool is_capturing(const Check& check, Device device, const Context& context) {
  return on_backend(check, device, context,
                    [](const auto& backend) { return backend.is_capturing(); });
}

}  // namespace samebits::dist
