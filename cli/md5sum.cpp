// What is printed and the exit codes are those of coreutils 9.1.

#include <fmt/core.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "checkpoint/text.h"
#include "checksum_lines.h"
#include "commands.h"
#include "file_hashes.h"
#include "md5sum_options.h"
#include "terminal.h"

namespace samebits::cli {
namespace {

using Verbosity = Md5sumOptions::Verbosity;

void complain_of(std::string_view name, std::string_view problem) {
  complain(fmt::format("md5sum: {}: {}", checkpoint::printable(name), problem));
}

void complain_of(std::string_view name, int error) {
  complain_of(name, std::generic_category().message(error));
}

bool print_sums(const Md5sumOptions& options) {
  bool succeeded = true;
  std::vector<FileToHash> files;
  files.reserve(options.files.size());
  for (const std::string& name : options.files) files.push_back({name, options.part_size});
  hash_files(files, [&](size_t file, const FileHash& hash) {
    const std::string& name = options.files[file];
    if (hash.error != 0) {
      succeeded = false;
      return complain_of(name, hash.error);
    }
    const std::string shown = options.ends_with_nul ? name : escaped(name);
    const std::string line =
        options.is_tagged
            ? fmt::format("MD5 ({}) = {}", shown, hash.digest)
            : fmt::format("{} {}{}", hash.digest, options.is_binary == true ? '*' : ' ', shown);
    print(fmt::format("{}{}{}", shown != name ? "\\" : "", line,
                      options.ends_with_nul ? '\0' : '\n'));
  });
  return succeeded;
}

/// Checks the files that one list names.
class Checker {
 public:
  Checker(const Md5sumOptions& options, const std::string& list)
      : options_(options), list_(list == "-" ? "standard input" : list), is_stdin_(list == "-") {}

  bool run(ChecksumParser& parser) {
    std::ifstream file;
    if (!is_stdin_) file.open(list_, std::ios::binary);
    std::istream& stream = is_stdin_ ? std::cin : file;
    if (!is_stdin_ && !file) {
      complain_of(list_, errno);
      return false;
    }
    read_lines(stream, parser);
    const bool is_unreadable = stream.bad();
    file.close();  // It has descriptor 0 if standard input is closed.
    hash_files(files_, [&](size_t i, const FileHash& hash) { judge(i, hash); });
    if (is_unreadable) {
      complain_of(list_, "read error");
      return false;
    }
    summarise();
    return matched_ > 0 && mismatched_ == 0 && unreadable_ == 0 &&
           (!options_.is_strict || misformatted_ == 0);
  }

 private:
  void read_lines(std::istream& stream, ChecksumParser& parser) {
    int64_t number = 0;
    for (std::string line; std::getline(stream, line);) {
      // coreutils would pass over a first line that has a byte-order mark, and so not check it.
      if (++number == 1) line = checkpoint::without_byte_order_mark(line);
      if (line.ends_with('\r')) line.pop_back();
      if (line.empty() || line.starts_with('#')) continue;
      if (auto parsed = parser.parse(line); parsed && !(is_stdin_ && parsed->name == "-")) {
        // S3 gives small objects their plain MD5, so a list of ETags has both kinds.
        const bool is_etag = parsed->digest.contains('-');
        files_.push_back({std::move(parsed->name), is_etag ? options_.part_size : std::nullopt});
        digests_.push_back(std::move(parsed->digest));
        continue;
      }
      ++misformatted_;
      if (options_.verbosity == Verbosity::Warn) {
        complain_of(list_, fmt::format("{}: improperly formatted MD5 checksum line", number));
      }
    }
  }

  void judge(size_t file, const FileHash& hash) {
    const std::string& name = files_[file].name;
    if (hash.error == ENOENT && options_.ignores_missing) return;
    std::string_view verdict = "OK";
    if (hash.error != 0) {
      complain_of(name, hash.error);
      ++unreadable_;
      verdict = "FAILED open or read";
    } else if (hash.digest != digests_[file]) {
      ++mismatched_;
      verdict = "FAILED";
    } else {
      ++matched_;
      if (options_.verbosity == Verbosity::Quiet) return;
    }
    if (options_.verbosity == Verbosity::Status) return;
    print(fmt::format("{}: {}\n", name.contains('\n') ? fmt::format("\\{}", escaped(name)) : name,
                      verdict));
  }

  void summarise() const {
    if (files_.empty()) return complain_of(list_, "no properly formatted checksum lines found");
    if (options_.verbosity == Verbosity::Status) return;
    const auto warn = [](int64_t count, std::string_view noun, std::string_view problem) {
      if (count != 0)
        complain(fmt::format("md5sum: WARNING: {} {}", counted(count, noun), problem));
    };
    warn(misformatted_, "line",
         misformatted_ == 1 ? "is improperly formatted" : "are improperly formatted");
    warn(unreadable_, "listed file", "could not be read");
    warn(mismatched_, "computed checksum", "did NOT match");
    if (options_.ignores_missing && matched_ == 0) complain_of(list_, "no file was verified");
  }

  const Md5sumOptions& options_;
  std::string list_;
  bool is_stdin_;
  std::vector<FileToHash> files_;
  std::vector<std::string> digests_;
  int64_t matched_ = 0;
  int64_t mismatched_ = 0;
  int64_t unreadable_ = 0;
  int64_t misformatted_ = 0;
};

bool check_sums(const Md5sumOptions& options) {
  ChecksumParser parser(options.part_size.has_value());
  bool succeeded = true;
  for (const std::string& list : options.files) succeeded &= Checker(options, list).run(parser);
  return succeeded;
}

}  // namespace

int md5sum(int argc, char** argv) {
  const auto options = parse_md5sum_options(argc, argv);
  const bool succeeded =
      !options || (options->checks ? check_sums(*options) : print_sums(*options));
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace samebits::cli
