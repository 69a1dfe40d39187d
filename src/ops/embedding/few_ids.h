// On a GPU, the dense gradient of a few ids is quicker without a sort.
#pragma once

#include <cstdint>

#include "core/numbers.h"
#include "cuda/backend.h"
#include "ops/embedding/arith.h"
#include "ops/segments/kernels.h"

namespace samebits::ops::embedding {

struct FewIds {
  Numbers ids;
  uint64_t num_rows;
  HeldRows held;
  segments::Matrix grad;  ///< A row for each id.
  segments::Output out;   ///< Rows that no id names are left alone.
};

bool are_few(int64_t ids, int64_t columns);

/// It traps on a bad id.
void run(const Cuda& backend, DType dtype, const FewIds& job);

}  // namespace samebits::ops::embedding
