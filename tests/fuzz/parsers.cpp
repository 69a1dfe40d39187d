// Every parser gets every input. It may refuse with an Error, whose message must be safe to print,
// and what it accepts must be sound.

#include <algorithm>
#include <cstdlib>

#include "checkpoint/errors.h"
#include "checkpoint/formats.h"
#include "checkpoint/manifest.h"
#include "checkpoint/text.h"
#include "checksum_lines.h"

namespace {

using namespace samebits;
using namespace samebits::checkpoint;

constexpr int64_t kDataBytes = 8;

void require(bool holds) {
  if (!holds) std::abort();
}

bool is_one_line(std::string_view text) {
  return std::ranges::none_of(text, [](char letter) { return static_cast<uint8_t>(letter) < ' '; });
}

void safetensors(std::string_view text) {
  const int64_t size = kSafetensorsPrefix + std::ssize(text) + kDataBytes;
  for (const Tensor& tensor : parse_safetensors(text, size)) {
    require(tensor.offset >= size - kDataBytes && tensor.offset + tensor.bytes <= size);
    require(8 * tensor.bytes == tensor.shape.product() * tensor.element->bits);
    require(from_printable(printable(tensor.name)) == tensor.name);
  }
}

void npy(std::string_view text) {
  if (text.size() > 60'000) return;
  const std::string start{'\1', '\0', static_cast<char>(text.size()),
                          static_cast<char>(text.size() >> 8)};
  const std::string file = fmt::format("{}{}{}", kNpyMagic, start, text);
  const Tensor tensor = parse_npy(file, std::ssize(file) + kDataBytes);
  require(tensor.offset == std::ssize(file) && tensor.bytes == kDataBytes);
}

void raw_npy(std::string_view text) { parse_npy(text, std::ssize(text)); }

void shard_index(std::string_view text) {
  for (const auto& [name, shard] : parse_index(text))
    require(!shard.starts_with('/') && !shard.starts_with("../"));
}

void manifest(std::string_view text) { require(!parse_manifest(text).empty()); }

void checksum_line(std::string_view text) {
  require(is_one_line(printable(text)));
  for (const bool allows_etags : {false, true}) {
    const auto line = cli::ChecksumParser(allows_etags).parse(text);
    require(!line || line->digest.size() >= 32);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto parse : {safetensors, npy, raw_npy, shard_index, manifest, checksum_line}) {
    try {
      parse({reinterpret_cast<const char*>(data), size});
    } catch (const Error& error) {
      require(is_one_line(error.what()));
    }
  }
  return 0;
}
