#pragma once

#include <bit>
#include <cstdint>

namespace samebits::cuda {

struct Division {
  int64_t quotient;
  int64_t remainder;
};

/// Divides by multiplying (Granlund and Montgomery, 1994): a GPU has no integer divider.
class Divisor {
 public:
  Divisor() = default;

  explicit Divisor(int64_t value) : value_(value), shift_(std::bit_width<uint64_t>(value - 1)) {
    const __uint128_t excess = (uint64_t{1} << shift_) - value;
    magic_ = static_cast<uint64_t>((excess << 64) / value) + 1;
  }

  __host__ __device__ int64_t value() const { return value_; }

  /// For n >= 0.
  __device__ Division divide(int64_t n) const {
    const auto quotient = static_cast<int64_t>((__umul64hi(n, magic_) + n) >> shift_);
    return {quotient, n - quotient * value_};
  }

 private:
  int64_t value_ = 1;
  uint64_t magic_ = 1;
  int shift_ = 0;
};

}  // namespace samebits::cuda
