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

/// Bags as a ReadInputs step reads them. It has yet to be told where to write.
class FlatBags {
 public:
  template <class Backend>
  FlatBags(const Check& check, const Backend& backend, const Bags& bags, int64_t num_rows)
      : ids_(backend, bags.ids) {
    const auto rows = static_cast<uint64_t>(num_rows);
    const HeldRows held{0, rows, padding_row(check, bags.padding_idx, num_rows)};
    step_.ids = {bags.ids.size(), Numbers(ids_.view()), rows, held};
    if (bags.per_sample_weights)
      step_.ids.weights = Numbers(weights_.emplace(backend, *bags.per_sample_weights).view());
    step_.offsets = {.items = count_bags(bags) + 1,
                     .offsets = bags.offsets ? Numbers(*bags.offsets) : Numbers(),
                     .offset_count = bags.offsets ? bags.offsets->size() : 0,
                     .length = bags.ids.shape.back(),
                     .id_count = bags.ids.size()};
  }

  const ReadInputs& step() const { return step_; }

 private:
  Flattened ids_;
  std::optional<Flattened> weights_;
  ReadInputs step_{};
};

/// A caller's ids and bags, checked, and in the plain arrays that a reduction reads.
class Terms {
 public:
  template <class Backend>
  Terms(const Check& check, const Backend& backend, const View& ids, int64_t num_rows,
        HeldRows held)
      : held_(held), count_(ids.size()), memory_(backend, {count_}) {
    const Flattened flat(backend, ids);
    const ReadIds step{count_, Numbers(flat.view()), static_cast<uint64_t>(num_rows), held, rows()};
    read(check, backend, {step, {}}, ids, std::nullopt);
  }

  /// With `finds_bags`, `bag_of` is filled too.
  template <class Backend>
  Terms(const Check& check, const Backend& backend, const Bags& bags, int64_t num_rows,
        bool finds_bags)
      : count_(bags.ids.size()),
        bag_count_(count_bags(bags)),
        longest_(bags.ids.shape.back()),
        memory_(backend, {count_, bags.per_sample_weights ? count_ : 0, bag_count_ + 1,
                          bags.padding_idx && bags.mode != BagMode::Sum ? bag_count_ + 1 : 0,
                          finds_bags ? count_ : 0}) {
    const FlatBags flat(check, backend, bags, num_rows);
    ReadInputs step = flat.step();
    held_ = step.ids.held;
    step.ids.rows = rows();
    step.ids.factors = factors();
    step.offsets.bounds = memory_.get(2);
    step.offsets.skipped = skipped();
    read(check, backend, step, bags.ids, bags.offsets);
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
  void read(const Check& check, const Backend& backend, const ReadInputs& step, const View& ids,
            const std::optional<View>& offsets) const {
    const auto bad = run(backend, step);
    if (!bad) return;
    if (*bad < count_ || !offsets) refuse_id(check, backend, ids, *bad, step.ids.num_rows);
    const int64_t s = *bad - count_;
    check.value_error(
        fmt::format("an offset in [{}, {}]", s == 0 ? "0" : integer_at(backend, *offsets, s - 1),
                    step.offsets.greatest(s)),
        fmt::format("{} at position {}", integer_at(backend, *offsets, s), s));
  }

  HeldRows held_{};
  int64_t count_;
  int64_t bag_count_ = 0;
  int64_t longest_ = 0;
  ScratchArrays<5> memory_;
};

}  // namespace samebits::ops::embedding
