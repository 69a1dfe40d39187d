#include <algorithm>
#include <filesystem>

#include "checkpoint/errors.h"
#include "checkpoint/formats.h"
#include "checkpoint/json.h"
#include "checkpoint/text.h"

namespace samebits::checkpoint {
namespace {

Tensor parse_entry(const nlohmann::json& entry, int64_t data_bytes) {
  Tensor tensor;
  const std::string& dtype = string_field(entry, "dtype");
  tensor.element = find_element(&Element::safetensors_name, dtype);
  if (tensor.element == nullptr) refuse("unknown dtype {}", printable(dtype));
  tensor.shape = counts_field(entry, "shape");
  tensor.bytes = count_bytes(*tensor.element, tensor.shape);

  const Dims range = counts_field(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1])
    refuse("offsets {} aren't a range", bracketed(range));
  if (range[1] - range[0] != tensor.bytes) {
    refuse("{} of shape {} takes {} bytes, but offsets {} give it {}", dtype,
           bracketed(tensor.shape), tensor.bytes, bracketed(range), range[1] - range[0]);
  }
  if (range[1] > data_bytes) {
    refuse("offsets {} run past the file's {} bytes of data: it is truncated or damaged",
           bracketed(range), data_bytes);
  }
  tensor.offset = range[0];
  return tensor;
}

/// The format allows no byte to be in two tensors, or in none.
void check_tiling(std::vector<Tensor>& tensors, int64_t data_bytes) {
  std::ranges::sort(tensors, {}, [](const Tensor& t) { return std::pair(t.offset, t.bytes); });
  int64_t end = 0;
  for (size_t i = 0; i < tensors.size(); end += tensors[i++].bytes) {
    const int64_t gap = tensors[i].offset - end;
    if (gap == 0) continue;
    const std::string name = printable(tensors[i].name);
    if (gap < 0) refuse("tensor {}: it overlaps tensor {}", name, printable(tensors[i - 1].name));
    refuse("tensor {}: the {} bytes before it belong to no tensor", name, gap);
  }
  if (end < data_bytes) refuse("its last {} bytes belong to no tensor", data_bytes - end);
}

}  // namespace

std::vector<Tensor> parse_safetensors(std::string_view header, int64_t file_size) {
  const int64_t data_start = kSafetensorsPrefix + std::ssize(header);
  std::vector<Tensor> tensors;
  for_each_member(header, std::nullopt, [&](const std::string& name, const nlohmann::json& entry) {
    tensors.push_back(in_context([&] { return "tensor " + printable(name); },
                                 [&] { return parse_entry(entry, file_size - data_start); }));
    tensors.back().name = name;
  });
  check_tiling(tensors, file_size - data_start);
  for (Tensor& tensor : tensors) tensor.offset += data_start;
  return tensors;
}

std::map<std::string, std::string> parse_index(std::string_view text) {
  std::map<std::string, std::string> shards;
  for_each_member(text, "weight_map", [&](const std::string& name, const nlohmann::json& value) {
    if (!value.is_string()) refuse("tensor {}: expected a file's name", printable(name));
    const auto& shard = value.get_ref<const std::string&>();
    const auto path = std::filesystem::path(shard).lexically_normal();
    if (path.empty() || path.is_absolute() || *path.begin() == ".." || shard.contains('\0')) {
      refuse("tensor {}: its shard {} is outside the index's folder", printable(name),
             printable(shard));
    }
    shards.emplace(name, path);
  });
  if (shards.empty()) refuse("its weight_map is empty");
  return shards;
}

}  // namespace samebits::checkpoint
