// On a GPU, a small `embedding_bag` is quicker in one launch, with no scratch memory.
#pragma once

#include "cuda/backend.h"
#include "ops/embedding/steps.h"
#include "ops/segments/kernels.h"

namespace samebits::ops::embedding {

struct FewBags {
  ReadInputs inputs;  ///< They are read in place: the step isn't run.
  segments::Matrix table;
  segments::Output out;
  bool is_max;
};

bool are_few_bags(const Cuda& backend, int64_t ids, const View& out);

/// It traps on a bad id or offset.
void run(const Cuda& backend, DType dtype, const FewBags& job);

}  // namespace samebits::ops::embedding
