// No CUDA header is included here, so that a build without CUDA can still name the type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/row_copy.h"
#include "samebits/context.h"

namespace samebits {

/// Selects an operator's CUDA overload, and makes the device current while it lives. The one
/// before becomes current again, unless the process has never used it.
class Cuda {
 public:
  /// `op` names the operator in errors.
  Cuda(const char* op, Device device, const Context& context);
  ~Cuda();

  Cuda(const Cuda&) = delete;
  Cuda& operator=(const Cuda&) = delete;

  const char* op() const { return op_; }
  Device device() const { return device_; }
  Stream stream() const { return context_.stream; }
  Allocator& allocator() const;

  /// Whether to look for bad values in an array before running the kernel, which would trap.
  bool checks_values() const { return context_.checked; }
  bool is_capturing() const;

  /// Queues the copies. Either side may also be pinned host memory or on a reachable device.
  void copy(std::span<const RowCopy> copies, int64_t job_bytes = 0) const;
  void clear(const MutableView& view) const;
  /// Copies between the host and the device, and waits.
  void copy_now(void* destination, const void* source, size_t bytes) const;

  /// Waits for the stream.
  void wait() const;

  /// Throws unless `status`, the cudaError_t that `call` returned, is success.
  void check(int status, std::string_view call) const { check(op_, status, call); }
  static void check(const char* op, int status, std::string_view call);
  /// Throws, without harming the capture, if the stream is being captured and so can't be waited
  /// on.
  void require_waitable() const;
  /// Lets this device's kernels read `view`, which may be on another device.
  void reach(const View& view) const;

  int multiprocessors() const;
  /// The calling thread's, which all libraries in the process share.
  static Device current_device(const char* op);

 private:
  const char* op_;
  Device device_;
  Context context_;
  int previous_device_ = 0;
};

}  // namespace samebits
