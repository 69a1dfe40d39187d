#pragma once

#include <fmt/core.h>

#include <utility>

#include "samebits/error.h"

namespace samebits::checkpoint {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
  throw Error(Error::Kind::Value, fmt::format(cause, std::forward<Arguments>(arguments)...));
}

/// Runs `body`, and puts `where()` in front of the message of any Error.
template <class Where, class Body>
decltype(auto) in_context(Where where, Body body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", where(), error.what()));
  }
}

}  // namespace samebits::checkpoint
