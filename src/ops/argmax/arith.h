// The one comparison rule. Each value maps to a signed integer key, so that the largest key, at
// its first index, is the answer: -0 and +0 share a key, and NaN takes the highest or the lowest.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/dispatch.h"
#include "core/floats.h"
#include "core/portable.h"

namespace samebits::ops::argmax {

enum class Nan : uint8_t { Wins, Loses };

/// A bool's byte. Any but 0 is true.
enum class Truth : uint8_t {};

/// `visit_real`, with bool as Truth.
template <class Visitor>
decltype(auto) visit_ordered(DType dtype, Visitor visit) {
  return dtype == DType::Bool ? visit(Tag<Truth>{}) : visit_real(dtype, visit);
}

template <class T>
using Key = std::conditional_t<sizeof(T) <= 2, int16_t,
                               std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

template <class T>
inline constexpr Key<T> kLowestKey = std::numeric_limits<Key<T>>::min();

template <class T, Nan kNan>
inline constexpr Key<T> kNanKey =
    kNan == Nan::Wins ? std::numeric_limits<Key<T>>::max() : kLowestKey<T>;

/// Unsigned integers that fill their key are shifted down into its range.
template <class T>
inline constexpr Key<T> kKeyBias = std::is_unsigned_v<T> && sizeof(T) > 1 ? kLowestKey<T> : 0;

template <Nan kNan, class T>
SAMEBITS_SHARED Key<T> key_of(T value) {
  if constexpr (Float<T>) {
    const auto bits = bit_copy<Key<T>>(value);
    const auto magnitude = static_cast<Key<T>>(bits & Format<T>::kMagnitude);
    if (magnitude > static_cast<Key<T>>(Format<T>::kInfinity)) return kNanKey<T, kNan>;
    return bits < 0 ? -magnitude : magnitude;
  } else if constexpr (std::is_same_v<T, Truth>) {
    return value != Truth{} ? 1 : 0;
  } else {
    return static_cast<Key<T>>(value) ^ kKeyBias<T>;
  }
}

/// The inverse of `key_of`, for any key but NaN's.
template <class T>
SAMEBITS_SHARED T value_of(Key<T> key) {
  if constexpr (Float<T>) {
    return from_ordinal<T>(key);
  } else {
    return static_cast<T>(key ^ kKeyBias<T>);
  }
}

/// The best of part of a row. The default loses to every element.
template <class K = int64_t, class Index = int64_t>
struct Candidate {
  K key = std::numeric_limits<K>::min();
  Index index = std::numeric_limits<Index>::max();

  SAMEBITS_SHARED bool beats(const Candidate& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }

  SAMEBITS_SHARED void merge(const Candidate& other) {
    if (other.beats(*this)) *this = other;
  }
};

/// Writes a row's result.
struct Results {
  SAMEBITS_SHARED void write(int64_t offset, const Candidate<>& best) const {
    const int64_t index = has_floor && best.key <= floor ? -1 : best.index;
    if (is_wide) {
      store_element(static_cast<int64_t*>(data) + offset, index);
    } else {
      store_element(static_cast<int32_t*>(data) + offset, static_cast<int32_t>(index));
    }
  }

  void* data;
  bool is_wide;  ///< int64, else int32.
  bool has_floor;
  int64_t floor;  ///< The highest key that doesn't compete.
};

}  // namespace samebits::ops::argmax
