// The bookkeeping round a reduction, as steps that do independent items: `step(item)`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "core/numbers.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/embedding/arith.h"
#include "ops/segments/tree.h"

namespace samebits::ops::embedding {

/// Turns ids into local rows, with `held.count` for one to skip. False for a bad id.
struct ReadIds {
  SAMEBITS_SHARED bool operator()(int64_t k) const {
    const uint64_t id = ids.integer(k);
    rows[k] = static_cast<int64_t>(held.has(id) ? id - held.first : held.count);
    if (factors != nullptr) factors[k] = weights.real(k);
    return id < num_rows;
  }

  int64_t items;
  Numbers ids;
  uint64_t num_rows;
  HeldRows held;
  int64_t* rows;
  Numbers weights{};
  double* factors = nullptr;
};

/// Works out the bags' bounds. False for a bad offset.
struct ReadOffsets {
  /// The values that offset s may have.
  SAMEBITS_SHARED uint64_t least(int64_t s) const { return s == 0 ? 0 : offsets.integer(s - 1); }
  SAMEBITS_SHARED uint64_t greatest(int64_t s) const { return s == 0 ? 0 : id_count; }

  SAMEBITS_SHARED bool operator()(int64_t s) const {
    if (skipped != nullptr) skipped[s] = 0;
    if (s >= offset_count) {
      bounds[s] = offset_count > 0 ? id_count : s * length;
      return true;
    }
    const uint64_t offset = offsets.integer(s);
    bounds[s] = static_cast<int64_t>(offset);
    // One that follows an offset past the ids isn't to blame.
    return (offset >= least(s) && offset <= greatest(s)) || least(s) > greatest(s);
  }

  int64_t items = 0;  ///< One more than there are bags.
  Numbers offsets{};
  int64_t offset_count = 0;
  int64_t length = 0;  ///< Of every bag, where there are no offsets.
  int64_t id_count = 0;
  int64_t* bounds = nullptr;
  int64_t* skipped = nullptr;
};

/// Both in one pass. Everything after it can trust what it wrote.
struct ReadInputs {
  SAMEBITS_SHARED int64_t items() const { return ids.items + offsets.items; }
  SAMEBITS_SHARED bool operator()(int64_t item) const {
    return item < ids.items ? ids(item) : offsets(item - ids.items);
  }

  ReadIds ids;
  ReadOffsets offsets;
};

/// Finds each id's bag, and counts each bag's skipped ids. An item is a run of ids.
struct AssignBags {
  static constexpr int64_t kRun = 16;

  SAMEBITS_SHARED void operator()(int64_t item) const {
    const int64_t end = std::min((item + 1) * kRun, bags.terms);
    int64_t k = item * kRun;
    for (int64_t bag = -1; k < std::min(end, bags.bounds[bags.most]);) {
      bag = bag >= 0 && k < bags.bounds[bag + 2] ? bag + 1 : bags.holding(k);
      int64_t count = 0;
      for (; k < std::min(end, bags.bounds[bag + 1]); ++k) {
        count += rows[k] == skipped_row ? 1 : 0;
        if (bag_of != nullptr) bag_of[k] = bag;
      }
      if (skipped != nullptr && count > 0) add_atomically(skipped[bag], count);
    }
    // Ids past the last offset are in no bag.
    for (; k < end; ++k) rows[k] = skipped_row;
  }

  int64_t items;
  segments::Segments bags;
  int64_t* rows;
  int64_t skipped_row;
  int64_t* bag_of;
  int64_t* skipped;
};

/// For ids in sorted order: the bag whose gradient each one takes, and by what factor.
struct TraceBags {
  SAMEBITS_SHARED void operator()(int64_t k) const {
    if (keys[k] == skipped_row) {
      sorted_bags[k] = bags.most;
      return;
    }
    const int64_t bag = sorted_bags[k] = bag_of[positions[k]];
    if (sorted_factors == nullptr) return;
    if (factors != nullptr) {
      sorted_factors[k] = factors[positions[k]];
    } else {
      const int64_t length = bags.bounds[bag + 1] - bags.bounds[bag];
      sorted_factors[k] = 1 / static_cast<double>(length - (skipped != nullptr ? skipped[bag] : 0));
    }
  }

  int64_t items;
  segments::Segments bags;
  const int64_t* keys;
  const int64_t* positions;
  int64_t skipped_row;
  const int64_t* bag_of;
  const int64_t* skipped;
  const double* factors;  ///< Without them, the factors are a mean's.
  int64_t* sorted_bags;
  double* sorted_factors;
};

/// Writes each segment's id.
struct ListIds {
  SAMEBITS_SHARED void operator()(int64_t s) const {
    store_element(ids + s * step, first_row + keys[bounds[s]]);
  }

  int64_t items;
  const int64_t* keys;
  const int64_t* bounds;
  int64_t first_row;
  int64_t* ids;
  int64_t step;
};

using Step = std::variant<AssignBags, TraceBags, ListIds>;

void run(const Cpu& backend, const Step& step);
void run(const Cuda& backend, const Step& step);

/// Returns the first bad item, if the back end checks values. Otherwise it traps on one.
std::optional<int64_t> run(const Cpu& backend, const ReadInputs& step);
std::optional<int64_t> run(const Cuda& backend, const ReadInputs& step);

}  // namespace samebits::ops::embedding
