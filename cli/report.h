// What `verify` and `diff` share: matching two sides by name, and reporting what differs.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "terminal.h"

namespace samebits::cli {

/// The items with each name, in the order of the names. A side that lacks the name is null.
/// A nameless item pairs with the other side's only one, whatever that is called.
template <class A, class B>
auto pair_by_name(const std::vector<A>& a, const std::vector<B>& b) {
  const auto is_nameless = [](const auto& item) {
    if constexpr (requires { item.is_nameless; }) return item.is_nameless;
    return false;
  };
  std::map<std::string_view, std::pair<const A*, const B*>> pairs;
  const bool is_lone_pair =
      a.size() == 1 && b.size() == 1 && (is_nameless(a.front()) || is_nameless(b.front()));
  for (const A& item : a) pairs[item.name].first = &item;
  for (const B& item : b) pairs[is_lone_pair ? a.front().name : item.name].second = &item;
  return pairs;
}

class Report {
 public:
  void add(std::string_view name, Colour colour, std::string_view verdict,
           std::string_view detail = {});

  /// Prints a line for each finding, by name, then a summary. Returns the exit code.
  int finish(size_t tensors, std::string_view when_same) const;

 private:
  std::map<std::string, std::string> lines_;
  std::map<std::string, int> verdicts_;
};

}  // namespace samebits::cli
