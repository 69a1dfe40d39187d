#include <algorithm>

#include "cpu/prefetch.h"
#include "ops/md5/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/md5/cpu.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::md5::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kPrefetchBytes = 6 * kBlockBytes;

template <size_t kStreams>
HWY_NOINLINE void absorb_scalars(std::span<State> states, const std::byte* const* data,
                                 int64_t blocks) {
  uint32_t words[kStreams][4];
  BlockInMemory messages[kStreams];
  memcpy(words, states.data(), sizeof(words));
  for (size_t i = 0; i < kStreams; ++i) messages[i] = {data[i]};
  for (; blocks > 0; --blocks) {
    compress(words, messages);
    for (BlockInMemory& message : messages) {
      message.bytes += kBlockBytes;
      __builtin_prefetch(message.bytes + kPrefetchBytes);
    }
  }
  memcpy(states.data(), words, sizeof(words));
}

constexpr hn::CappedTag<uint32_t, kMaxLanes / 2> kWords;
constexpr size_t kLanes = hn::MaxLanes(kWords);

/// The compiler's own vector type, whose operators let arith.h serve vectors too.
using Word = uint32_t __attribute__((vector_size(4 * kLanes)));

/// Four words from every fourth stream, side by side.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const std::byte* const* data, int64_t offset) {
  if constexpr (hn::MaxLanes(D{}) == 4) {
    return hn::LoadU(d, reinterpret_cast<const uint32_t*>(*data + offset));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quads(half, data + hn::MaxLanes(half), offset),
                       load_quads(half, data, offset));
  }
}

/// Transposes a block from each stream, so that `message[i]` holds every stream's word i.
HWY_INLINE void load_message(const std::byte* const* data, int64_t offset, Word* message) {
  const hn::Repartition<uint64_t, decltype(kWords)> pairs;
  for (int word = 0; word < kBlockWords; word += 4) {
    hn::Vec<decltype(pairs)> halves[2][2];
    for (size_t i = 0; i < 2; ++i) {
      const auto even = load_quads(kWords, data + 2 * i, offset + 4 * word);
      const auto odd = load_quads(kWords, data + 2 * i + 1, offset + 4 * word);
      halves[0][i] = hn::BitCast(pairs, hn::InterleaveLower(kWords, even, odd));
      halves[1][i] = hn::BitCast(pairs, hn::InterleaveUpper(kWords, even, odd));
    }
    for (size_t i = 0; i < 2; ++i) {
      auto* out = reinterpret_cast<uint32_t*>(message + word + 2 * i);
      const auto [low, high] = halves[i];
      hn::Store(hn::BitCast(kWords, hn::InterleaveLower(pairs, low, high)), kWords, out);
      hn::Store(hn::BitCast(kWords, hn::InterleaveUpper(pairs, low, high)), kWords, out + kLanes);
    }
  }
}

template <size_t kVectors>
HWY_NOINLINE void absorb_vectors(std::span<State> states, const std::byte* const* data,
                                 int64_t blocks) {
  // Idle lanes repeat the last stream.
  const std::byte* lanes[kVectors * kLanes];
  Word words[kVectors][4] = {};
  for (size_t lane = 0; lane < std::size(lanes); ++lane) {
    const size_t stream = std::min(lane, states.size() - 1);
    lanes[lane] = data[stream];
    for (size_t i = 0; i < 4; ++i) words[lane / kLanes][i][lane % kLanes] = states[stream][i];
  }
  const cpu::Prefetcher prefetch;
  for (int64_t offset = 0; offset < blocks * kBlockBytes; offset += kBlockBytes) {
    Word messages[kVectors][kBlockWords];
    for (size_t i = 0; i < kVectors; ++i) load_message(lanes + i * kLanes, offset, messages[i]);
    for (const std::byte* lane : lanes) prefetch(lane + offset + kPrefetchBytes);
    compress(words, messages);
  }
  for (size_t lane = 0; lane < states.size(); ++lane) {
    for (size_t i = 0; i < 4; ++i) states[lane][i] = words[lane / kLanes][i][lane % kLanes];
  }
}

int lane_count() { return 2 * kLanes; }

void absorb(std::span<State> states, const std::byte* const* data, int64_t blocks) {
  if (states.size() == 1) return absorb_scalars<1>(states, data, blocks);
  if (states.size() == 2) return absorb_scalars<2>(states, data, blocks);
  if (states.size() <= kLanes) return absorb_vectors<1>(states, data, blocks);
  absorb_vectors<2>(states, data, blocks);
}

}  // namespace
}  // namespace samebits::ops::md5::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::md5 {

HWY_EXPORT(lane_count);
HWY_EXPORT(absorb);

int lane_count() { return HWY_DYNAMIC_DISPATCH(lane_count)(); }

void absorb(std::span<State> states, const std::byte* const* data, int64_t blocks) {
  HWY_DYNAMIC_DISPATCH(absorb)(states, data, blocks);
}

}  // namespace samebits::ops::md5
#endif
