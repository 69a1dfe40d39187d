#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "samebits/communicator.h"
#include "samebits/context.h"
#include "samebits/embedding.h"
#include "samebits/fingerprint.h"
#include "samebits/md5.h"
#include "samebits/partition.h"
#include "samebits/sample.h"
#include "samebits/shard.h"
#include "samebits/view.h"

namespace samebits::dist {

/// A partition over the ranks of a communicator. Making one doesn't communicate.
class Layout {
 public:
  /// The default mesh has one axis.
  Layout(Communicator communicator, const Dims& shape, std::vector<Placement> placements,
         const std::optional<Dims>& mesh = {});

  const Communicator& communicator() const { return communicator_; }
  const Partition& partition() const { return partition_; }

  /// This rank's part.
  const Box& box() const { return box_; }
  Shard shard() const { return {partition_.shape(), box_.offset}; }
  const Dims& local_shape() const { return box_.shape; }

 private:
  Communicator communicator_;
  Partition partition_;
  Box box_;
};

class Executor;

/// A reshard that is worked out once, with its scratch, and run many times.
class Plan {
 public:
  static constexpr int64_t kDefaultScratch = 64 << 20;

  /// Collective, and checked as `reshard` is. The context's allocator and stream must outlive the
  /// plan, and the plan any CUDA graph that captures it.
  Plan(const Layout& src, const Layout& dst, DType dtype, Device device,
       const Context& context = {}, int64_t max_scratch = kDefaultScratch);

  /// Collective, but with no check that the ranks agree. Runs share the scratch, so they must be
  /// ordered.
  void operator()(const View& x, const MutableView& out, const Context& context = {}) const;

  const Layout& dst() const { return dst_; }
  /// What this rank does, a line for each step.
  std::vector<std::string> steps() const;
  int64_t bytes_sent() const;
  int64_t scratch_bytes() const;

 private:
  Layout dst_;
  std::shared_ptr<Executor> executor_;
};

// These are collective: if the ranks disagree, or one has a bad argument, they throw on all ranks.

/// Fills `out` with this rank's part under `dst` of the tensor whose part under `src` is `x`.
void reshard(const View& x, const Layout& src, const Layout& dst, const MutableView& out,
             const Context& context = {});

// These give every rank what the operator would give for the whole tensor.

Md5Digest md5(const View& x, const Layout& layout, const Context& context = {});

/// Copies of one shard differ between ranks.
class ReplicaMismatch : public Error {
 public:
  explicit ReplicaMismatch(const std::string& message) : Error(Kind::Runtime, message) {}
};

struct NamedFingerprint {
  std::string name;
  Fingerprint part;
};

/// Adds up each tensor's distinct parts over the ranks. Equal parts are replicas, and must match.
std::vector<Fingerprint> fingerprint(const std::vector<NamedFingerprint>& parts,
                                     const Communicator& communicator);

/// Every rank passes the same `ids`.
void embedding(const View& ids, const View& weight, const Layout& layout, const MutableView& out,
               const Context& context = {});

void argmax(const View& x, const Layout& layout, int axis, const MutableView& out,
            const Context& context = {});

void topk(const View& x, const Layout& layout, int64_t k, const MutableView& values,
          const MutableView& indices, const Context& context = {});

/// Only the last axis may be split. Every rank passes the same parameters.
void sample(const View& logits, const Layout& layout, const PerRow<uint64_t>& seeds,
            const PerRow<int64_t>& steps, const MutableView& out, const SampleOptions& options = {},
            const Context& context = {});

}  // namespace samebits::dist
