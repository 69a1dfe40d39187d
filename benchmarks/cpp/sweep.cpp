// Repeats a call of the C++ interface on the arrays of one of sweep.py's cases, which loads this.

#include <samebits/samebits.h>

#include <cstdio>
#include <functional>
#include <map>
#include <print>
#include <string>
#include <vector>

namespace {

namespace sb = samebits;

struct Array {
  void* data;
  const char* dtype;
  int64_t gpu;  ///< Or -1.
  int64_t rank;
  const int64_t* shape;
  const int64_t* strides;
};

struct Call {
  std::vector<sb::MutableView> arrays;  ///< The inputs, and then the results.
  int64_t option;
  std::optional<sb::Shard> shard;
  sb::Generator generator{0};
};

sb::Bags bags(const Call& c) {
  return {c.arrays[0], c.arrays[2], static_cast<sb::BagMode>(c.option)};
}

void sample(const Call& c) {
  sb::SampleOptions options;
  if ((c.option & 1) != 0) options.top_k = int64_t{50};
  if ((c.option & 2) != 0) options.top_p = 0.9;
  sb::sample(c.arrays[0], sb::View(c.arrays[1]), int64_t{1}, c.arrays[2], options);
}

std::function<void(Call&)> find(const std::string& op) {
  return std::map<std::string, std::function<void(Call&)>>{
      {"md5", [](Call& c) { sb::md5(c.arrays[0]); }},
      {"fingerprint", [](Call& c) { sb::fingerprint(c.arrays[0], c.shard); }},
      {"bernoulli", [](Call& c) { sb::bernoulli(c.arrays[0], c.arrays[1], c.generator, c.shard); }},
      {"dropout",
       [](Call& c) { sb::dropout(c.arrays[0], 0.1, c.arrays[1], c.generator, c.shard); }},
      {"uniform", [](Call& c) { sb::uniform(0, 1, c.arrays[0], c.generator, c.shard); }},
      {"normal", [](Call& c) { sb::normal({}, c.arrays[0], c.generator, c.shard); }},
      {"embedding", [](Call& c) { sb::embedding(c.arrays[0], c.arrays[1], c.arrays[2]); }},
      {"embedding_backward",
       [](Call& c) { sb::embedding_backward(c.arrays[0], c.arrays[1], c.option, c.arrays[2]); }},
      {"embedding_bag", [](Call& c) { sb::embedding_bag(bags(c), c.arrays[1], c.arrays[3]); }},
      {"argmax",
       [](Call& c) { sb::argmax(c.arrays[0], c.arrays[1], {.axis = static_cast<int>(c.option)}); }},
      {"topk", [](Call& c) { sb::topk(c.arrays[0], c.option, c.arrays[1], c.arrays[2]); }},
      {"sample", sample}}
      .at(op);
}

}  // namespace

/// `shard` is null, or a matrix's shape and offset. It returns whether the calls succeeded.
extern "C" [[gnu::visibility("default")]] bool repeat(const char* op, const Array* arrays,
                                                      int count, int64_t option,
                                                      const int64_t* shard, int threads,
                                                      int calls) {
  try {
    Call call{{}, option, {}};
    for (const Array* array = arrays; array != arrays + count; ++array) {
      call.arrays.emplace_back(
          array->data, sb::DType::from_name(array->dtype).value_or(sb::DType::Opaque),
          sb::Dims(array->shape, array->shape + array->rank),
          sb::Dims(array->strides, array->strides + array->rank),
          array->gpu < 0 ? sb::Device{} : sb::Device::cuda(static_cast<int>(array->gpu)));
    }
    if (shard != nullptr) call.shard = {{shard[0], shard[1]}, {shard[2], shard[3]}};
    sb::set_num_threads(threads);
    const auto run = find(op);
    for (int i = 0; i < calls; ++i) run(call);
    return true;
  } catch (const std::exception& error) {
    std::println(stderr, "{}", error.what());
    return false;
  }
}
