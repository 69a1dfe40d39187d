// Regular files are hashed side by side. Anything else is read alone and in its turn, since reading
// a pipe can't be repeated and may block. So is a file that failed, which then gives its error.

#include "file_hashes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "core/descriptor.h"
#include "core/portable.h"
#include "ops/md5/etag.h"
#include "ops/md5/schedule.h"
#include "terminal.h"

namespace samebits::cli {
namespace {

constexpr int64_t kMaxStreams = 1 << 14;
/// A batch this large keeps the lanes full. A larger one would only hold the output back.
constexpr int64_t kAmpleBytes = int64_t{4} << 30;
constexpr int64_t kAmpleStreams = 512;
constexpr int64_t kWhole = INT64_MAX;

class Input {
 public:
  explicit Input(const std::string& name)
      : descriptor_(name == "-" ? dup(STDIN_FILENO) : open(name.c_str(), O_RDONLY | O_CLOEXEC)),
        error_(descriptor_.get() < 0 ? errno : 0) {}

  int error() const { return error_; }

  void skip(int64_t bytes) {
    if (bytes != 0 && error_ == 0 && lseek(descriptor_.get(), bytes, SEEK_SET) < 0) error_ = errno;
  }

  /// Fills less than the buffer only at the end, or on an error.
  size_t read(std::span<std::byte> buffer) {
    size_t filled = 0;
    while (filled < buffer.size() && error_ == 0 && !has_ended_) {
      const ssize_t count = ::read(descriptor_.get(), &buffer[filled], buffer.size() - filled);
      if (count < 0 && errno != EINTR) error_ = errno;
      has_ended_ = count == 0;
      filled += std::max<ssize_t>(count, 0);
    }
    return filled;
  }

 private:
  Descriptor descriptor_;
  int error_;
  bool has_ended_ = false;
};

/// Linux stalls for milliseconds if it has to enlarge a table of descriptors that threads share.
void reserve_descriptors(int count) {
  constexpr int kSpare = 16;
  const Descriptor highest(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, count + kSpare));
}

/// A file's digest from those of its parts.
class Combiner {
 public:
  explicit Combiner(int64_t part_size) : is_whole_(part_size == kWhole) {}

  void add(std::span<const Md5Digest> parts) {
    last_ = parts.back();
    etag_.add(parts);
  }

  std::string text() const { return is_whole_ ? last_.hex() : etag_.text(); }

 private:
  bool is_whole_;
  Md5Digest last_;
  ops::md5::Etag etag_;
};

FileHash hash_alone(const std::string& name, int64_t part_size) {
  std::array<std::byte, 64 << 10> buffer;
  Input input(name);
  Combiner combiner(part_size);
  for (bool is_first = true, has_ended = false; !has_ended; is_first = false) {
    Md5Hasher part;
    while (!has_ended && std::cmp_less(part.size(), part_size)) {
      const size_t count =
          input.read(std::span(buffer).first(std::min(buffer.size(), part_size - part.size())));
      part.update(buffer.data(), count);
      has_ended = count == 0;
    }
    if (is_first || part.size() != 0) combiner.add(std::array{part.digest()});
  }
  return {combiner.text(), input.error()};
}

/// Consecutive files, hashed together.
class Batch {
 public:
  explicit Batch(std::span<const FileToHash> files) : files_(files) {
    for (const FileToHash& file : files) {
      const std::string& name = file.name;
      const int64_t part_size = file.part_size.value_or(kWhole);
      // Files under /proc have no size, so an empty one has to be read to be believed.
      struct stat status{};
      const bool is_regular =
          name != "-" && stat(name.c_str(), &status) == 0 && S_ISREG(status.st_mode);
      int64_t parts = is_regular ? ceil_div(status.st_size, part_size) : 0;
      if (parts > 16 * kMaxStreams) parts = 0;
      for (int64_t part = 0; part < parts; ++part) {
        streams_.push_back({part_counts_.size(), part * part_size});
        sizes_.push_back(std::min(part_size, status.st_size - part * part_size));
        bytes_ += sizes_.back();
      }
      part_counts_.push_back(parts);
      if (std::max(std::ssize(streams_), std::ssize(part_counts_)) >= kMaxStreams) break;
      if (bytes_ >= kAmpleBytes && std::ssize(streams_) >= kAmpleStreams) break;
    }
  }

  size_t size() const { return part_counts_.size(); }

  void run(const std::function<void(size_t, const FileHash&)>& report) const {
    std::vector<std::atomic<bool>> failed(size());
    const std::vector<Md5Digest> digests = hash_streams(failed);
    std::span<const Md5Digest> rest = digests;
    for (size_t file = 0; file < size(); rest = rest.subspan(part_counts_[file++])) {
      if (part_counts_[file] == 0 || failed[file]) {
        flush_output();  // It may block.
        report(file, hash_alone(files_[file].name, part_size_of(file)));
        continue;
      }
      Combiner combiner(part_size_of(file));
      combiner.add(rest.first(part_counts_[file]));
      report(file, {combiner.text()});
    }
  }

 private:
  struct Stream {
    size_t file;
    int64_t begin;
  };

  int64_t part_size_of(size_t file) const { return files_[file].part_size.value_or(kWhole); }

  std::vector<Md5Digest> hash_streams(std::span<std::atomic<bool>> failed) const {
    // Opening a file costs as much as hashing a few pages.
    std::vector<int64_t> costs = sizes_;
    for (int64_t& cost : costs) cost += 8 << 10;
    const ops::md5::Schedule schedule(costs);
    std::vector<std::optional<Input>> inputs(schedule.lanes());
    reserve_descriptors(schedule.lanes());
    Progress progress(bytes_);
    return schedule.run_buffered(
        [&](int lane, size_t index, int64_t offset, std::span<std::byte> buffer) {
          const Stream& stream = streams_[index];
          std::optional<Input>& input = inputs[lane];
          if (offset == 0 || !input) input.emplace(files_[stream.file].name).skip(stream.begin);
          const size_t count = input->read(
              buffer.first(std::min(std::ssize(buffer), part_size_of(stream.file) - offset)));
          if (input->error() != 0) failed[stream.file] = true;
          progress.counter() += static_cast<int64_t>(count);
          return count;
        });
  }

  std::span<const FileToHash> files_;
  std::vector<int64_t> part_counts_;  ///< None for a file that is read alone.
  std::vector<Stream> streams_;
  std::vector<int64_t> sizes_;
  int64_t bytes_ = 0;
};

}  // namespace

void hash_files(std::span<const FileToHash> files,
                const std::function<void(size_t, const FileHash&)>& report) {
  for (size_t first = 0; first < files.size();) {
    const Batch batch(files.subspan(first));
    batch.run([&](size_t file, const FileHash& hash) { report(first + file, hash); });
    flush_output();
    first += batch.size();
  }
}

}  // namespace samebits::cli
