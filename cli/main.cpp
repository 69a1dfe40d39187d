#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <sstream>

#include "checkpoint/text.h"
#include "commands.h"
#include "cpu/threads.h"
#include "samebits/runtime.h"
#include "terminal.h"

namespace samebits::cli {
namespace {

constexpr const char* kFooter =
    R"(A checkpoint is a .safetensors or .npy file, a sharded set's index, or a folder.
sum, verify, diff and check exit with 0 for same, 1 for different, and 2 for trouble.

Examples:
  samebits sum model/ > model.sums
  samebits verify model.sums copy/model.safetensors
  samebits diff step-1000/ step-1000-resharded/
  samebits diff model-f32/ model-bf16/ --rtol 4e-3
  samebits md5sum *.tar
  samebits md5sum --part-size 8M weights.tar)";

/// A checkpoint may have thousands of shards, and all stay open.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// CLI11's own checks let NaN and an empty string through.
std::string check_tolerance(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  const bool is_valid = !text.empty() && *end == '\0' && std::isfinite(value) && value >= 0;
  return is_valid ? "" : "expected a finite number, 0 or more, got " + checkpoint::printable(text);
}

int info() {
  const std::vector<std::string> names = gpus();
  const char* no_gpus = built_with_cuda() ? "none" : "none (built without CUDA)";
  print(fmt::format(
      "version: {}\nSIMD target: {} (of {})\nthreads: {}\nGPUs: {}\ntransports: threads, MPI{}\n",
      version(), simd_target(), fmt::join(simd_targets(), ", "), num_threads(),
      names.empty() ? no_gpus : fmt::format("{}", fmt::join(names, ", ")),
      built_with_cuda() ? ", NCCL" : ""));
  return kSame;
}

int run(int argc, char** argv) {
  CLI::App app("Says whether checkpoints hold the same tensors, however each is split into files.",
               "samebits");
  app.footer(kFooter);
  app.set_version_flag("--version", "samebits " + version());
  app.require_subcommand(0, 1);

  std::vector<std::string> paths;
  bool as_md5 = false;
  bool as_json = false;
  CLI::App* sum_command =
      app.add_subcommand("sum", "Print a manifest: each tensor's digest, dtype, shape and name");
  sum_command->add_option("PATH", paths, "A checkpoint, or the parts of one")->required();
  sum_command->add_flag("--md5", as_md5, "MD5s in place of fingerprints, which are faster");
  sum_command->add_flag("--json", as_json, "JSON in place of lines");

  std::string first;
  CLI::App* verify_command =
      app.add_subcommand("verify", "Name each changed, missing and extra tensor");
  verify_command->add_option("MANIFEST", first, "What `sum` printed, or - for standard input")
      ->required();
  verify_command->add_option("PATH", paths, "A checkpoint, or the parts of one")->required();

  std::string second;
  checkpoint::Tolerance tolerance;
  CLI::App* diff_command =
      app.add_subcommand("diff", "Say which tensors differ, where, and by how much");
  diff_command->add_option("A", first, "A checkpoint")->required();
  diff_command->add_option("B", second, "Another, which relative errors refer to")->required();
  const CLI::Option* absolute =
      diff_command
          ->add_option("--atol", tolerance.absolute,
                       "Values match if |a - b| <= atol + rtol * |b|, even in two float dtypes")
          ->check(check_tolerance);
  const CLI::Option* relative =
      diff_command->add_option("--rtol", tolerance.relative, "With neither, bits must match")
          ->check(check_tolerance);

  app.add_subcommand("md5sum", "coreutils' md5sum, on many files at once");
  CLI::App* check_command = app.add_subcommand(
      "check", "Compare every operator's bits on this machine with frozen results");
  CLI::App* info_command =
      app.add_subcommand("info", "Print the version, SIMD target, threads, GPUs and transports");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream help;
    const bool failed = app.exit(error, help) != 0;
    print(help.str());
    return failed ? kTrouble : kSame;
  }
  const std::vector<Path> parts(paths.begin(), paths.end());
  using checkpoint::DigestKind;
  if (*sum_command) return sum(parts, as_md5 ? DigestKind::Md5 : DigestKind::Fingerprint, as_json);
  if (*verify_command) return verify(first, parts);
  if (*diff_command)
    return diff(first, second, *absolute || *relative ? std::optional(tolerance) : std::nullopt);
  if (*check_command) return check();
  if (*info_command) return info();
  complain(app.help());
  return kTrouble;
}

}  // namespace
}  // namespace samebits::cli

int main(int argc, char** argv) {
  using namespace samebits::cli;
  allow_many_open_files();
  std::ios::sync_with_stdio(false);  // Or std::cin would take a read error for the end.
  const std::string_view command = argc > 1 ? argv[1] : "";
  // The check's small cases are there to test threads too.
  if (command != "check") samebits::cpu::start_threads_sparingly();
  // It has getopt's rules and coreutils' exit codes, not ours.
  const bool is_md5sum = command == "md5sum";
  try {
    const int code = is_md5sum ? md5sum(argc - 1, argv + 1) : run(argc, argv);
    flush_output();
    return code;
  } catch (const std::exception& error) {
    // NOLINTNEXTLINE(modernize-use-std-print): println would throw if stderr were closed or full.
    std::fprintf(stderr, "%s: %s\n", is_md5sum ? "md5sum" : "samebits", error.what());
    return is_md5sum ? EXIT_FAILURE : kTrouble;
  }
}
