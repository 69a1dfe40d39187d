// A kernel's messages for bad ids and offsets. They read as the host's do.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "cuda/bad_values.cuh"

namespace samebits::ops::embedding {

class Reporter {
 public:
  explicit Reporter(const Cuda& backend) {
    std::string_view(backend.op()).copy(op_.data(), op_.size() - 1);
  }

  __device__ __noinline__ void bad_id(long long num_rows, unsigned long long id, bool is_signed,
                                      long long position) const {
    const auto op = op_;
    cuda::report_and_trap(is_signed
                              ? "%s: expected ids in [0, %lld), got %lld at flat position %lld\n"
                              : "%s: expected ids in [0, %lld), got %llu at flat position %lld\n",
                          op.data(), num_rows, id, position);
  }

  __device__ __noinline__ void bad_offset(long long least, long long greatest,
                                          unsigned long long offset, bool is_signed,
                                          long long position) const {
    const auto op = op_;
    cuda::report_and_trap(
        is_signed ? "%s: expected an offset in [%lld, %lld], got %lld at position %lld\n"
                  : "%s: expected an offset in [%lld, %lld], got %llu at position %lld\n",
        op.data(), least, greatest, offset, position);
  }

 private:
  std::array<char, 32> op_{};
};

}  // namespace samebits::ops::embedding
