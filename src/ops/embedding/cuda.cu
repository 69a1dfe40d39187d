#include <type_traits>

#include "core/slice.h"
#include "cuda/bad_values.cuh"
#include "cuda/rows.cuh"
#include "ops/embedding/kernels.h"
#include "ops/embedding/report.cuh"

namespace samebits::ops::embedding {
namespace {

template <class Id>
struct LookupRows {
  struct Ticket {
    Id id;
    int64_t move;
    int64_t column_offset;
    std::byte* to;
  };

  __device__ int64_t width(int /*piece*/) const { return move_width; }

  __device__ Ticket locate(int /*piece*/, int64_t move) const {
    const auto at = moves(move);
    return {*reinterpret_cast<const Id*>(ids + at[Lookup::kIds]), move, at[Lookup::kColumns],
            out + at[Lookup::kOut]};
  }

  /// `table.row` checks its own bounds, so a bad id touches nothing out of bounds before the trap.
  __device__ cuda::RowEnds resolve(const Ticket& ticket) const {
    return {table.row(ticket.id, ticket.column_offset), ticket.to, from_step};
  }

  __device__ bool verify(const Ticket& ticket) const {
    if (is_valid(ticket.id)) return true;
    const uint64_t id = is_signed ? std::make_signed_t<Id>(ticket.id) : uint64_t{ticket.id};
    reporter.bad_id(num_rows, id, is_signed, moves_per_id.divide(ticket.move).quotient);
    return false;
  }

  const std::byte* ids;
  std::byte* out;
  Table table;
  IsValidId is_valid;
  int64_t move_width;
  int64_t from_step;
  int64_t num_rows;
  cuda::Divisor moves_per_id;
  bool is_signed;
  Reporter reporter;
  cuda::Indexer<3> moves;
};

}  // namespace

void run(const Cuda& backend, const Lookup& lookup) {
  const uint64_t address_bits = reinterpret_cast<uintptr_t>(lookup.table.data) |
                                reinterpret_cast<uintptr_t>(lookup.out) | lookup.table.row_step |
                                lookup.width | lookup.moves.stride_bits(Lookup::kColumns) |
                                lookup.moves.stride_bits(Lookup::kOut);
  visit_bits(lookup.ids.dtype.size(), [&]<class Id>(Tag<Id>) {
    const LookupRows<Id> rows{address(lookup.ids),
                              lookup.out,
                              lookup.table,
                              lookup.is_valid,
                              lookup.width,
                              lookup.from_step,
                              lookup.num_rows,
                              cuda::Divisor(lookup.moves.size() / lookup.ids.size()),
                              lookup.ids.dtype.is_signed_integer(),
                              Reporter(backend),
                              cuda::Indexer<3>(lookup.moves)};
    cuda::copy_rows(backend, rows,
                    {lookup.moves.size(), 1, lookup.width, address_bits, lookup.spaced_size,
                     lookup.moves.is_dense(Lookup::kOut, lookup.width) ? lookup.out : nullptr});
  });
}

std::optional<int64_t> find_bad_id(const Cuda& backend, const View& ids, IsValidId is_valid) {
  return visit_bits(ids.dtype.size(), [&]<class Id>(Tag<Id>) {
    return cuda::find_invalid<Id>(backend, ids, is_valid);
  });
}

}  // namespace samebits::ops::embedding
