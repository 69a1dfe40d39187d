#include "core/row_copy.h"

#include "core/slice.h"

namespace samebits {

RowCopy::RowCopy(const View& source, const MutableView& destination)
    : from(address(source)),
      to(address(destination)),
      rows(Walk<2>(source.shape, source.strides, destination.strides).in_order_of(kTo)),
      width(source.dtype.size()) {
  if (rows.run_stride(kFrom) == 1 && rows.run_stride(kTo) == 1) width *= rows.pop_run();
  rows.scale(kFrom, source.dtype.size());
  rows.scale(kTo, source.dtype.size());
}

uint64_t RowCopy::address_bits() const {
  return reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | width |
         rows.stride_bits(kFrom) | rows.stride_bits(kTo);
}

}  // namespace samebits
