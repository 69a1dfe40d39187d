// A kernel's messages for bad ids and offsets. They read as the host's do.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "cuda/bad_values.cuh"
#include "ops/embedding/steps.h"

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

  __device__ __noinline__ void bad_input(const ReadInputs& inputs, long long item) const {
    const auto& [ids, offsets] = inputs;
    if (item < ids.items)
      return bad_id(ids.num_rows, ids.ids.integer(item), ids.ids.is_signed(), item);
    const auto op = op_;
    const long long s = item - ids.items;
    cuda::report_and_trap(offsets.offsets.is_signed()
                              ? "%s: expected an offset in [%lu, %lu], got %ld at position %lld\n"
                              : "%s: expected an offset in [%lu, %lu], got %lu at position %lld\n",
                          op.data(), offsets.least(s), offsets.greatest(s),
                          offsets.offsets.integer(s), s);
  }

 private:
  std::array<char, 32> op_{};
};

}  // namespace samebits::ops::embedding
