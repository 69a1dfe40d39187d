#include "dist/planner.h"

#include <gtest/gtest.h>

#include <map>

namespace samebits::dist {
namespace {

using Traffic = std::map<int, int64_t>;

/// Elements that `rank` reads from each peer.
Traffic traffic(const Partition& src, const Partition& dst, int rank) {
  Traffic result;
  for (const Stage& stage : plan(src, dst, rank).stages) {
    for (const auto& [peer, box] : stage.receives) result[peer] += size_of(box);
  }
  return result;
}

int64_t from_others(const std::vector<Piece>& pieces, int rank) {
  int64_t total = 0;
  for (const auto& [peer, box] : pieces) total += peer != rank ? size_of(box) : 0;
  return total;
}

TEST(Planner, NothingTravelsThatARankAlreadyHas) {
  const Partition whole({6, 6}, {Broadcast{}}, {3});
  const Partition rows({6, 6}, {Split{0}}, {3});
  const Traffic own_third{{1, 12}};
  EXPECT_EQ(traffic(whole, rows, 1), own_third);
  EXPECT_EQ(traffic(rows, rows, 1), own_third);
  EXPECT_EQ(traffic(rows, {{6, 6}, {Partial{}}, {3}}, 1), own_third);
}

TEST(Planner, ReadsSpreadOverReplicas) {
  const Partition src({8}, {Broadcast{}, Split{0}}, {2, 2});
  const Partition dst({8}, {Broadcast{}}, {4});
  EXPECT_EQ(traffic(src, dst, 1), (Traffic{{0, 4}, {1, 4}}));
  EXPECT_EQ(traffic(src, dst, 2), (Traffic{{2, 4}, {3, 4}}));
}

TEST(Planner, FourThousandRanksReceiveTheLeastThatTheyCan) {
  const Dims shape{8192, 12'289};
  const std::vector<Partition> partitions{{shape, {Split{0}}, {4096}},
                                          {shape, {Split{1}}, {4096}},
                                          {shape, {Broadcast{}}, {4096}},
                                          {shape, {Split{1}, Split{0}}, {64, 64}},
                                          {shape, {Split{0}, Split{0}}, {8, 512}},
                                          {shape, {Broadcast{}, Split{1}}, {512, 8}}};
  for (const Partition& src : partitions) {
    for (const Partition& dst : partitions) {
      for (const int rank : {0, 1234, 4095}) {
        const int64_t lacking =
            size_of(dst.box(rank)) - size_of(intersection(src.box(rank), dst.box(rank)));
        EXPECT_EQ(from_others(plan(src, dst, rank).stages.at(0).receives, rank), lacking);
      }
    }
  }
}

TEST(Planner, ASumToAllMovesTwoTensorsWorth) {
  const Dims shape{8192, 100};
  int64_t sent = 0;
  const Partition terms(shape, {Partial{}}, {4096});
  const Partition whole(shape, {Broadcast{}}, {4096});
  for (const Stage& stage : plan(terms, whole, 7).stages) sent += from_others(stage.sends, 7);
  EXPECT_EQ(sent, 2 * shape.product() / 4096 * 4095);
}

TEST(Planner, EverySendMeetsAReceive) {
  const std::vector<Placement> kinds{Split{0}, Split{1}, Broadcast{}, Partial{}};
  for (int code = 0; code < 512; ++code) {
    const Partition src({7, 5}, {kinds[code % 4], kinds[code / 4 % 4]}, {3, 4});
    const Partition dst({7, 5}, {kinds[code / 16 % 4], kinds[code / 64 % 4]},
                        code < 256 ? Dims{3, 4} : Dims{6, 2});
    using Link = std::tuple<size_t, int, int, std::string>;
    std::map<Link, int> balance;
    for (int rank = 0; rank < 12; ++rank) {
      const Schedule schedule = plan(src, dst, rank);
      const auto text = [](const Box& box) { return to_string(box.offset) + to_string(box.shape); };
      for (size_t i = 0; i < schedule.stages.size(); ++i) {
        for (const auto& [peer, box] : schedule.stages[i].sends)
          ++balance[{i, rank, peer, text(box)}];
        for (const auto& [peer, box] : schedule.stages[i].receives)
          --balance[{i, peer, rank, text(box)}];
      }
    }
    for (const auto& [link, excess] : balance) EXPECT_EQ(excess, 0) << code;
  }
}

}  // namespace
}  // namespace samebits::dist
