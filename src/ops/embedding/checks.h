// The argument checks that lookups, bags and their gradients share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/dispatch.h"
#include "ops/backend.h"
#include "ops/embedding/arith.h"

namespace samebits::ops::embedding {

using NamedViews = std::vector<std::pair<const char*, View>>;

inline void check_disjoint(const Check& check, const View& out, const NamedViews& inputs) {
  for (const auto& [name, input] : inputs) check.disjoint(out, name, input);
}

inline void check_integers(const Check& check, const char* name, const View& view, Device device) {
  check.has_integer_dtype(name, view);
  check.input(name, view, device);
}

inline void check_table(const Check& check, const View& weight) {
  if (weight.rank() != 2) check.value_error("a weight with 2 axes", weight.shape);
}

/// The table's row at which a shard begins.
inline int64_t first_row_of(const Check& check, const std::optional<Shard>& shard) {
  if (!shard) return 0;
  const std::optional<Dims>& offset = shard->offset();
  if (!offset || offset->size() != 2)
    check.value_error("a shard that is a box of the table", *shard);
  return (*offset)[0];
}

inline uint64_t padding_row(const Check& check, std::optional<int64_t> padding_idx,
                            int64_t num_rows) {
  return padding_idx ? check.wrapped("padding_idx", *padding_idx, num_rows) : HeldRows::kNoRow;
}

template <class Backend>
std::string integer_at(const Backend& backend, const View& view, int64_t position) {
  return visit_bits(view.dtype.size(), [&]<class Bits>(Tag<Bits>) {
    const Bits bits = read_element<Bits>(backend, view, position);
    return view.dtype.is_signed_integer()
               ? std::to_string(static_cast<std::make_signed_t<Bits>>(bits))
               : std::to_string(bits);
  });
}

template <class Backend>
[[noreturn]] void refuse_id(const Check& check, const Backend& backend, const View& ids,
                            int64_t position, int64_t num_rows) {
  check.index_error(
      fmt::format("ids in [0, {})", num_rows),
      fmt::format("{} at flat position {}", integer_at(backend, ids, position), position));
}

}  // namespace samebits::ops::embedding
