// A thread reduces one packet of columns of one node, or a few in turn where leaves are short. One
// launch does the leaves, and then one does each level above them.

#include <algorithm>
#include <optional>

#include "cuda/indexer.cuh"
#include "cuda/launch.cuh"
#include "cuda/packet.cuh"
#include "ops/segments/kernels.h"

namespace samebits::ops::segments {
namespace {

constexpr int kThreads = 128;
/// Where the count of segments is only a limit, most blocks would start just to find nothing to do.
constexpr int64_t kMaxBlocksPerMultiprocessor = 48;

/// What the kernels of every level are given.
template <class T, class Value, int kColumns>
struct Levels {
  using Values = cuda::Packet<Value, kColumns>;

  /// A node's number among those of its level, and this thread's first column.
  __device__ cuda::Division place(int64_t thread) const {
    const auto [unit, lane] = lanes.divide(thread);
    return {unit, lane * kColumns};
  }

  __device__ Values& partial(int64_t slot, int64_t column) const {
    return *reinterpret_cast<Values*>(partials.values + slot * job.source.columns + column);
  }

  template <class Out>
  __device__ void write(const Node& root, int64_t column, const Values& values) const {
    using Packet = cuda::Packet<Out, kColumns>;
    auto* to = reinterpret_cast<Packet*>(job.out.matrix.at<Out>(job.out.row(root), column));
    Packet result{};
    if constexpr (IsWinner<Value>) {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) result.set(i, values.words[i].term);
    } else {
      const int64_t count = job.out.count(root);
      const Packet before = job.out.accumulates ? *to : Packet{};
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const Value value = job.out.scaled(values.words[i], count);
        result.set(i, narrow<Out>(job.out.accumulates ? widen(before.get(i)) + value : value));
      }
    }
    result.store(to);
  }

  __device__ void finish(const Node& node, int64_t column, const Values& values) const {
    if (!node.is_root()) {
      partial(node.slot(node.first), column) = values;
    } else if constexpr (IsWinner<Value>) {
      write<int64_t>(node, column, values);
    } else if (job.out.matrix.element_size == sizeof(T)) {
      write<T>(node, column, values);
    } else {
      write<Value>(node, column, values);
    }
  }

  Reduction job;
  Partials<Value> partials;
  cuda::Divisor lanes;
};

template <class T, class Fold, int kColumns>
__device__ void reduce_leaf(const Levels<T, typename Fold::Value, kColumns>& levels,
                            const Fold& fold, const Node& leaf, int64_t column) {
  constexpr int kBatch = sizeof(T) * kColumns < 16 ? 8 : 4;
  using Packet = cuda::Packet<T, kColumns>;
  const Reduction& job = levels.job;
  cuda::Packet<typename Fold::Value, kColumns> values;
#pragma unroll
  for (auto& value : values.words) value = Fold::identity();
  const auto count = static_cast<int>(leaf.end - leaf.first);
#pragma unroll 1
  for (int done = 0; done < count; done += kBatch) {
    const int64_t first = leaf.first + done;
    int64_t rows[kBatch];
    decltype(fold.term(0)) terms[kBatch];
    Packet packets[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      rows[i] = done + i < count ? job.rows[first + i] : job.source.rows;
      if (done + i < count) terms[i] = fold.term(first + i);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (rows[i] < job.source.rows)
        packets[i] = *reinterpret_cast<const Packet*>(job.source.at<T>(rows[i], column));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (rows[i] >= job.source.rows) continue;
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        const int64_t place = rows[i] * job.source.columns + column + j;
        values.words[j] =
            Fold::combine(values.words[j], fold.value(terms[i], widen(packets[i].get(j)), place));
      }
    }
  }
  levels.finish(leaf, column, values);
}

template <class T, class Fold, int kColumns>
__global__ void __launch_bounds__(kThreads, 8)
    leaves_kernel(const __grid_constant__ Levels<T, typename Fold::Value, kColumns> levels,
                  const Fold fold, int64_t windows) {
  const Segments& segments = levels.job.segments;
  cuda::wait_for_turn();
  const int64_t size = segments.size();
  for (int64_t thread = cuda::thread_in_grid(); size > 0; thread += int64_t{gridDim.x} * kThreads) {
    const auto [unit, column] = levels.place(thread);
    if (unit >= windows + size) return;
    // Windows go first: their leaves are full, so they take longest.
    std::optional<Node> leaf;
    if (unit < windows) {
      const int64_t owner = segments.holding(unit * kFanIn);
      if (column == 0) levels.partials.owners[unit] = owner;
      leaf = segments.later_leaf(owner, unit * kFanIn);
    } else {
      leaf = segments.node(unit - windows, 0, kFanIn);
    }
    if (!leaf) continue;
    const int64_t step = levels.lanes.value() * kColumns;
#pragma unroll 1
    for (int64_t at = column; at < levels.job.source.columns; at += step)
      reduce_leaf(levels, fold, *leaf, at);
  }
}

template <class T, class Fold, int kColumns>
__global__ void __launch_bounds__(kThreads)
    parents_kernel(const __grid_constant__ Levels<T, typename Fold::Value, kColumns> levels,
                   int64_t child_span) {
  constexpr int kBatch = 128 / sizeof(typename Fold::Value) / kColumns > 4 ? 8 : 4;
  const Segments& segments = levels.job.segments;
  const auto [unit, column] = levels.place(cuda::thread_in_grid());
  const int64_t term = unit * child_span;
  cuda::wait_for_turn();
  if (term >= segments.terms || segments.size() == 0) return;
  const auto node = segments.parent(levels.partials.owners[term / kFanIn], term, child_span);
  if (!node) return;

  auto values = levels.partial(node->slot(node->first), column);
#pragma unroll 1
  for (int64_t first = node->first + child_span; first < node->end; first += kBatch * child_span) {
    decltype(values) children[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t child = first + i * child_span;
      if (child < node->end) children[i] = levels.partial(node->slot(child), column);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * child_span >= node->end) break;
#pragma unroll
      for (int j = 0; j < kColumns; ++j)
        values.words[j] = Fold::combine(values.words[j], children[i].words[j]);
    }
  }
  levels.finish(*node, column, values);
}

/// How many threads share a leaf's `packets`. Finding a short leaf takes longer than reading one
/// packet of it, so a thread takes several, as long as the GPU stays full.
int64_t lanes_of_leaf(const Cuda& backend, const Segments& segments, int64_t packets,
                      int64_t packet_bytes) {
  constexpr int64_t kThreadBytes = 64;
  constexpr int64_t kMostTurns = 8;
  constexpr int64_t kLeastThreadsPerMultiprocessor = 2048;
  if (segments.bound_count != nullptr) return packets;  // Their mean length isn't known.
  const int64_t turns = std::min({
      kThreadBytes * segments.most / (std::max(segments.terms, segments.most) * packet_bytes),
      segments.most * packets / (kLeastThreadsPerMultiprocessor * backend.multiprocessors()),
      packets / 2,  // A lone lane would use half of each sector that it reads.
  });
  return ceil_div(packets, std::clamp<int64_t>(turns, 1, kMostTurns));
}

template <class T, class Fold, int kColumns>
void launch_levels(const Cuda& backend, const Fold& fold, const Reduction& job) {
  using Value = typename Fold::Value;
  std::optional<ScratchArrays<2>> memory;
  const Segments& segments = job.segments;
  const int64_t packets = job.source.columns / kColumns;
  const int64_t lanes = lanes_of_leaf(backend, segments, packets, sizeof(T) * kColumns);
  Levels<T, Value, kColumns> levels{job, {backend, job, memory}, cuda::Divisor(lanes)};
  const auto grid = [&](int64_t units) {
    return cuda::Grid{ceil_div(units * levels.lanes.value(), kThreads), kThreads};
  };
  const int64_t windows = segments.longest > kFanIn ? segments.windows() : 0;
  cuda::Grid leaves = grid(windows + segments.most);
  if (segments.bound_count != nullptr) {
    leaves.blocks =
        std::min(leaves.blocks, kMaxBlocksPerMultiprocessor * backend.multiprocessors());
  }
  cuda::launch(backend, leaves_kernel<T, Fold, kColumns>, leaves, levels, fold, windows);
  levels.lanes = cuda::Divisor(packets);
  for (int64_t span = kFanIn; span < segments.longest; span *= kFanIn) {
    cuda::launch(backend, parents_kernel<T, typename Fold::Combiner, kColumns>,
                 grid(ceil_div(segments.terms, span)), levels, span);
  }
}

bool has_packets(const Matrix& matrix, int64_t columns) {
  const auto bytes = static_cast<uintptr_t>(std::min<int64_t>(columns * matrix.element_size, 16));
  return matrix.column_step == 1 && (matrix.columns | matrix.row_step) % columns == 0 &&
         reinterpret_cast<uintptr_t>(matrix.data) % bytes == 0;
}

}  // namespace

void reduce(const Cuda& backend, DType dtype, const Recipe& what, const Reduction& job) {
  visit_fold(dtype, what, [&]<class T, class Fold>(Tag<T>, const Fold& fold) {
    const auto fits = [&](int columns) {
      return has_packets(job.source, columns) && has_packets(job.out.matrix, columns);
    };
    // A winner takes four registers.
    constexpr int kMost = IsWinner<typename Fold::Value> ? 2 : 16 / sizeof(T);
    if (fits(kMost)) return launch_levels<T, Fold, kMost>(backend, fold, job);
    if (fits(2)) return launch_levels<T, Fold, 2>(backend, fold, job);
    launch_levels<T, Fold, 1>(backend, fold, job);
  });
}

}  // namespace samebits::ops::segments
