// The first step of a collective: every rank accepts the call or refuses it, so that a mistake on
// one rank is an error on all of them and a hang on none.
#pragma once

#include <exception>
#include <string>

#include "core/check.h"
#include "samebits/dist.h"

namespace samebits::dist {

/// Returns if every rank accepts with the same `description` of the call. Otherwise it throws.
void accept(const Check& check, const Communicator& communicator, const std::string& description);

/// Makes the other ranks' `accept` throw. The caller then throws `error` too.
void refuse(const Check& check, const Communicator& communicator, const std::exception& error);

/// Whether the stream is being captured. The ranks may then not be in step, and don't compare
/// calls.
bool is_capturing(const Check& check, Device device, const Context& context);

/// `prepare()` checks this rank's arguments, does its local work, and describes the call.
template <class Prepare>
void agree(const Check& check, const Communicator& communicator, Device device,
           const Context& context, Prepare prepare) {
  std::string description;
  bool is_alone = false;
  try {
    is_alone = is_capturing(check, device, context);
    description = prepare();
  } catch (const std::exception& error) {
    if (!is_alone) refuse(check, communicator, error);
    throw;
  }
  if (is_alone) return;
  accept(
      check, communicator,
      fmt::format("{} on the {} of {}", check.op(), device.is_cpu() ? "CPU" : "GPU", description));
}

}  // namespace samebits::dist
