// Output. Colour and the progress bar appear only on a terminal.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <thread>

namespace samebits::cli {

void print(std::string_view text);

/// Throws if anything that was printed could not be written.
void flush_output();

/// Goes to standard error, after what has been printed.
void complain(std::string_view line);

enum class Colour : uint8_t { Red = 31, Green = 32, Yellow = 33 };

std::string coloured(Colour colour, std::string_view text);

/// "1 tensor", "2 tensors"
std::string counted(int64_t count, std::string_view noun);

/// A bar on standard error while it lives, once the work has taken a moment.
class Progress {
 public:
  explicit Progress(int64_t total_bytes);

  std::atomic<int64_t>& counter() { return done_; }

 private:
  void draw_until_stopped(const std::stop_token& stop) const;

  int64_t total_;
  std::atomic<int64_t> done_ = 0;
  std::jthread painter_;
};

}  // namespace samebits::cli
