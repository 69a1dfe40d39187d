#include "ops/packing.h"

#include <gtest/gtest.h>

namespace samebits {
namespace {

bool is_copied(const Dims& shape, const Dims& strides) {
  return is_large_and_transposed({nullptr, DType::Float32, shape, strides});
}

TEST(Packing, LargeTransposedArraysAreCopied) {
  EXPECT_TRUE(is_copied({1000, 2000}, {1, 1000}));
  EXPECT_TRUE(is_copied({3, 100, 2000}, {-400000, 2, 200}));
}

TEST(Packing, ArraysThatReadWellByRowsAreNot) {
  EXPECT_FALSE(is_copied({1000, 2000}, {2000, 1}));
  EXPECT_FALSE(is_copied({100, 200}, {1, 100}));
  EXPECT_FALSE(is_copied({2, 1000000}, {1, 2}));
  EXPECT_FALSE(is_copied({1000000, 1}, {1, 1000000}));
}

TEST(Packing, ViewsLargerThanTheirMemoryAreNot) {
  EXPECT_FALSE(is_copied({2048, 16, 4096}, {0, 1, 16}));
  EXPECT_FALSE(is_copied({190000, 1024}, {1, 8}));
}

}  // namespace
}  // namespace samebits
