#include <algorithm>

#include "cpu/threads.h"
#include "ops/embedding/steps.h"

namespace samebits::ops::embedding {
namespace {

constexpr int64_t kItemCost = 32;

}  // namespace

void run(const Cpu& /*backend*/, const Step& step) {
  const int64_t cost =
      kItemCost * (std::holds_alternative<AssignBags>(step) ? AssignBags::kRun : 1);
  std::visit([&](const auto& each) { cpu::run_step(each, cost); }, step);
}

std::optional<int64_t> run(const Cpu& /*backend*/, const ReadInputs& step) {
  int64_t first_bad = step.items();
  cpu::parallel_for(step.items(), kItemCost, [&](int64_t begin, int64_t end) {
    const ReadInputs copy = step;
    const int64_t id_count = copy.ids.items;
    bool is_valid = true;
    for (int64_t k = begin; k < std::min(end, id_count); ++k) is_valid &= copy.ids(k);
    for (int64_t item = std::max(begin, id_count); item < end; ++item) is_valid &= copy(item);
    if (is_valid) return;
    int64_t item = begin;
    while (item < end && copy(item)) ++item;
#pragma omp critical(samebits_read_inputs)
    first_bad = std::min(first_bad, item);
  });
  return first_bad < step.items() ? std::optional(first_bad) : std::nullopt;
}

}  // namespace samebits::ops::embedding
