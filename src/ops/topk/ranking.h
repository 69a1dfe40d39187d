// An element's rank is one unsigned integer that orders it: its key, then its index reversed. No
// two in a row are equal, so nothing that works on ranks has ties to break.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/portable.h"

namespace samebits::ops::topk {

using WideRank = __uint128_t;

template <class Rank>
class Ranking {
 public:
  constexpr explicit Ranking(int64_t length) : index_bits_(std::bit_width<uint64_t>(length - 1)) {}

  SAMEBITS_SHARED int index_bits() const { return index_bits_; }

  template <class K>
  SAMEBITS_SHARED Rank rank(K key, int64_t index) const {
    using Unsigned = std::make_unsigned_t<K>;
    const auto shifted = static_cast<Unsigned>(key ^ std::numeric_limits<K>::min());
    return Rank{shifted} << index_bits_ | (mask() - index);
  }

  template <class K>
  SAMEBITS_SHARED K key(Rank rank) const {
    return static_cast<K>(static_cast<K>(rank >> index_bits_) ^ std::numeric_limits<K>::min());
  }

  SAMEBITS_SHARED int64_t index(Rank rank) const {
    return static_cast<int64_t>(~static_cast<uint64_t>(rank) & mask());
  }

 private:
  SAMEBITS_SHARED uint64_t mask() const { return (uint64_t{1} << index_bits_) - 1; }

  int index_bits_;
};

}  // namespace samebits::ops::topk
