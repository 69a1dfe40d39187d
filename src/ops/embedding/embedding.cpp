#include "samebits/embedding.h"

#include <algorithm>

#include "ops/backend.h"
#include "ops/embedding/checks.h"
#include "ops/embedding/kernels.h"
#include "ops/embedding/terms.h"
#include "ops/packing.h"

namespace samebits {
namespace {

using namespace ops::embedding;

constexpr Check kCheck("embedding");

IsValidId id_rule(DType dtype, int64_t num_rows) {
  const uint64_t first_negative = uint64_t{1} << (8 * dtype.size() - 1);
  return {dtype.is_signed_integer() ? std::min<uint64_t>(num_rows, first_negative) : num_rows};
}

Walk<3> plan_moves(const View& ids, const View& weight, const View& out, bool whole_rows) {
  Dims shape = ids.shape;
  shape.push_back(whole_rows ? 1 : weight.shape[1]);
  Dims id_strides = ids.strides;
  id_strides.push_back(0);
  Dims column_strides = Dims::filled(ids.rank(), 0);
  column_strides.push_back(weight.strides[1]);

  Walk<3> moves(shape, id_strides, column_strides, out.strides);
  moves.scale(Lookup::kIds, ids.dtype.size());
  moves.scale(Lookup::kColumns, weight.dtype.size());
  moves.scale(Lookup::kOut, weight.dtype.size());
  return moves;
}

bool has_spaced_columns(const View& weight) {
  const bool is_number = weight.dtype.is_float() || weight.dtype.is_integer();
  return is_number && weight.strides[1] != 0 && weight.strides[1] != 1;
}

/// Whether to copy the table first, in tiles. The CPU moves spaced elements one by one. A GPU only
/// wastes the rest of their sectors, and needs a lookup that is long beside a launch.
bool pays_to_pack(const View& weight, int64_t num_rows, const View& out) {
  if (!has_spaced_columns(weight)) return false;
  const int64_t lookups = out.size() / weight.shape[1];
  if (weight.device.is_cpu()) return num_rows / 2 <= lookups;
  const int64_t waste = std::min<int64_t>(std::abs(weight.strides[1]) - 1, 8);
  return out.bytes() >= 4 << 20 && num_rows <= lookups / 2 * waste;
}

Lookup plan_lookup(const View& ids, IsValidId is_valid, int64_t num_rows, const View& weight,
                   HeldRows held, const MutableView& out) {
  const int64_t size = weight.dtype.size();
  const bool is_spaced = has_spaced_columns(weight) && out.strides.back() == 1;
  const bool whole_rows = is_spaced || (weight.strides[1] == 1 && out.strides.back() == 1);
  return {ids,
          is_valid,
          num_rows,
          {address(weight), weight.strides[0] * size, held},
          address(out),
          plan_moves(ids, weight, out, whole_rows),
          size * (whole_rows ? weight.shape[1] : 1),
          is_spaced ? size : 0,
          is_spaced ? weight.strides[1] * size : 0};
}

}  // namespace

Dims embedding_shape(const View& ids, const View& weight) {
  check_table(kCheck, weight);
  Dims shape = ids.shape;
  shape.push_back(weight.shape[1]);
  return shape;
}

void embedding(const View& ids, const View& weight, const MutableView& out,
               const EmbeddingOptions& options, const Context& context) {
  check_integers(kCheck, "ids", ids, weight.device);
  kCheck.input("weight", weight, weight.device);
  kCheck.has_dtype("out", out, weight.dtype);
  kCheck.output(out, embedding_shape(ids, weight), weight.device);
  kCheck.disjoint(out, "ids", ids);
  kCheck.disjoint(out, "weight", weight);

  HeldRows held{static_cast<uint64_t>(first_row_of(kCheck, options.shard)),
                static_cast<uint64_t>(weight.shape[0])};
  if (options.shard) kCheck.fits(*options.shard, weight.shape);
  const int64_t num_rows = (options.shard ? options.shard->shape() : weight.shape)[0];
  const uint64_t padding = padding_row(kCheck, options.padding_idx, num_rows);
  if (options.zero_padding) held.excluded = padding;
  const IsValidId is_valid = id_rule(ids.dtype, num_rows);

  on_backend(kCheck, weight.device, context, [&](const auto& backend) {
    if (backend.checks_values()) {
      if (const auto bad = find_bad_id(backend, ids, is_valid))
        refuse_id(kCheck, backend, ids, *bad, num_rows);
    } else if (out.size() == 0 && ids.size() > 0) {
      // No lookup will run, and meet a bad id.
      const Terms checked(kCheck, backend, ids, num_rows, held);
    }
    if (out.size() == 0) return;
    const Packed table(backend, weight, pays_to_pack(weight, num_rows, out));
    run(backend, plan_lookup(ids, is_valid, num_rows, table.view(), held, out));
  });
}

}  // namespace samebits
