#include "ops/md5/schedule.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>

#include "cpu/threads.h"
#include "ops/md5/blocks.h"

namespace samebits::ops::md5 {

/// One thread's lanes. Those in use come first in the arrays that the kernel reads.
class Schedule::Worker {
 public:
  Worker(const Schedule& schedule, int thread, const Read& read, std::atomic<size_t>& queue,
         std::span<Md5Digest> digests)
      : schedule_(schedule), read_(read), queue_(queue), digests_(digests) {
    for (int i = 0; i < schedule.lanes_per_thread_; ++i) {
      lanes_[i].number = thread * schedule.lanes_per_thread_ + i;
      lanes_[i].ending = &endings_[i];
    }
  }

  void run() {
    while (take_streams()) {
      int64_t blocks = INT64_MAX;
      for (int i = 0; i < active_; ++i) {
        if (lanes_[i].blocks == 0) refill(i);
        blocks = std::min(blocks, lanes_[i].blocks);
      }
      absorb({states_.data(), static_cast<size_t>(active_)}, data_.data(), blocks);
      for (int i = active_ - 1; i >= 0; --i) {
        data_[i] += blocks * kBlockBytes;
        lanes_[i].blocks -= blocks;
        if (lanes_[i].blocks == 0 && lanes_[i].is_ending) retire(i);
      }
    }
  }

 private:
  struct Lane {
    int number;
    Ending* ending;
    size_t stream = 0;
    int64_t offset = 0;  ///< How much has been read.
    int64_t blocks = 0;  ///< How many of those are still to hash.
    size_t rest = 0;     ///< The bytes that follow them.
    bool is_ending = false;
  };

  /// Returns whether there is anything to do.
  bool take_streams() {
    if (active_ == 0) is_solo_ = false;
    while (!is_solo_ && active_ < schedule_.lanes_per_thread_ &&
           queue_.load(std::memory_order_relaxed) < schedule_.order_.size()) {
      const size_t next = queue_.fetch_add(1, std::memory_order_relaxed);
      if (next >= schedule_.order_.size()) break;
      is_solo_ = next < schedule_.solo_streams_;
      Lane& lane = lanes_[active_];
      lane = {lane.number, lane.ending, schedule_.order_[next]};
      states_[active_++] = initial_state();
    }
    return active_ > 0;
  }

  void refill(int i) {
    Lane& lane = lanes_[i];
    std::span<const std::byte> bytes;
    if (lane.rest != 0) {
      bytes = {data_[i], lane.rest};
    } else {
      bytes = read_(lane.number, lane.stream, lane.offset);
      lane.offset += std::ssize(bytes);
    }
    lane.is_ending = std::ssize(bytes) < kBlockBytes;
    if (lane.is_ending) bytes = lane.ending->write(bytes, lane.offset);
    data_[i] = bytes.data();
    lane.blocks = std::ssize(bytes) / kBlockBytes;
    lane.rest = bytes.size() % kBlockBytes;
  }

  void retire(int i) {
    digests_[lanes_[i].stream] = bit_copy<Md5Digest>(states_[i]);
    --active_;
    std::swap(lanes_[i], lanes_[active_]);
    states_[i] = states_[active_];
    data_[i] = data_[active_];
  }

  const Schedule& schedule_;
  const Read& read_;
  std::atomic<size_t>& queue_;
  std::span<Md5Digest> digests_;
  int active_ = 0;
  bool is_solo_ = false;
  std::array<Lane, kMaxLanes> lanes_;
  std::array<State, kMaxLanes> states_;
  std::array<const std::byte*, kMaxLanes> data_;
  std::array<Ending, kMaxLanes> endings_;
};

Schedule::Schedule(std::span<const int64_t> sizes) : order_(sizes.size()) {
  std::ranges::iota(order_, 0);
  const auto is_longer = [&](size_t a, size_t b) { return sizes[a] > sizes[b]; };
  if (!std::ranges::is_sorted(order_, is_longer)) std::ranges::sort(order_, is_longer);

  constexpr double kCostPerByte = 16;
  double left = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  const double cost = kCostPerByte * (left + static_cast<double>(kBlockBytes * sizes.size()));
  const int64_t threads = cpu::threads_for(static_cast<int64_t>(std::min(cost, 1e18)));
  threads_ = static_cast<int>(std::clamp<int64_t>(std::ssize(sizes), 1, threads));

  // With all its lanes busy, a thread is at least this many times as fast as with one.
  const double vector_gain = std::max(lane_count() / 4, 1);
  int others = threads_;
  for (; others > 1; --others, ++solo_streams_) {
    const auto size = static_cast<double>(sizes[order_[solo_streams_]]);
    left -= size;
    if (size * (others - 1) * vector_gain < left) break;
  }
  const int64_t shared_streams = std::ssize(sizes) - static_cast<int64_t>(solo_streams_);
  lanes_per_thread_ =
      static_cast<int>(std::clamp<int64_t>(ceil_div(shared_streams, others), 1, lane_count()));
}

std::vector<Md5Digest> Schedule::run(const Read& read) const {
  std::vector<Md5Digest> digests(order_.size());
  std::atomic<size_t> queue = 0;
  cpu::parallel_for(threads_, INT64_MAX, [&](int64_t thread, int64_t /*end*/) {
    try {
      Worker(*this, static_cast<int>(thread), read, queue, digests).run();
    } catch (...) {
      queue = order_.size();
      throw;
    }
  });
  return digests;
}

std::vector<Md5Digest> Schedule::run_buffered(const Fill& fill) const {
  // A thread's buffers stay in L2 together. The spare line keeps them out of each other's sets.
  constexpr size_t kThreadBytes = 512 << 10;
  constexpr size_t kMostBytes = 128 << 10;
  const size_t size = std::min(std::bit_floor(kThreadBytes / lanes_per_thread_), kMostBytes);
  const size_t step = size + kBlockBytes;
  const auto buffers = std::make_unique_for_overwrite<std::byte[]>(lanes() * step);
  return run([&](int lane, size_t stream, int64_t offset) {
    const std::span buffer(&buffers[lane * step], size);
    return buffer.first(fill(lane, stream, offset, buffer));
  });
}

}  // namespace samebits::ops::md5
