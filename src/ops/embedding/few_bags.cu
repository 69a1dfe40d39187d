// A block takes a band of columns of some neighbouring bags. Its teams of threads share those bags'
// leaves, as in segments/tree.h, and then one team for each bag combines them from shared memory.

#include <algorithm>
#include <optional>
#include <utility>

#include "ops/embedding/few_bags.h"
#include "ops/embedding/report.cuh"

namespace samebits::ops::embedding {
namespace {

using segments::kFanIn;
using segments::Node;

constexpr int kLanes = 16;
constexpr int kTeams = 32;
constexpr int kThreads = kLanes * kTeams;
constexpr int kResidentBlocks = 2;

/// Shared memory has a leaf for each. They may all be in one bag, which is then one block's work.
constexpr int64_t most_windows(int64_t element_size) { return element_size == 8 ? 256 : 512; }
static_assert(most_windows(4) <= kFanIn * kFanIn, "a tree has three levels at most");

/// About a leaf for each team.
int bags_of_block(int64_t ids, int64_t bags) {
  return static_cast<int>(std::max<int64_t>(kTeams / (1 + ids / bags / kFanIn), 1));
}

int64_t count_blocks(int64_t ids, int64_t bags, int64_t columns) {
  return ceil_div(bags, bags_of_block(ids, bags)) * ceil_div(columns, kLanes);
}

/// Each lane reads one id of a batch, and then its own column of all their rows.
template <class T, class Fold>
__device__ Wide<T> reduce_leaf(const FewBags& job, const Node& leaf, int64_t column, int& skipped) {
  const ReadIds& ids = job.inputs.ids;
  const auto lane = static_cast<int>(threadIdx.x % kLanes);
  const unsigned team = ((1U << kLanes) - 1) << (threadIdx.x % cuda::kWarp - lane);
  const T* top = job.table.at<T>(0, min(column, job.table.columns - 1));
  Wide<T> value = Fold::identity();
#pragma unroll 1
  for (int64_t k = leaf.first + lane; k - lane < leaf.end; k += kLanes) {
    const uint64_t id = k < leaf.end ? ids.ids.integer(k) : HeldRows::kNoRow;
    const auto factor =
        static_cast<Wide<T>>(ids.weights.is_given() && k < leaf.end ? ids.weights.real(k) : 1);
    if (k < leaf.end && !ids.held.has(id)) atomicAdd(&skipped, 1);
    const unsigned held = __ballot_sync(team, ids.held.has(id)) >> (__ffs(team) - 1);
    const uint64_t offset = id * job.table.row_step;
    T elements[kLanes];
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const auto at = static_cast<int64_t>(__shfl_sync(team, offset, i, kLanes));
      if ((held >> i & 1) != 0) elements[i] = top[at];
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const Wide<T> weight = __shfl_sync(team, factor, i, kLanes);
      if ((held >> i & 1) != 0) value = Fold::combine(value, weight * widen(elements[i]));
    }
  }
  return value;
}

/// Adds a bag's later leaves to its first. There is one for each window, kLanes apart.
template <class Fold, class Real>
__device__ Real combine_leaves(const Node& first, Real node, const Real* later) {
  const auto count = static_cast<int>(ceil_div(first.segment_end - first.first, kFanIn));
  later += first.first / kFanIn * kLanes;
  Real root = Fold::identity();
  for (int leaf = 1; leaf < count; ++leaf) {
    if (leaf % kFanIn == 0) root = Fold::combine(root, std::exchange(node, Fold::identity()));
    node = Fold::combine(node, later[leaf * kLanes]);
  }
  return Fold::combine(root, node);
}

template <class T, class Fold>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    few_bags_kernel(const __grid_constant__ FewBags job, const __grid_constant__ Reporter reporter,
                    int most_bags) {
  __shared__ Wide<T> leaves[most_windows(sizeof(T)) * kLanes];
  __shared__ int64_t bounds[kTeams + 1];
  __shared__ int skipped[kTeams];
  const ReadInputs& inputs = job.inputs;
  const auto thread = static_cast<int>(threadIdx.x);
  const int team = thread / kLanes;
  const auto bands = static_cast<uint32_t>(ceil_div(job.table.columns, kLanes));
  const int64_t column = blockIdx.x % bands * kLanes + thread % kLanes;
  const int64_t first_bag = blockIdx.x / bands * most_bags;
  const auto count = static_cast<int>(min(job.out.matrix.rows - first_bag, int64_t{most_bags}));
  cuda::wait_for_turn();

  if (thread <= count) bounds[thread] = inputs.offsets.bound(first_bag + thread);
  if (thread < count) skipped[thread] = 0;
  for (int64_t item = cuda::thread_in_grid(); item < inputs.items(); item += gridDim.x * kThreads) {
    if (!inputs.is_valid(item)) reporter.bad_input(inputs, item);
  }
  __syncthreads();
  // Another block may be the one that reports them.
  const bool is_bad =
      thread < count && (bounds[thread] < 0 || bounds[thread] > bounds[thread + 1] ||
                         bounds[thread + 1] > inputs.ids.items);
  if (__syncthreads_or(is_bad ? 1 : 0) != 0) return;

  const segments::Segments bags{bounds, count, bounds[count], bounds[count]};
  const int64_t first_window = ceil_div(bounds[0], kFanIn);
  Wide<T>* later = leaves + thread % kLanes;
  Wide<T> value = Fold::identity();
#pragma unroll 1
  for (int unit = team; unit < count + bags.windows() - first_window; unit += kTeams) {
    const int64_t window = first_window + unit - count;
    const std::optional<Node> leaf =
        unit < count ? bags.node(unit, 0, kFanIn)
                     : bags.later_leaf(bags.holding(window * kFanIn), window * kFanIn);
    if (!leaf) continue;
    const Wide<T> result = reduce_leaf<T, Fold>(job, *leaf, column, skipped[leaf->segment]);
    if (unit < count) {
      value = result;
    } else {
      later[window * kLanes] = result;
    }
  }
  __syncthreads();

  if (team >= count || column >= job.table.columns) return;
  value = combine_leaves<Fold>(bags.node(team, 0, kFanIn), value, later);
  *job.out.matrix.at<T>(first_bag + team, column) =
      narrow<T>(job.out.scaled(value, bounds[team + 1] - bounds[team] - skipped[team]));
}

}  // namespace

bool are_few_bags(const Cuda& backend, int64_t ids, const View& out) {
  constexpr int64_t kMostWaves = 2;
  return ids > 0 && ids <= most_windows(out.dtype.size()) * kFanIn && out.size() > 0 &&
         count_blocks(ids, out.shape[0], out.shape[1]) <=
             kMostWaves * kResidentBlocks * backend.multiprocessors();
}

void run(const Cuda& backend, DType dtype, const FewBags& job) {
  const int64_t ids = job.inputs.ids.items;
  const int64_t bags = job.out.matrix.rows;
  visit_float(dtype, [&]<class T>(Tag<T>) {
    using Real = Wide<T>;
    cuda::launch(backend,
                 job.is_max ? few_bags_kernel<T, segments::Max<Real>>
                            : few_bags_kernel<T, segments::Sum<Real>>,
                 {count_blocks(ids, bags, job.table.columns), kThreads}, job, Reporter(backend),
                 bags_of_block(ids, bags));
  });
}

}  // namespace samebits::ops::embedding
