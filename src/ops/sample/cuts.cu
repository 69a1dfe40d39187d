// A block a row finds where top-k and then top-p end.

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
  cuda::wait_for_turn();
  const Row<T> row = batch.row<T>(blockIdx.x);
  const Settings& settings = row.settings;
  const auto logit = [&](Rank rank) {
    return widen(argmax::value_of<T>(ranking.template key<Key<T>>(rank)));
  };
  Rank cut = ranking.rank(key_of<Nan::Wins>(round_to<T>(-INFINITY)), batch.length - 1);
  if (row.is_drawn && settings.has_cut(batch.length)) {
    const topk::RowRanks<T, Rank> source{row.logits, row.step, 0,
                                         static_cast<uint32_t>(batch.length), ranking};
    const Rank highest = ranking.rank(key_of<Nan::Wins>(round_to<T>(row.best)), 0);
    topk::Selector selector(source);
    if (settings.top_k < batch.length) {
      cut = selector.find_cut(cut, highest, topk::ByCount{},
                              [&](uint64_t /*total*/) { return settings.top_k; });
    }
    if (settings.top_p < 1) {
      const Weigher weigher(settings, row.best);
      cut = selector.find_cut(
          cut, highest, [&](Rank rank) { return mass(weigher(logit(rank))); },
          [&](uint64_t total) { return settings.mass_to_reach(total); });
    }
  }
  if (threadIdx.x == 0) batch.cuts[blockIdx.x] = {logit(cut), ranking.index(cut)};
}

}  // namespace

void find_cuts(const Cuda& backend, DType dtype, const Batch& batch) {
  const bool has_many_rows = batch.rows >= 8 * backend.multiprocessors();
  const int64_t threads = topk::select_threads(batch.length, has_many_rows);
  visit_float(dtype, [&]<class T>(Tag<T>) {
    using Rank = std::conditional_t<sizeof(T) == 8, topk::WideRank, uint64_t>;
    cuda::launch(backend, cuts_kernel<T, Rank>, topk::select_grid(batch.rows, threads), batch,
                 topk::Ranking<Rank>(batch.length));
  });
}

}  // namespace samebits::ops::sample
