#pragma once

#include <cstdint>
#include <optional>

#include "ops/backend.h"
#include "ops/embedding/checks.h"
#include "ops/embedding/steps.h"
#include "ops/packing.h"
#include "samebits/embedding_bag.h"

namespace samebits::ops::embedding {

inline int64_t count_bags(const Bags& bags) {
  if (!bags.offsets) return bags.ids.shape[0];
  return bags.offsets->shape[0] - (bags.include_last_offset ? 1 : 0);
}

/// A caller's ids and bags, checked, and in the plain arrays that a reduction reads.
class Terms {
 public:
  template <class Backend>
  Terms(const Check& check, const Backend& backend, const View& ids, int64_t num_rows,
        HeldRows held)
      : held_(held), count_(ids.size()), memory_(backend, {count_}) {
    read(check, backend, ids, num_rows, nullptr);
  }

  /// With `finds_bags`, `bag_of` is filled too.
  template <class Backend>
  Terms(const Check& check, const Backend& backend, const Bags& bags, int64_t num_rows,
        bool finds_bags)
      : held_{0, static_cast<uint64_t>(num_rows), padding_row(check, bags.padding_idx, num_rows)},
        count_(bags.ids.size()),
        bag_count_(count_bags(bags)),
        longest_(bags.offsets ? count_ : bags.ids.shape[1]),
        memory_(backend, {count_, bags.per_sample_weights ? count_ : 0, bag_count_ + 1,
                          bags.padding_idx && bags.mode != BagMode::Sum ? bag_count_ + 1 : 0,
                          finds_bags ? count_ : 0}) {
    read(check, backend, bags.ids, num_rows, &bags);
    if (bag_of() == nullptr && skipped() == nullptr) return;
    run(backend, AssignBags{ceil_div(count_, AssignBags::kRun), this->bags(), rows(), skipped_row(),
                            bag_of(), skipped()});
  }

  int64_t count() const { return count_; }
  int64_t first_row() const { return static_cast<int64_t>(held_.first); }
  int64_t skipped_row() const { return static_cast<int64_t>(held_.count); }
  segments::Segments bags() const { return {memory_.get(2), bag_count_, count_, longest_}; }

  /// For each id: its local row or `skipped_row`, and if wanted its factor and its bag.
  int64_t* rows() const { return memory_.get(0); }
  double* factors() const { return memory_.get<double>(1); }
  int64_t* bag_of() const { return memory_.get(4); }
  /// For each bag, if it matters: how many of its ids are padding.
  int64_t* skipped() const { return memory_.get(3); }

 private:
  template <class Backend>
  void read(const Check& check, const Backend& backend, const View& ids, int64_t num_rows,
            const Bags* bags) const {
    const Flattened flat_ids(backend, ids);
    std::optional<Flattened> weights;
    ReadInputs step{
        {count_, Numbers(flat_ids.view()), static_cast<uint64_t>(num_rows), held_, rows()}, {}};
    if (bags != nullptr && bags->per_sample_weights) {
      step.ids.weights = Numbers(weights.emplace(backend, *bags->per_sample_weights).view());
      step.ids.factors = factors();
    }
    const View* offsets = bags != nullptr && bags->offsets ? &*bags->offsets : nullptr;
    if (bags != nullptr) {
      step.offsets = {bag_count_ + 1,
                      offsets != nullptr ? Numbers(*offsets) : Numbers(),
                      offsets != nullptr ? offsets->size() : 0,
                      longest_,
                      count_,
                      memory_.get(2),
                      skipped()};
    }

    const auto bad = run(backend, step);
    if (!bad) return;
    if (*bad < count_ || offsets == nullptr) refuse_id(check, backend, ids, *bad, num_rows);
    const int64_t s = *bad - count_;
    check.value_error(
        fmt::format("an offset in [{}, {}]", s == 0 ? "0" : integer_at(backend, *offsets, s - 1),
                    step.offsets.greatest(s)),
        fmt::format("{} at position {}", integer_at(backend, *offsets, s), s));
  }

  HeldRows held_;
  int64_t count_;
  int64_t bag_count_ = 0;
  int64_t longest_ = 0;
  ScratchArrays<5> memory_;
};

}  // namespace samebits::ops::embedding
