#pragma once

#include <cstddef>

#include "core/scratch.h"
#include "cuda/backend.h"

namespace samebits::cuda {

/// `call(memory, bytes)` is one of CUB's algorithms, which with no memory only says how much it
/// needs. `what` names it in errors.
template <class Call>
void run_cub(const Cuda& backend, const char* what, Call call) {
  size_t bytes = 0;
  backend.check(call(nullptr, bytes), what);
  backend.check(call(Scratch(backend, static_cast<int64_t>(bytes)).get(), bytes), what);
}

}  // namespace samebits::cuda
