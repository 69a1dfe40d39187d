#include "checkpoint/manifest.h"

#include <algorithm>
#include <cctype>

#include "checkpoint/errors.h"
#include "checkpoint/json.h"
#include "checkpoint/text.h"
#include "samebits/fingerprint.h"

namespace samebits::checkpoint {
namespace {

using nlohmann::json;

constexpr std::string_view kTokenTag = Fingerprint::kTokenTag;
constexpr std::string_view kBlanks = " \t";

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
  line = trim(line.substr(word.size()));
  return word;
}

std::string parse_digest(std::string_view text) {
  std::string digest(text);
  for (char& letter : digest)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const std::string_view hex =
      std::string_view(digest).substr(digest.starts_with(kTokenTag) ? kTokenTag.size() : 0);
  if (hex.size() != 32 || hex.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    refuse("expected an MD5 or an {} fingerprint, got {}", kTokenTag,
           printable(text.substr(0, 60)));
  }
  return digest;
}

Entry parse_line(std::string_view line) {
  Entry entry;
  entry.digest = parse_digest(take_word(line));
  entry.dtype = take_word(line);
  const std::string_view shape = line.substr(0, line.find(']') + 1);
  const std::string_view name = trim(line.substr(shape.size()));
  if (!shape.starts_with('[') || name.empty()) {
    refuse(
        "expected a digest, a dtype, a [shape] and a name (for md5sum's lines, use `samebits "
        "md5sum -c`)");
  }
  for_each_member(fmt::format(R"({{"":{{"shape":{}}}}})", shape), std::nullopt,
                  [&](const std::string& /*key*/, const json& value) {
                    entry.shape = counts_field(value, "shape");
                  });
  entry.name = from_printable(name);
  return entry;
}

std::vector<Entry> parse_lines(std::string_view text) {
  std::vector<Entry> entries;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    entries.push_back(in_context([&] { return fmt::format("line {}", number); },
                                 [&] { return parse_line(trim(line)); }));
  }
  return entries;
}

std::vector<Entry> parse_json(std::string_view text) {
  std::vector<Entry> entries;
  for_each_member(text, "tensors", [&](const std::string& name, const json& value) {
    in_context(
        [&] { return "tensor " + printable(name); },
        [&] {
          entries.push_back({name, string_field(value, "dtype"), counts_field(value, "shape"),
                             parse_digest(string_field(value, "digest"))});
        });
  });
  return entries;
}

}  // namespace

DigestKind Entry::kind() const {
  return digest.starts_with(kTokenTag) ? DigestKind::Fingerprint : DigestKind::Md5;
}

std::string format_manifest(std::span<const Entry> entries) {
  std::string text;
  for (const auto& [name, dtype, shape, digest] : entries) {
    text += fmt::format("{}  {}  {}  {}\n", digest, dtype, bracketed(shape), printable(name));
  }
  return text;
}

std::string format_manifest_as_json(std::span<const Entry> entries) {
  std::string text = "{\"tensors\": {";
  std::string_view separator;
  for (const auto& [name, dtype, shape, digest] : entries) {
    text += fmt::format("{}\n  {}: {{\"digest\": \"{}\", \"dtype\": \"{}\", \"shape\": {}}}",
                        std::exchange(separator, ","), json(name).dump(-1, ' ', true), digest,
                        dtype, bracketed(shape));
  }
  return text + "\n}}\n";
}

std::vector<Entry> parse_manifest(std::string_view text) {
  text = without_byte_order_mark(text);
  const size_t start = text.find_first_not_of(" \t\r\n");
  const bool is_json = start != std::string_view::npos && text[start] == '{';
  std::vector<Entry> entries = is_json ? parse_json(text) : parse_lines(text);
  if (entries.empty()) refuse("it lists no tensors");
  std::ranges::sort(entries, {}, &Entry::name);
  const auto twin = std::ranges::adjacent_find(entries, {}, &Entry::name);
  if (twin != entries.end()) refuse("the name {} comes twice", printable(twin->name));
  return entries;
}

}  // namespace samebits::checkpoint
