#pragma once

#include "core/row_copy.h"
#include "cuda/backend.h"

namespace samebits::cuda {

/// Queues the copy and returns true, if its two sides have elements adjacent along different axes.
bool copy_transposed(const Cuda& backend, const RowCopy& copy);

}  // namespace samebits::cuda
