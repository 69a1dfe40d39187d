#pragma once

#include <cstddef>
#include <cstdint>

#include "core/walk.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/argmax/arith.h"

namespace samebits::ops::topk {

using argmax::Key;
using argmax::key_of;
using argmax::Nan;

enum Array : uint8_t { kIn, kValues, kIndices };

/// The three arrays, with the steps along their last axes.
struct Arrays {
  /// Gives place `place` of the results to element `index`, in the row at these offsets.
  SAMEBITS_SHARED void write(const Walk<3>::Offsets& row, int64_t place, int64_t index) const {
    store_element(indices + row[kIndices] + place * steps[kIndices], index);
    const int64_t from = row[kIn] + index * steps[kIn];
    const int64_t to = row[kValues] + place * steps[kValues];
    switch (element_size) {
      case 1: return copy<uint8_t>(from, to);
      case 2: return copy<uint16_t>(from, to);
      case 4: return copy<uint32_t>(from, to);
      default: return copy<uint64_t>(from, to);
    }
  }

  template <class Bits>
  SAMEBITS_SHARED void copy(int64_t from, int64_t to) const {
    store_element(static_cast<Bits*>(values) + to,
                  load_element(static_cast<const Bits*>(in) + from));
  }

  const void* in;
  void* values;
  int64_t* indices;
  Walk<3>::Offsets steps;
  int64_t element_size;
};

/// One or more rows, and a `k` in [1, length].
struct Selection {
  Arrays arrays;
  DType dtype;
  Walk<3> rows;
  int64_t length;
  int64_t k;
};

void run(const Cpu& backend, const Selection& selection);
void run(const Cuda& backend, const Selection& selection);

}  // namespace samebits::ops::topk
