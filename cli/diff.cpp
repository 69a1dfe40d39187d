#include <fmt/core.h>

#include "checkpoint/open.h"
#include "commands.h"
#include "report.h"

namespace samebits::cli {
namespace {

using namespace checkpoint;

Dims index_at(int64_t position, const Dims& shape) {
  Dims index = shape;
  for (int axis = shape.size() - 1; axis >= 0; position /= shape[axis--])
    index[axis] = position % shape[axis];
  return index;
}

std::string describe(const Difference& difference, const Dims& shape) {
  std::string text =
      fmt::format("{} of {}, first at {}; max abs {:.3g}, max rel {:.3g}", difference.count,
                  counted(shape.product(), "element"), bracketed(index_at(difference.first, shape)),
                  difference.max_absolute, difference.max_relative);
  for (const auto& [label, counts] :
       {std::pair("NaN", difference.nans), std::pair("inf", difference.infinities)}) {
    text += fmt::format("; {} {} vs {}", label, counts[0], counts[1]);
  }
  return text;
}

}  // namespace

int diff(const Path& a, const Path& b, std::optional<Tolerance> tolerance) {
  const std::vector<Tensor> left = open({&a, 1});
  const std::vector<Tensor> right = open({&b, 1});
  const auto pairs = pair_by_name(left, right);

  Report report;
  std::vector<TensorPair> comparable;
  int64_t bytes = 0;
  for (const auto& [name, pair] : pairs) {
    const auto [x, y] = pair;
    if (x == nullptr || y == nullptr) {
      report.add(name, Colour::Yellow, y == nullptr ? "only in A" : "only in B");
      continue;
    }
    const bool are_alike =
        x->element->kind == y->element->kind && x->element->kind != Element::Kind::Integer;
    if (x->shape != y->shape) {
      report.add(name, Colour::Red, "shape",
                 fmt::format("{} vs {}", bracketed(x->shape), bracketed(y->shape)));
    } else if (x->element != y->element && !(tolerance && are_alike)) {
      report.add(name, Colour::Red, "dtype",
                 fmt::format("{} vs {}{}", x->element->name, y->element->name,
                             are_alike ? " (--atol or --rtol compares their values)" : ""));
    } else {
      comparable.push_back({x, y});
      bytes += x->bytes + y->bytes;
    }
  }

  const std::vector<Difference> differences =
      compare(comparable, tolerance, Progress(bytes).counter());
  for (size_t i = 0; i < comparable.size(); ++i) {
    const Tensor& tensor = *comparable[i][0];
    if (differences[i].count != 0)
      report.add(tensor.name, Colour::Red, "values", describe(differences[i], tensor.shape));
  }
  return report.finish(pairs.size(), tolerance ? "same within the tolerance" : "same");
}

}  // namespace samebits::cli
