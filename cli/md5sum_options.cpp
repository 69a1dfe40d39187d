// getopt_long gives coreutils' own rules for abbreviated, clustered and reordered options.

#include "md5sum_options.h"

#include <getopt.h>

#include <array>
#include <cctype>
#include <charconv>

#include "checkpoint/errors.h"
#include "checkpoint/text.h"
#include "samebits/runtime.h"
#include "terminal.h"

namespace samebits::cli {
namespace {

using checkpoint::refuse;
using Verbosity = Md5sumOptions::Verbosity;

constexpr std::string_view kHelp = R"(Usage: samebits md5sum [OPTION]... [FILE]...
Prints or checks MD5s as coreutils' md5sum does, but hashes many files at once.
No FILE, or -, means standard input.

  -c, --check           take the FILEs as lists of sums, and check those
  -b, --binary          mark each name with *
  -t, --text            mark each name with a space (the default)
      --tag             print lines as MD5 (NAME) = DIGEST
  -z, --zero            end lines with NUL, and leave names unescaped
      --part-size=SIZE  give the ETags of S3 uploads in parts of SIZE bytes; K, M, G
                        and KB, MB, GB count in 1024s, as in the AWS command line

With --check:
      --ignore-missing  pass over files that don't exist
      --quiet           print only the failures
      --status          print nothing: the exit code tells
      --strict          fail if a line is improperly formatted
  -w, --warn            name each such line

Examples:
  samebits md5sum *.tar > MD5SUMS
  samebits md5sum -c MD5SUMS
  samebits md5sum --part-size 8M weights.tar
)";

enum LongOption : uint16_t {
  kTag = 256,
  kQuiet,
  kStatus,
  kStrict,
  kIgnoreMissing,
  kPartSize,
  kHelpOption,
  kVersion
};

constexpr std::array<option, 14> kOptions{{
    {"binary", no_argument, nullptr, 'b'},
    {"check", no_argument, nullptr, 'c'},
    {"text", no_argument, nullptr, 't'},
    {"warn", no_argument, nullptr, 'w'},
    {"zero", no_argument, nullptr, 'z'},
    {"tag", no_argument, nullptr, kTag},
    {"quiet", no_argument, nullptr, kQuiet},
    {"status", no_argument, nullptr, kStatus},
    {"strict", no_argument, nullptr, kStrict},
    {"ignore-missing", no_argument, nullptr, kIgnoreMissing},
    {"part-size", required_argument, nullptr, kPartSize},
    {"help", no_argument, nullptr, kHelpOption},
    {"version", no_argument, nullptr, kVersion},
    {},
}};

/// Such as 4096, 8M, 8MB or 8MiB.
int64_t parse_size(std::string_view text) {
  int64_t size = 0;
  std::string unit(std::from_chars(text.begin(), text.end(), size).ptr, text.end());
  for (char& letter : unit) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  int shift = 0;
  for (const std::string prefix : {"", "K", "M", "G"}) {
    const bool matches = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (matches && size > 0 && size < INT64_MAX >> shift) return size << shift;
    shift += 10;
  }
  refuse("expected a size such as 8M for --part-size, got {}", checkpoint::printable(text));
}

void check_combination(const Md5sumOptions& options) {
  if (options.is_tagged && options.is_binary == false) refuse("--tag does not support --text mode");
  if (options.checks && (options.ends_with_nul || options.is_binary)) {
    refuse("--binary, --tag, --text and --zero have no meaning with --check");
  }
  if (!options.checks &&
      (options.ignores_missing || options.is_strict || options.verbosity != Verbosity::Normal)) {
    refuse("--ignore-missing, --quiet, --status, --strict and --warn need --check");
  }
}

}  // namespace

std::optional<Md5sumOptions> parse_md5sum_options(int argc, char** argv) {
  Md5sumOptions options;
  for (int code = 0; (code = getopt_long(argc, argv, "bctwz", kOptions.data(), nullptr)) != -1;) {
    switch (code) {
      case 'b': options.is_binary = true; break;
      case 'c': options.checks = true; break;
      case 't': options.is_binary = false; break;
      case 'w': options.verbosity = Verbosity::Warn; break;
      case 'z': options.ends_with_nul = true; break;
      case kTag: options.is_binary = options.is_tagged = true; break;
      case kQuiet: options.verbosity = Verbosity::Quiet; break;
      case kStatus: options.verbosity = Verbosity::Status; break;
      case kStrict: options.is_strict = true; break;
      case kIgnoreMissing: options.ignores_missing = true; break;
      case kPartSize: options.part_size = parse_size(optarg); break;
      case kHelpOption: print(kHelp); return std::nullopt;
      case kVersion: print(fmt::format("md5sum (samebits) {}\n", version())); return std::nullopt;
      default: refuse("see `samebits md5sum --help`");
    }
  }
  check_combination(options);
  options.files.assign(argv + optind, argv + argc);
  if (options.files.empty()) options.files.emplace_back("-");
  return options;
}

}  // namespace samebits::cli
