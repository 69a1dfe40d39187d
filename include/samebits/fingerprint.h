#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "samebits/context.h"
#include "samebits/shard.h"
#include "samebits/view.h"

namespace samebits {

/// A digest that is made at memory speed and adds up over shards: the fingerprints of any
/// partition of a tensor sum to the whole tensor's. docs/fingerprint.md defines it. One that a GPU
/// is still computing waits only when its sum is read.
class Fingerprint {
 public:
  static constexpr std::string_view kTokenTag = "sb1-";

  /// Two residues modulo 2^61 - 1.
  using Lanes = std::array<uint64_t, 2>;

  /// All that a fingerprint is. It can be stored, and sent between processes.
  struct State {
    std::string dtype;
    Dims shape;           ///< The global shape.
    int64_t covered = 0;  ///< How many elements went in.
    Lanes coverage{};     ///< A checksum of their positions.
    Lanes sum{};
  };

  explicit Fingerprint(State state);

  /// `late_sum` gives a further term of the sum, and is called only when that is read.
  Fingerprint(State state, std::function<Lanes()> late_sum);

  const std::string& dtype() const { return state_.dtype; }
  const Dims& shape() const { return state_.shape; }
  int64_t covered() const { return state_.covered; }

  /// Whether every element of the global tensor went in exactly once.
  bool is_whole() const;

  State state() const;

  /// One word, the tag and 32 hex digits, that covers the sum, dtype and shape. It throws unless
  /// the coverage is whole.
  std::string token() const;

  /// Throws if the dtypes or shapes differ.
  Fingerprint& operator+=(const Fingerprint& other);
  friend Fingerprint operator+(Fingerprint a, const Fingerprint& b) { return a += b; }

  /// Throws if the two cover different parts of one shape, which says nothing of their values.
  bool operator==(const Fingerprint& other) const;
  bool operator!=(const Fingerprint& other) const { return !(*this == other); }

 private:
  State state_;
  std::vector<std::function<Lanes()>> late_sums_;
};

/// With a shard, `x` is that part of a larger tensor.
Fingerprint fingerprint(const View& x, const std::optional<Shard>& shard = {},
                        const Context& context = {});

/// Many arrays on one device, in a few launches. `shards` is empty, or has an entry for each.
std::vector<Fingerprint> fingerprint(const std::vector<View>& arrays,
                                     const std::vector<std::optional<Shard>>& shards = {},
                                     const Context& context = {});

}  // namespace samebits
