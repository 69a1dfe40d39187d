#pragma once

#include <cstdint>

namespace samebits::cuda {

/// Copies 16 aligned bytes, without holding them in registers.
__device__ inline void start_copy_to_shared(void* shared, const void* global) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(address), "l"(global)
               : "memory");
}

/// Ends a group of this thread's copies.
__device__ inline void commit_copies_to_shared() { asm volatile("cp.async.commit_group;"); }

/// Waits until only the latest kPending groups of this thread's copies may be unfinished.
template <int kPending = 0>
__device__ inline void wait_for_copies_to_shared() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace samebits::cuda
