// The two commands that deal in manifests.

#include <fmt/core.h>

#include <array>
#include <fstream>
#include <iostream>
#include <system_error>

#include "checkpoint/errors.h"
#include "checkpoint/json.h"
#include "checkpoint/manifest.h"
#include "checkpoint/open.h"
#include "checkpoint/text.h"
#include "commands.h"
#include "report.h"

namespace samebits::cli {
namespace {

using namespace checkpoint;

std::vector<std::string> digest_all(DigestKind kind, std::span<const Tensor* const> tensors) {
  int64_t bytes = 0;
  for (const Tensor* tensor : tensors) bytes += tensor->bytes;
  return digests(kind, tensors, Progress(bytes).counter());
}

std::string read_manifest(const Path& path) {
  std::ifstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::istream& stream = path == "-" ? std::cin : file;
  if (!stream) refuse("{}", std::generic_category().message(errno));
  std::string text;
  for (std::array<char, 64 << 10> buffer{}; stream;) {
    stream.read(buffer.data(), buffer.size());
    const std::string_view piece(buffer.data(), stream.gcount());
    if (piece.contains('\0')) {
      refuse(
          "it isn't UTF-8 text: is it saved as UTF-16, or a checkpoint in the manifest's place?");
    }
    text += piece;
    if (text.size() > kMaxJsonBytes) refuse("it is over the limit of {} bytes", kMaxJsonBytes);
  }
  if (stream.bad()) refuse("{}", std::generic_category().message(errno));
  return text;
}

}  // namespace

int sum(std::span<const Path> paths, DigestKind kind, bool as_json) {
  const std::vector<Tensor> tensors = open(paths);
  // `verify` can't tell an empty manifest from a failed run's output.
  if (tensors.empty()) refuse("{}: it has no tensors", printable(paths.front().native()));
  std::vector<const Tensor*> all;
  all.reserve(tensors.size());
  for (const Tensor& tensor : tensors) all.push_back(&tensor);
  std::vector<Entry> entries;
  for (std::string& digest : digest_all(kind, all)) {
    const Tensor& tensor = tensors[entries.size()];
    entries.push_back(
        {tensor.name, std::string(tensor.element->name), tensor.shape, std::move(digest)});
  }
  print(as_json ? format_manifest_as_json(entries) : format_manifest(entries));
  return kSame;
}

int verify(const Path& manifest, std::span<const Path> paths) {
  const std::vector<Entry> entries =
      in_context([&] { return printable(manifest.native()); },
                 [&] { return parse_manifest(read_manifest(manifest)); });
  const std::vector<Tensor> tensors = open(paths);
  const auto pairs = pair_by_name(entries, tensors);

  Report report;
  struct Batch {
    std::vector<const Entry*> entries;
    std::vector<const Tensor*> tensors;
  };
  std::map<DigestKind, Batch> batches;
  for (const auto& [name, pair] : pairs) {
    const auto [entry, tensor] = pair;
    if (tensor == nullptr) {
      report.add(name, Colour::Yellow, "missing");
    } else if (entry == nullptr) {
      report.add(name, Colour::Yellow, "extra");
    } else if (entry->dtype != tensor->element->name || entry->shape != tensor->shape) {
      report.add(name, Colour::Red, "changed",
                 fmt::format("{} {} is now {} {}", printable(entry->dtype), bracketed(entry->shape),
                             tensor->element->name, bracketed(tensor->shape)));
    } else {
      batches[entry->kind()].entries.push_back(entry);
      batches[entry->kind()].tensors.push_back(tensor);
    }
  }
  for (const auto& [kind, batch] : batches) {
    const std::vector<std::string> found = digest_all(kind, batch.tensors);
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] != batch.entries[i]->digest)
        report.add(batch.entries[i]->name, Colour::Red, "changed");
    }
  }
  return report.finish(pairs.size(), "same");
}

}  // namespace samebits::cli
