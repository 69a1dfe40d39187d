// What Python's tests can't reach: negative strides on a GPU, and arrays that end exactly where
// their allocations do, which is what lets sanitizers check the kernels' edges.

#include <algorithm>
#include <ranges>

#include "devices.h"

namespace samebits::test {
namespace {

using ::testing::ElementsAre;

class Operators : public OnEachDevice {};

constexpr std::array<int64_t, 10> kLengths{1, 3, 10, 16, 47, 64, 129, 1031, 4096, 70001};

TEST_P(Operators, ArgmaxForwardsAndBackwards) {
  for_each_target([] {
    for (const int64_t length : kLengths) {
      const std::vector<float> values = shuffled<float>(3 * length);
      const auto x = put(DType::Float32, values);
      const auto forwards = put(DType::Int64, std::vector<int64_t>(3));
      const auto backwards = put(DType::Int64, std::vector<int64_t>(3));
      argmax(x.view({3, length}), forwards.view({3}), {.axis = 1});
      argmax(x.view({3, length}, {-length, -1}, 3 * length - 1), backwards.view({3}, {-1}, 2),
             {.axis = 1});
      for (int64_t row = 0; row < 3; ++row) {
        const auto first = values.begin() + row * length;
        const int64_t expected = std::max_element(first, first + length) - first;
        EXPECT_EQ(forwards.read()[row], expected);
        EXPECT_EQ(backwards.read()[row], length - 1 - expected);
      }
    }
  });
}

TEST_P(Operators, EmbeddingFromAReversedTable) {
  for_each_target([] {
    for (const int64_t width : kLengths) {
      const std::vector<uint8_t> values = shuffled<uint8_t>(3 * width);
      const auto table = put(DType::UInt8, values);
      const auto ids = put<int16_t>(DType::Int16, {0, 1, 2});
      const auto out = put(DType::UInt8, std::vector<uint8_t>(values.size()));
      embedding(ids.view({3}, {-1}, 2), table.view({3, width}, {-width, 1}, 2 * width),
                out.view({3, width}));
      EXPECT_EQ(out.read(), values);
    }
  });
}

TEST_P(Operators, BagsOfEveryModeAndTheirGradients) {
  // Bag 1 has row 2 once and then row 0 many times. Row 1 is padding.
  constexpr int64_t kCount = 4200;
  std::vector<int16_t> id_values(kCount);
  id_values[0] = id_values[kCount - 1] = 1;
  id_values[1] = 2;
  const auto ids = put(DType::Int16, id_values);
  const auto offsets = put<int32_t>(DType::Int32, {0, 1, kCount});
  for_each_target([&] {
    for (const int64_t width : {1, 4, 37, 1028}) {
      const auto rows = [&](std::initializer_list<float> values) {
        std::vector<float> result;
        for (const float value : values) result.insert(result.end(), width, value);
        return result;
      };
      const auto table = put(DType::Float32, rows({1, 9, 5}));
      const auto out = put(DType::Float32, rows({7, 7, 7}));
      const Dims shape{3, width};
      Bags bags{.ids = ids.view({kCount}), .offsets = offsets.view({3}), .padding_idx = 1};
      embedding_bag(bags, table.view(shape), out.view(shape));
      EXPECT_EQ(out.read(), rows({0, kCount - 3 + 5, 0}));
      embedding_bag_backward(bags, table.view(shape), table.view(shape), out.view(shape));
      EXPECT_EQ(out.read(), rows({9 * (kCount - 3), 0, 9}));

      const auto dots = put(DType::Float32, std::vector<float>(kCount));
      embedding_bag_sample_backward(bags, table.view(shape), table.view(shape),
                                    dots.view({kCount}, {-1}, kCount - 1));
      EXPECT_EQ(dots.read()[kCount - 2], 45 * width);

      bags.mode = BagMode::Max;
      embedding_bag_backward(bags, table.view(shape), table.view(shape), out.view(shape));
      EXPECT_EQ(out.read(), rows({0, 0, 9}));
    }
  });
}

TEST_P(Operators, ASparseGradientAsksWhereToGo) {
  const auto ids = put<int32_t>(DType::Int32, {7, 3, 7});
  const auto grad = put<double>(DType::Float64, {1, 2, 4});
  const auto found = put<int64_t>(DType::Int64, {0, 0});
  const auto sums = put<double>(DType::Float64, {0, 0});
  embedding_backward(ids.view({3}), grad.view({3, 1}), 9, [&](int64_t count) {
    return SparseRows{found.view({count}), sums.view({count, 1})};
  });
  EXPECT_THAT(found.read(), ::testing::ElementsAre(3, 7));
  EXPECT_THAT(sums.read(), ::testing::ElementsAre(2, 5));
}

TEST_P(Operators, TopkAndSampleFromAReversedRow) {
  for_each_target([] {
    for (const int64_t length : {1, 9, 700, 5000, 70'001}) {
      const std::vector<float> values = shuffled<float>(length);
      const auto x = put(DType::Float32, values);
      const View row = x.view({length}, {-1}, length - 1);
      for (const int64_t k : {int64_t{1}, std::min<int64_t>(length, 50), length}) {
        const auto found = put(DType::Float32, std::vector<float>(k));
        const auto indices = put(DType::Int64, std::vector<int64_t>(k));
        topk(row, k, found.view({k}, {-1}, k - 1), indices.view({k}));
        std::vector<float> expected(k);
        std::iota(expected.begin(), expected.end(), static_cast<float>(length - k));
        EXPECT_EQ(found.read(), expected);
        EXPECT_EQ(values[length - 1 - indices.read().back()], expected.front());
      }
      // The masses fall by e at each place, so half of them is the first alone.
      const auto token = put<int64_t>(DType::Int64, {-1});
      for (const int64_t k : {int64_t{20}, length}) {
        sample(row, uint64_t{1}, int64_t{2}, token.view({}), {.top_k = k, .top_p = 0.5});
        EXPECT_EQ(values.at(length - 1 - token.read()[0]), length - 1);
      }
    }
  });
}

TEST_P(Operators, DropoutFollowsLogicalOrder) {
  for_each_target([] {
    for (const int64_t length : kLengths) {
      const auto x = put(DType::Float32, std::vector<float>(length, 0.5F));
      const auto mask = put(DType::Float32, std::vector<float>(length));
      Generator first(7);
      Generator second(7);
      bernoulli(x.view({length}), mask.view({length}), first);
      const MutableView reversed = x.view({length}, {-1}, length - 1);
      dropout(reversed, 0.5, reversed, second);
      EXPECT_TRUE(std::ranges::equal(x.read(), std::views::reverse(mask.read())));
    }
  });
}

TEST_P(Operators, BernoulliGivesTheFrozenStream) {
  const auto mask = put(DType::Bool, std::vector<uint8_t>(4));
  Generator generator(0);
  // Philox's first words for zeros are 0x6627E8D5, 0xE169C58D, 0xBC57AC4C and 0x9B00DBD8.
  bernoulli(0.7, mask.view({4}), generator);
  EXPECT_THAT(mask.read(), ElementsAre(1, 0, 0, 1));
}

TEST_P(Operators, NormalColumnsAreTheirPartOfTheWhole) {
  constexpr int64_t kRows = 70;
  for_each_target([] {
    for (const int64_t width : {1, 3, 16, 129, 1031}) {
      const Dims shape{kRows, width + 2};
      const auto whole = put(DType::Float32, std::vector<float>(shape.product()));
      const auto part = put(DType::Float32, std::vector<float>(kRows * width));
      Generator first(7);
      Generator second(7, 0, GetParam());
      normal({}, whole.view(shape), first);
      normal({}, part.view({kRows, width}), second, Shard(shape, {0, 1}));
      EXPECT_EQ(md5(part.view({kRows, width})), md5(whole.view({kRows, width}, {width + 2, 1}, 1)));
    }
  });
}

TEST_P(Operators, ARecordedDrawGivesDropoutsBackwardPass) {
  const auto activations = put(DType::Float32, std::vector<float>(100, 1));
  const auto gradient = put(DType::Float32, std::vector<float>(100, 1));
  const auto slot = put<uint64_t>(DType::UInt64, {0});
  Generator generator(7, 0, GetParam());
  RecordedDraw draw(generator, [&] { return static_cast<uint64_t*>(slot.view({}).data); });
  dropout(activations.view({100}), 0.5, activations.view({100}), draw);
  dropout(gradient.view({100}), 0.5, gradient.view({100}), draw);
  EXPECT_EQ(gradient.read(), activations.read());
  EXPECT_EQ(generator.offset(), 12U);
}

TEST_P(Operators, ReshardGathersUnevenColumns) {
  constexpr int64_t kRows = 3;
  for (const int64_t columns : {2, 7, 3001}) {
    const std::vector<uint8_t> whole = shuffled<uint8_t>(kRows * columns);
    dist::run_threads(2, [&](const dist::Communicator& comm) {
      const dist::Layout src(comm, {kRows, columns}, {dist::Split{1}});
      const dist::Layout dst(comm, {kRows, columns}, {dist::Broadcast{}});
      std::vector<uint8_t> part;
      for (int64_t row = 0; row < kRows; ++row) {
        const auto first = whole.begin() + row * columns + src.shard().start();
        part.insert(part.end(), first, first + src.local_shape()[1]);
      }
      const auto x = put(DType::UInt8, part);
      const auto out = put(DType::UInt8, std::vector<uint8_t>(whole.size()));
      dist::reshard(x.view(src.local_shape()), src, dst, out.view(dst.local_shape()));
      EXPECT_EQ(out.read(), whole);
    });
  }
}

TEST_P(Operators, ACheckedCallThrowsOnABadId) {
  const auto table = put<float>(DType::Float32, {1, 2});
  const auto ids = put<int64_t>(DType::Int64, {1, 2});
  const auto out = put<float>(DType::Float32, {0, 0});
  EXPECT_THAT(
      [&] {
        embedding(ids.view({2}), table.view({2, 1}), out.view({2, 1}), {}, {.checked = true});
      },
      ThrowsError(Error::Kind::Index, "expected ids in [0, 2), got 2 at flat position 1"));
  EXPECT_THAT(out.read(), ElementsAre(0, 0));
}

INSTANTIATE_TEST_SUITE_P(, Operators, OnEachDevice::devices(), OnEachDevice::name);

}  // namespace
}  // namespace samebits::test
