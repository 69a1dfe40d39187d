#include "checkpoint/open.h"

#include <algorithm>
#include <regex>
#include <set>

#include "checkpoint/errors.h"
#include "checkpoint/formats.h"
#include "checkpoint/json.h"
#include "checkpoint/text.h"
#include "core/portable.h"

namespace samebits::checkpoint {
namespace {

namespace fs = std::filesystem;
using Tensors = std::vector<Tensor>;

constexpr std::string_view kPickleAdvice =
    "samebits never runs a pickle. Convert its state_dict with: python -c \"import torch, "
    "safetensors.torch as st; d = torch.load('in.bin', 'cpu', weights_only=True); "
    "st.save_file({k: v.contiguous().clone() for k, v in d.items()}, 'out.safetensors')\"";

template <class Body>
auto in_file(const fs::path& path, Body body) {
  return in_context([&] { return printable(path.native()); }, body);
}

void append(Tensors& tensors, Tensors more) {
  std::ranges::move(more, std::back_inserter(tensors));
}

/// Names are valid UTF-8, which file names needn't be.
std::string name_of(const fs::path& path) { return from_printable(printable(path.native())); }

/// For a file that doesn't start as a safetensors one does.
void refuse_other_formats(const fs::path& path, std::string_view start) {
  if (start.empty()) refuse("it is empty");
  if (start.starts_with("version https://git-lfs")) {
    refuse("it is a Git LFS pointer, not the weights: fetch them with `git lfs pull`");
  }
  if (start.starts_with("PK\3\4") && path.extension() == ".npz") {
    refuse("it is a .npz archive: unzip it, and name the folder");
  }
  if (start.starts_with("PK\3\4") ||
      (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)) {
    refuse("it looks like a PyTorch checkpoint, and {}", kPickleAdvice);
  }
  if (std::ssize(start) > kSafetensorsPrefix) refuse("it isn't a .safetensors or .npy file");
}

Tensors read_safetensors(const File& file, std::string_view start) {
  const bool has_length = std::ssize(start) >= kSafetensorsPrefix;
  const uint64_t length = has_length ? load<uint64_t>(start.data()) : 0;
  const bool has_header =
      std::ssize(start) > kSafetensorsPrefix && start[kSafetensorsPrefix] == '{';
  if (!has_header && (length < 2 || length > kMaxJsonBytes || start.starts_with("PK\3\4"))) {
    refuse_other_formats(file.path(), start);
  }
  if (length > kMaxJsonBytes)
    refuse("its header of {} bytes is over the limit of {}", length, kMaxJsonBytes);
  if (kSafetensorsPrefix + static_cast<int64_t>(length) > file.size())
    refuse("it is truncated, inside its header");
  return parse_safetensors(file.text(kSafetensorsPrefix, static_cast<int64_t>(length)),
                           file.size());
}

/// The content decides the format: a cache's blobs have no extension.
Tensors open_file(const fs::path& path) {
  const auto file = std::make_shared<const File>(path);
  const std::string start = file->text(0, kMaxNpyHeaderBytes);
  Tensors tensors;
  if (start.starts_with(kNpyMagic)) {
    tensors.push_back(parse_npy(start, file->size()));
    tensors.back().name = name_of(path.extension() == ".npy" ? path.stem() : path.filename());
  } else {
    tensors = read_safetensors(*file, start);
  }
  for (Tensor& tensor : tensors) tensor.file = file;
  return tensors;
}

Tensors open_index(const fs::path& path) {
  const auto shard_of = in_file(path, [&] {
    const File file(path);
    if (file.size() > kMaxJsonBytes) refuse("it is over the limit of {} bytes", kMaxJsonBytes);
    const std::string text = file.text(0, file.size());
    if (text.starts_with("version ")) refuse_other_formats(path, text);
    return parse_index(text);
  });
  Tensors tensors;
  std::map<std::string, std::set<std::string>> names_in;
  for (const auto& [name, shard] : shard_of) {
    const auto where = [&] {
      return fmt::format("{}: tensor {}: shard {}", printable(path.native()), printable(name),
                         printable(shard));
    };
    const auto [names, is_new] = names_in.try_emplace(shard);
    if (is_new) {
      Tensors found = in_context(where, [&] { return open_file(path.parent_path() / shard); });
      for (const Tensor& tensor : found) names->second.insert(tensor.name);
      append(tensors, std::move(found));
    }
    if (!names->second.contains(name)) refuse("{}: the tensor isn't in it", where());
  }
  return tensors;
}

/// Without an index, a name like model-00002-of-00005.safetensors still says what to expect.
void check_neighbours(const fs::path& file, const std::set<fs::path>& files) {
  static const std::regex kNumbered(R"(-(\d{1,9})-of-(\d{1,9})\.safetensors$)");
  const std::string& name = file.native();
  std::smatch match;
  if (!std::regex_search(name, match, kNumbered)) return;
  const int number = std::stoi(match[1]);
  const int count = std::stoi(match[2]);
  const auto sibling = [&](int n, int64_t width) {
    return fmt::format("{}-{:0{}}-of-{}.safetensors", match.prefix().str(), n, width, match.str(2));
  };
  const auto exists = [&](int n) {
    return files.contains(sibling(n, match.length(1))) || files.contains(sibling(n, 1));
  };
  // Some sets count from 0, and those may or may not reach the count itself.
  const int last = exists(0) ? count - 1 : count;
  for (const int neighbour : {number - 1, number + 1}) {
    if (neighbour < 1 || neighbour > last || exists(neighbour)) continue;
    refuse("{}: this shard is missing", printable(sibling(neighbour, match.length(1))));
  }
}

/// Reads every weight file under a folder, so that no difference can hide in one that is left out.
class Folder {
 public:
  explicit Folder(const fs::path& root) {
    in_file(root, [&] {
      std::error_code ignored;
      if (fs::is_directory(root / "snapshots", ignored))
        refuse("it is a cache of revisions: name one under snapshots/");
    });
    add(root, "", 0);
    if (!read_.empty()) return;
    in_file(root, [&] {
      if (has_pickles_) refuse("it has PyTorch checkpoints, and {}", kPickleAdvice);
      refuse("it has no .safetensors or .npy files");
    });
  }

  Tensors take() { return std::move(tensors_); }

 private:
  static constexpr int kMaxDepth = 8;

  static std::set<fs::path> list(const fs::path& folder, int depth) {
    if (depth > kMaxDepth) refuse("folders nest more than {} deep", kMaxDepth);
    std::set<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
         entry.increment(error)) {
      // Such as .git, and the "._" files that macOS leaves on other file systems.
      if (!entry->path().filename().native().starts_with('.')) entries.insert(entry->path());
    }
    if (error) refuse("{}", error.message());
    return entries;
  }

  /// `prefix` goes before each name: a pipeline's parts, a folder each, use the same names.
  void add(const fs::path& folder, const std::string& prefix, int depth) {
    const std::set<fs::path> entries = in_file(folder, [&] { return list(folder, depth); });
    for (const fs::path& path : entries) {
      const bool is_index = path.filename().native().contains(".safetensors.index.");
      if (is_index && path.extension() == ".json") keep(open_index(path), prefix);
    }
    for (const fs::path& path : entries) {
      const std::string extension = path.extension();
      if (std::error_code ignored; fs::is_directory(path, ignored)) {
        add(path, prefix + name_of(path.filename()) + '/', depth + 1);
      } else if (extension == ".safetensors" || extension == ".npy") {
        if (!read_.insert(path.lexically_normal()).second) continue;
        check_neighbours(path, entries);
        keep(in_file(path, [&] { return open_file(path); }), prefix);
      }
      has_pickles_ |=
          extension == ".bin" || extension == ".pt" || extension == ".pth" || extension == ".ckpt";
    }
  }

  void keep(Tensors found, const std::string& prefix) {
    for (Tensor& tensor : found) {
      read_.insert(tensor.file->path().lexically_normal());
      tensor.name.insert(0, prefix);
      tensor.is_nameless = false;
    }
    append(tensors_, std::move(found));
  }

  Tensors tensors_;
  std::set<fs::path> read_;
  bool has_pickles_ = false;
};

}  // namespace

std::vector<Tensor> open(std::span<const fs::path> paths) {
  Tensors tensors;
  for (const fs::path& path : paths) {
    std::error_code ignored;  // Opening it as a file gives the cause.
    if (fs::is_directory(path, ignored)) {
      append(tensors, Folder(path).take());
    } else if (path.extension() == ".json") {
      append(tensors, open_index(path));
    } else {
      append(tensors, in_file(path, [&] { return open_file(path); }));
    }
  }
  std::ranges::sort(tensors, {}, [](const Tensor& t) { return std::tie(t.name, t.file->path()); });
  const auto twin = std::ranges::adjacent_find(tensors, {}, &Tensor::name);
  if (twin != tensors.end()) {
    refuse("{}: tensor {}: the name is also in {}, and a checkpoint has each name once",
           printable(twin[1].file->path().native()), printable(twin->name),
           printable(twin->file->path().native()));
  }
  return tensors;
}

}  // namespace samebits::checkpoint
