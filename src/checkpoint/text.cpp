#include "checkpoint/text.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "checkpoint/errors.h"

namespace samebits::checkpoint {
namespace {

using nlohmann::json;

/// Controls that JSON leaves alone, as ranges of UTF-8, which sorts as code points do: C1, and
/// those that break a line, reorder it or can't be seen.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kControls{{
    {"\x7F", "\x7F"},
    {"\xC2\x80", "\xC2\x9F"},
    {"\xD8\x9C", "\xD8\x9C"},
    {"\xE2\x80\x8E", "\xE2\x80\x8F"},
    {"\xE2\x80\xA8", "\xE2\x80\xAF"},
    {"\xE2\x81\xA0", "\xE2\x81\xAF"},
    {"\xEF\xBB\xBF", "\xEF\xBB\xBF"},
}};

bool has_control(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(1)) {
    if (static_cast<uint8_t>(text[0]) < 0x7F) continue;
    for (const auto& [first, last] : kControls) {
      const std::string_view letter = text.substr(0, first.size());
      if (first <= letter && letter <= last) return true;
    }
  }
  return false;
}

}  // namespace

std::string printable(std::string_view text) {
  const auto as_json = [&](bool in_ascii) {
    return json(text).dump(-1, ' ', in_ascii, json::error_handler_t::replace);
  };
  const bool is_plain = !text.empty() && text.front() != ' ' && text.back() != ' ' &&
                        !has_control(text) && as_json(false) == fmt::format("\"{}\"", text);
  return is_plain ? std::string(text) : as_json(true);
}

std::string from_printable(std::string_view text) {
  if (!text.starts_with('"')) return std::string(text);
  const json value = json::parse(text, nullptr, false);
  if (!value.is_string()) refuse("a name in quotes must be a JSON string");
  return value.get<std::string>();
}

}  // namespace samebits::checkpoint
