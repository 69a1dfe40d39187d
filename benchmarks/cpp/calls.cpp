// Each operator through the C++ interface, on a square f32 matrix from tiny to past the cache.

#include <benchmark/benchmark.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

namespace {

namespace sb = samebits;

struct Arrays {
  explicit Arrays(int64_t side) : side(side), in(side * side), out(side * side), indices(side) {
    std::minstd_rand engine(side);
    std::ranges::generate(in, [&] { return std::generate_canonical<float, 24>(engine); });
    std::ranges::iota(indices, 0);
    std::ranges::shuffle(indices, engine);
  }

  sb::View input() const { return {in.data(), sb::DType::Float32, {side, side}}; }
  sb::MutableView output() { return {out.data(), sb::DType::Float32, {side, side}}; }
  sb::MutableView index_view() { return {indices.data(), sb::DType::Int64, {side}}; }

  int64_t side;
  std::vector<float> in;
  std::vector<float> out;
  std::vector<int64_t> indices;
  std::vector<int64_t> tokens = indices;
  sb::Generator generator{0};
};

void call(benchmark::State& state, void (*run)(Arrays&)) {
  Arrays arrays(state.range(0));
  while (state.KeepRunning()) run(arrays);
  state.SetBytesProcessed(state.iterations() * arrays.input().bytes());
}

void sides(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(4)->Arg(300)->Arg(5000)->UseRealTime()->MinTime(0.1);
}

void md5(Arrays& a) { benchmark::DoNotOptimize(sb::md5(a.input())); }
void bernoulli(Arrays& a) { sb::bernoulli(0.3, a.output(), a.generator); }
void dropout(Arrays& a) { sb::dropout(a.input(), 0.1, a.output(), a.generator); }
void embedding(Arrays& a) { sb::embedding(a.index_view(), a.input(), a.output()); }
void embedding_backward(Arrays& a) {
  sb::embedding_backward(a.index_view(), a.input(), a.side, a.output());
}
void embedding_bag(Arrays& a) {
  const sb::Dims bags{a.side / 4, 4};
  sb::embedding_bag({{a.indices.data(), sb::DType::Int64, bags}}, a.input(),
                    {a.out.data(), sb::DType::Float32, {bags[0], a.side}});
}
void topk(Arrays& a) {
  sb::topk(a.input(), 1, {a.out.data(), sb::DType::Float32, {a.side, 1}},
           {a.tokens.data(), sb::DType::Int64, {a.side, 1}});
}
void sample(Arrays& a) {
  sb::sample(a.input(), sb::View(a.index_view()), int64_t{0},
             {a.tokens.data(), sb::DType::Int64, {a.side}}, {.top_p = 0.9});
}
void argmax(Arrays& a) { sb::argmax(a.input(), a.index_view(), {.axis = 1}); }

BENCHMARK_CAPTURE(call, md5, md5)->Apply(sides);
BENCHMARK_CAPTURE(call, bernoulli, bernoulli)->Apply(sides);
BENCHMARK_CAPTURE(call, dropout, dropout)->Apply(sides);
BENCHMARK_CAPTURE(call, embedding, embedding)->Apply(sides);
BENCHMARK_CAPTURE(call, embedding_backward, embedding_backward)->Apply(sides);
BENCHMARK_CAPTURE(call, embedding_bag, embedding_bag)->Apply(sides);
BENCHMARK_CAPTURE(call, topk, topk)->Apply(sides);
BENCHMARK_CAPTURE(call, sample, sample)->Apply(sides);
BENCHMARK_CAPTURE(call, argmax, argmax)->Apply(sides);

}  // namespace
