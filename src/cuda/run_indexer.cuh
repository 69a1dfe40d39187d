#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "core/portable.h"
#include "cuda/indexer.cuh"

namespace samebits::cuda {

/// An Indexer that is also quick for many positions near one another.
template <size_t N>
class RunIndexer {
 public:
  using Offsets = typename Walk<N>::Offsets;
  static constexpr int64_t kMostNear = 1 << 14;

  explicit RunIndexer(Walk<N> walk) : runs_(pop_axis(walk)), rows_(pop_axis(walk)), planes_(walk) {
    // A longer run ends at most once among near positions, so it can pass for one of this length.
    const int64_t length = std::min(runs_.extent.value(), kMostNear);
    near_length_ = static_cast<uint32_t>(length);
    near_inverse_ = static_cast<uint32_t>(ceil_div(int64_t{1} << 31, length));
    const int64_t later_runs = std::min(rows_.extent.value() - 1, kMostNear / length + 1);
    for (size_t array = 0; array < N; ++array) {
      const int64_t step = runs_.strides[array];
      const int64_t columns = later_runs == 0 ? length : runs_.extent.value();
      has_short_reach_ &=
          std::abs(step) * (columns - 1) + std::abs(rows_.strides[array]) * later_runs <= INT32_MAX;
      jumps_[array] = static_cast<uint32_t>(rows_.strides[array]) -
                      static_cast<uint32_t>(runs_.extent.value()) * static_cast<uint32_t>(step);
    }
  }

  __device__ const Divisor& run_length() const { return runs_.extent; }
  /// The length that runs seem to have among near positions.
  SAMEBITS_SHARED int near_length() const { return static_cast<int>(near_length_); }
  __device__ Offsets run_start(int64_t run) const { return place_of_run(run).offsets; }
  __device__ Offsets operator()(int64_t position) const { return place_of(position).offsets; }

  /// The quick way to `count` positions from `first` on, for a `count` of at most kMostNear.
  class Near {
   public:
    __device__ Near(const RunIndexer& whole, int64_t first, int count) : whole_(whole) {
      const auto [offsets, row, column] = whole.place_of(first);
      const int64_t in_run = min(whole.run_length().value() - column, int64_t{whole.near_length_});
      base_ = offsets;
      lead_ = whole.near_length_ - static_cast<uint32_t>(in_run);
      is_valid_ =
          whole.has_short_reach_ && row + runs_ended(count - 1) < whole.rows_.extent.value();
    }

    /// Not if the positions cross planes, or are far apart in an array.
    __device__ bool is_valid() const { return is_valid_; }

    __device__ const Offsets& first() const { return base_; }

    /// The first position's column, in a run of `near_length`.
    __device__ int lead() const { return static_cast<int>(lead_); }

    /// How many runs end between the first position and one at a distance.
    __device__ uint32_t runs_ended(uint32_t distance) const {
      return __umulhi(2 * (lead_ + distance), whole_.near_inverse_);
    }

    /// Offsets from the first.
    __device__ std::array<int32_t, N> operator()(uint32_t distance) const {
      return (*this)(distance, runs_ended(distance));
    }
    __device__ std::array<int32_t, N> operator()(uint32_t distance, uint32_t runs) const {
      std::array<int32_t, N> at;
      for (size_t array = 0; array < N; ++array) {
        const auto step = static_cast<uint32_t>(whole_.runs_.strides[array]);
        at[array] = static_cast<int32_t>(distance * step + runs * whole_.jumps_[array]);
      }
      return at;
    }

   private:
    const RunIndexer& whole_;
    Offsets base_;
    uint32_t lead_;
    bool is_valid_;
  };

  /// Calls `body(base, locate)`. The offsets at a distance from `first` are `base` plus
  /// `locate(distance)`.
  template <class Body>
  __device__ void with_near(int64_t first, int count, Body body) const {
    if (const Near near(*this, first, count); near.is_valid()) return body(near.first(), near);
    body(Offsets{}, [&](int distance) { return (*this)(first + distance); });
  }

 private:
  struct Place {
    Offsets offsets;
    int64_t row;  ///< In its plane.
    int64_t column;
  };

  static IndexedAxis<N> pop_axis(Walk<N>& walk) {
    const IndexedAxis<N> axis(walk, walk.rank() - 1);
    walk.pop_run();
    return axis;
  }

  // Most walks have one axis or two, and so skip divisions.
  __device__ Place place_of_run(int64_t run) const {
    Place place{{}, run, 0};
    if (run >= rows_.extent.value()) {
      const auto [plane, row] = rows_.extent.divide(run);
      place = {planes_(plane), row, 0};
    }
    rows_.advance(place.offsets, place.row);
    return place;
  }

  __device__ Place place_of(int64_t position) const {
    Place place{{}, 0, position};
    if (position >= runs_.extent.value()) {
      const auto [run, column] = runs_.extent.divide(position);
      place = place_of_run(run);
      place.column = column;
    }
    runs_.advance(place.offsets, place.column);
    return place;
  }

  IndexedAxis<N> runs_;
  IndexedAxis<N> rows_;
  Indexer<N> planes_;
  uint32_t near_length_;
  uint32_t near_inverse_;
  std::array<uint32_t, N> jumps_{};  ///< What the end of a run adds to a step, modulo 2^32.
  bool has_short_reach_ = true;
};

}  // namespace samebits::cuda
