// Contiguous copies of inputs, for kernels that can't follow their strides, or not quickly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "core/row_copy.h"
#include "core/scratch.h"
#include "core/slice.h"

namespace samebits {

/// Copies row-major bytes [begin, end) of a view to memory that its device can write.
template <class Backend>
void pack(const Backend& backend, const View& view, int64_t begin, int64_t end, std::byte* to) {
  for_each_box(view, begin, end, [&](const View& box) {
    const RowCopy copy(box, MutableView(to, box.dtype, box.shape));
    backend.copy({&copy, 1});
    to += box.bytes();
  });
}

/// The array itself or, if that is wanted, a contiguous copy in scratch memory.
class Packed {
 public:
  template <class Backend>
  Packed(const Backend& backend, const View& array, bool is_wanted) : view_(array) {
    if (!is_wanted) return;
    view_ = View(nullptr, array.dtype, array.shape, array.device);
    if (array.size() == 0) return;
    view_.data = copy_.emplace(backend, array.bytes()).get();
    pack(backend, array, 0, array.bytes(), copy_->get());
  }

  const View& view() const { return view_; }

 private:
  View view_;
  std::optional<Scratch> copy_;
};

/// Whether reading one row at a time would fetch each sector again for every row that shares it.
/// Not for a broadcast or a sliding window, whose copy would be larger than its memory.
inline bool is_large_and_transposed(const View& array) {
  constexpr int64_t kSectorBytes = 32;  // The least that memory gives at a time, on any device.
  constexpr int64_t kCachedBytes = 1 << 20;
  if (array.bytes() <= kCachedBytes) return false;
  int64_t reach = array.dtype.size();
  int64_t gap = 0;
  bool rows_share_sectors = false;
  for (int axis = 0; axis < array.rank(); ++axis) {
    gap = array.shape[axis] > 1 ? std::abs(array.strides[axis]) * array.dtype.size() : 0;
    reach += (array.shape[axis] - 1) * gap;
    rows_share_sectors |= gap > 0 && gap < kSectorBytes;
  }
  return rows_share_sectors && gap >= kSectorBytes && reach >= array.bytes();
}

/// An array with its leading axes merged into one, which takes a copy if their strides don't
/// allow it. `kept_axes`, 0 or 1, stay as they are.
class Flattened {
 public:
  template <class Backend>
  Flattened(const Backend& backend, const View& array, int kept_axes = 0)
      : view_(merge_leading(array, kept_axes)), source_(backend, array, view_.rank() > 1) {
    const int64_t columns = kept_axes == 1 ? array.shape.back() : 1;
    if (view_.rank() > 1)
      view_ = View(source_.view().data, array.dtype, {view_.size()}, Dims{columns}, array.device);
    if (kept_axes == 0) return;
    view_.shape.push_back(columns);
    view_.strides.push_back(source_.view().strides.back());
  }

  const View& view() const { return view_; }

 private:
  static View merge_leading(View array, int kept_axes) {
    if (kept_axes == 1) array.shape[array.rank() - 1] = 1;
    return merge_axes(array);
  }

  View view_;
  Packed source_;
};

/// An array in a form that is quick to read one row at a time.
class ByRows {
 public:
  template <class Backend>
  ByRows(const Backend& backend, const View& array)
      : packed_(backend, array, is_large_and_transposed(array)),
        flat_(backend, packed_.view(), 1) {}

  const View& unflattened() const { return packed_.view(); }
  const View& matrix() const { return flat_.view(); }

 private:
  Packed packed_;
  Flattened flat_;
};

}  // namespace samebits
