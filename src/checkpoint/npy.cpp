// NumPy's format, versions 1 to 3: a magic string, the version, the header's length, and a header
// that is a Python literal with exactly the keys 'descr', 'fortran_order' and 'shape'.

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "checkpoint/errors.h"
#include "checkpoint/formats.h"
#include "checkpoint/text.h"

namespace samebits::checkpoint {
namespace {

/// Reads the few Python literals that a header has.
class Literal {
 public:
  explicit Literal(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(token);
  }

  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) fail("the end");
  }

  std::string_view string() {
    const char quote = take("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t length = rest_.find(quote);
    if (length == std::string_view::npos) fail("a closing quote");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  int64_t count() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{} || value < 0) fail("a whole number from 0 to 2^63 - 1");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // As Python 2 wrote long integers.
    return value;
  }

  /// Items between commas, of which there may be one at the end, up to `close`.
  template <class ReadItem>
  void items(std::string_view close, ReadItem read_item) {
    while (!take(close)) {
      read_item();
      if (!take(",")) return expect(close);
    }
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void fail(std::string_view expected) const {
    refuse("its header is malformed: expected {} at {}", expected, printable(rest_.substr(0, 20)));
  }

  std::string_view rest_;
};

void read_dtype(Literal& header, Tensor& tensor) {
  if (header.take("[")) refuse("its dtype is a record, not a number");
  const std::string_view descr = header.string();
  const std::string_view type = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (type.starts_with('O')) refuse("it holds pickled objects, which samebits never runs");
  if (type.starts_with('V') || type == "f1") {
    refuse(
        "its dtype {} is raw bytes, as NumPy saves bfloat16 and float8: use .safetensors for those",
        printable(descr));
  }
  tensor.element = find_element(&Element::npy_name, type);
  if (tensor.element == nullptr)
    refuse("its dtype {} isn't b1, i1 to i8, u1 to u8, f2 to f8, c8 or c16", printable(descr));
  tensor.is_big_endian = descr.starts_with('>');
}

void read_shape(Literal& header, Tensor& tensor) {
  header.expect("(");
  header.items(")", [&] {
    if (tensor.shape.size() == kMaxRank) refuse("its shape has more than {} axes", kMaxRank);
    tensor.shape.push_back(header.count());
  });
}

Tensor parse_header(std::string_view text) {
  Tensor tensor;
  Literal header(text);
  std::set<std::string_view> missing{"descr", "fortran_order", "shape"};
  header.expect("{");
  header.items("}", [&] {
    const std::string_view key = header.string();
    if (missing.erase(key) == 0)
      refuse("its header has an unknown or repeated key {}", printable(key));
    header.expect(":");
    if (key == "descr") read_dtype(header, tensor);
    if (key == "fortran_order") tensor.is_column_major = header.boolean();
    if (key == "shape") read_shape(header, tensor);
  });
  header.expect_end();
  if (!missing.empty()) refuse("its header has no '{}'", *missing.begin());
  return tensor;
}

}  // namespace

Tensor parse_npy(std::string_view start, int64_t file_size) {
  constexpr size_t kLengthAt = kNpyMagic.size() + 2;
  if (start.size() < kLengthAt + 4) refuse("it is truncated, inside its header");
  const int major = static_cast<uint8_t>(start[kLengthAt - 2]);
  const int minor = static_cast<uint8_t>(start[kLengthAt - 1]);
  if (major < 1 || major > 3 || minor != 0) refuse("unknown .npy version {}.{}", major, minor);

  const size_t length_bytes = major == 1 ? 2 : 4;
  uint32_t length = 0;
  memcpy(&length, &start[kLengthAt], length_bytes);
  const size_t data_start = kLengthAt + length_bytes + length;
  if (data_start > kMaxNpyHeaderBytes)
    refuse("its header of {} bytes is over the limit of {}", data_start, kMaxNpyHeaderBytes);
  if (data_start > start.size()) refuse("it is truncated, inside its header");

  Tensor tensor = parse_header(start.substr(data_start - length, length));
  tensor.is_nameless = true;
  tensor.offset = static_cast<int64_t>(data_start);
  tensor.bytes = count_bytes(*tensor.element, tensor.shape);
  const int64_t data_bytes = file_size - tensor.offset;
  if (data_bytes != tensor.bytes) {
    refuse("{} of shape {} takes {} bytes, but the file has {}: {}", tensor.element->name,
           bracketed(tensor.shape), tensor.bytes, data_bytes,
           data_bytes < tensor.bytes ? "it is truncated" : "were several arrays saved to it?");
  }
  return tensor;
}

}  // namespace samebits::checkpoint
