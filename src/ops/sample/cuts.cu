// A block a row finds where top-k and then top-p end. Few rows get a cluster of blocks each.

#include "ops/sample/kernels.h"
#include "ops/topk/select.cuh"

namespace samebits::ops::sample {
namespace {

using argmax::Key;
using argmax::key_of;
using argmax::Nan;

template <class T, class Rank>
__global__ void __launch_bounds__(topk::kMaxSelectThreads)
    cuts_kernel(const __grid_constant__ Batch batch, const topk::Ranking<Rank> ranking) {
  const uint32_t parts = cuda::cluster::size();
  const uint32_t number = blockIdx.x / parts;
  const uint32_t part = blockIdx.x % parts;
  const int64_t first = batch.length * part / parts;
  const auto count = static_cast<uint32_t>(batch.length * (part + 1) / parts - first);
  cuda::wait_for_turn();
  const Row<T> row = batch.row<T>(number);
  const Settings& settings = row.settings;
  const auto logit = [&](Rank rank) {
    return widen(argmax::value_of<T>(ranking.template key<Key<T>>(rank)));
  };
  Rank cut = ranking.rank(key_of<Nan::Wins>(round_to<T>(-INFINITY)), batch.length - 1);
  if (row.is_drawn && settings.has_cut(batch.length)) {
    const topk::RowRanks<T, Rank> source{row.logits + first * row.step, row.step, first, count,
                                         ranking};
    const Rank highest = ranking.rank(key_of<Nan::Wins>(round_to<T>(row.best)), 0);
    topk::Selector selector(source);
    if (settings.top_k < batch.length) cut = selector.find_leaders(cut, highest, settings.top_k);
    if (settings.top_p < 1) {
      const Weigher weigher(settings, row.best);
      cut = selector.find_cut(
          cut, highest, [&](Rank rank) { return mass(weigher(logit(rank))); },
          [&](uint64_t total) { return settings.mass_to_reach(total); });
    }
  }
  if (threadIdx.x == 0 && part == 0) batch.cuts[number] = {logit(cut), ranking.index(cut)};
}

}  // namespace

void find_cuts(const Cuda& backend, DType dtype, const Batch& batch) {
  constexpr int64_t kLeastPart = 8192;
  const int multiprocessors = backend.multiprocessors();
  const int64_t most = cuda::has_hopper_code(backend) ? cuda::cluster::kMostBlocks : 1;
  // Clusters leave some multiprocessors over, and the larger they are, the more.
  const int64_t room = std::max(7 * multiprocessors / 8 / batch.rows,
                                std::min<int64_t>(multiprocessors / batch.rows, 2));
  const auto parts = static_cast<int>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(std::min(room, batch.length / kLeastPart), 1, most)));
  cuda::Grid grid = topk::select_grid(
      batch.rows * parts,
      topk::select_threads(batch.length, topk::are_many(batch.rows, multiprocessors)));
  grid.cluster_blocks = parts;
  visit_float(dtype, [&]<class T>(Tag<T>) {
    using Rank = std::conditional_t<sizeof(T) == 8, topk::WideRank, uint64_t>;
    cuda::launch(backend, cuts_kernel<T, Rank>, grid, batch, topk::Ranking<Rank>(batch.length));
  });
}

}  // namespace samebits::ops::sample
