#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "core/portable.h"
#include "dist/agreement.h"
#include "dist/transport.h"

namespace samebits::dist {
namespace {

constexpr Check kCheck("fingerprint");

/// What differs between the ranks' parts of one tensor.
struct Part {
  int64_t covered;
  Fingerprint::Lanes coverage;
  Fingerprint::Lanes sum;
};

/// Adds up the distinct parts of tensor `number`, and notes the ranks whose copies differ.
Fingerprint add_parts(const NamedFingerprint& own, size_t number,
                      const std::vector<std::string>& messages, std::vector<std::string>& faults) {
  const auto part_of_rank = [&](size_t rank) {
    return load<Part>(&messages[rank][number * sizeof(Part)]);
  };
  Fingerprint total({own.part.dtype(), own.part.shape()});
  std::map<std::pair<int64_t, Fingerprint::Lanes>, size_t> first_holders;
  std::map<size_t, std::vector<size_t>> dissenters;
  for (size_t rank = 0; rank < messages.size(); ++rank) {
    const auto [covered, coverage, sum] = part_of_rank(rank);
    const auto [holder, is_new] = first_holders.try_emplace({covered, coverage}, rank);
    if (is_new) total += Fingerprint({own.part.dtype(), own.part.shape(), covered, coverage, sum});
    if (sum != part_of_rank(holder->second).sum) dissenters[holder->second].push_back(rank);
  }
  for (const auto& [holder, ranks] : dissenters) {
    faults.push_back(fmt::format("{} on rank{} {} differs from rank {}'s", own.name,
                                 ranks.size() > 1 ? "s" : "", fmt::join(ranks, ", "), holder));
  }
  return total;
}

}  // namespace

std::vector<Fingerprint> fingerprint(const std::vector<NamedFingerprint>& parts,
                                     const Communicator& communicator) {
  std::vector<std::string> lines;
  std::string own;
  agree(kCheck, communicator, {}, {}, [&] {
    for (const auto& [name, fingerprint] : parts) {
      const auto [dtype, shape, covered, coverage, sum] = fingerprint.state();
      lines.push_back(fmt::format("{}: {} {}", name, dtype, to_string(shape)));
      const Part part{covered, coverage, sum};
      own.append(reinterpret_cast<const char*>(&part), sizeof(part));
    }
    return fmt::format("{} tensors", parts.size());
  });
  // The ranks compare a digest of their lists, and the lists themselves only to say how they
  // differ.
  const std::string list = fmt::format("{}", fmt::join(lines, "\n"));
  own += samebits::md5(View(list.data(), DType::UInt8, {std::ssize(list)})).hex();
  const std::vector<std::string> messages = communicator.transport().all_gather(kCheck, own);
  const auto has_my_list = [&](const std::string& message) {
    return message.ends_with(own.substr(parts.size() * sizeof(Part)));
  };
  if (!std::ranges::all_of(messages, has_my_list)) {
    for (const std::string& line : lines) accept(kCheck, communicator, line);
  }

  std::vector<Fingerprint> totals;
  std::vector<std::string> faults;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (totals.emplace_back(add_parts(parts[i], i, messages, faults)).is_whole()) continue;
    kCheck.value_error(
        fmt::format("shards of {} that are equal or apart, and cover it", parts[i].name),
        fmt::format("ones with {} of its {} elements in all", totals[i].covered(),
                    totals[i].shape().product()));
  }
  if (!faults.empty())
    throw ReplicaMismatch(fmt::format("fingerprint: {}", fmt::join(faults, "; ")));
  return totals;
}

}  // namespace samebits::dist
