#pragma once

#include <string>
#include <string_view>

namespace samebits::checkpoint {

/// The text as it is or, if it could forge a line, drive a terminal or get lost in trimming, as a
/// JSON string in ASCII. Letters of any script stay as they are.
std::string printable(std::string_view text);

/// The inverse of `printable`.
std::string from_printable(std::string_view text);

inline std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace samebits::checkpoint
