#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dispatch.h"
#include "core/walk.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/argmax/arith.h"

namespace samebits::ops::argmax {

/// One or more rows of `length` elements, `step` apart.
struct Search {
  enum Array : uint8_t { kIn, kOut };

  const void* data;
  DType dtype;
  Walk<2> rows;
  int64_t length;
  int64_t step;
  Results results;
};

template <Nan kNan>
using NanTag = std::integral_constant<Nan, kNan>;

/// Calls `visit(Tag<T>, NanTag<kNan>)`. NaN is greater than no threshold, so a floor makes it lose.
template <class Visitor>
void visit_rule(const Search& search, Visitor visit) {
  visit_ordered(search.dtype, [&]<class T>(Tag<T> type) {
    if constexpr (Float<T>) {
      if (search.results.has_floor) return visit(type, NanTag<Nan::Loses>{});
    }
    visit(type, NanTag<Nan::Wins>{});
  });
}

void run(const Cpu& backend, const Search& search);
void run(const Cuda& backend, const Search& search);

}  // namespace samebits::ops::argmax
