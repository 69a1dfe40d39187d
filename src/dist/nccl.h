#pragma once

#include <memory>

#include "dist/transport.h"

namespace samebits::dist {

/// Only in builds with CUDA.
std::shared_ptr<Transport> make_nccl_transport(const Communicator& bootstrap, Timeout timeout);

}  // namespace samebits::dist
