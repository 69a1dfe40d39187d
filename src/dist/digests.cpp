#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "dist/agreement.h"
#include "dist/operands.h"
#include "ops/backend.h"

namespace samebits::dist {
namespace {

constexpr Check kMd5("md5");
constexpr Check kFingerprint("fingerprint");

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

Md5Digest md5(const View& x, const Layout& layout, const Context& context) {
  // MD5 is serial, so the tensor passes every rank in order, a slab at a time.
  constexpr int64_t kSlabBytes = 16 << 20;
  const Partition& partition = layout.partition();
  const Box whole{Dims::filled(partition.shape().size(), 0), partition.shape()};
  const int64_t slabs =
      std::max<int64_t>(ceil_div(size_of(whole), kSlabBytes / x.dtype.size() + 1), 1);
  const int64_t most_bytes = part_of(whole, slabs, 0).size() * x.dtype.size();
  std::optional<Scratch> memory;
  agree(kMd5, layout.communicator(), x.device, context, [&] {
    check_summable(kMd5, layout, x.dtype);
    kMd5.input("x", x, x.device);
    kMd5.has_shape("x", x, layout.local_shape());
    on_backend(kMd5, x.device, context, [&](const auto& backend) {
      backend.require_waitable();
      memory.emplace(backend, most_bytes + 1);
    });
    return fmt::format("{} [{}]", to_string(x.dtype), to_string(partition));
  });

  Md5Hasher hasher;
  std::vector<std::byte> on_host(x.device.is_cpu() ? 0 : most_bytes);
  for (int64_t number = 0; number < slabs; ++number) {
    const Range range = part_of(whole, slabs, number);
    for_each_slab(whole, range.begin, range.end, [&](const Box& slab) {
      Placed clipped(partition);
      clipped.box = [&](int rank) { return intersection(partition.box(rank), slab); };
      const Box own = clipped.box(layout.communicator().rank());
      const Box held = partition.box(layout.communicator().rank());
      const View part = size_of(own) > 0 ? Held<const void>{x, held}[own]
                                         : View(x.data, x.dtype, own.shape, x.device);
      const MutableView gathered(memory->get(), x.dtype, slab.shape, x.device);
      gatherer({kMd5, x.device, context}, layout.communicator(), clipped, slab, x.dtype)
          .run(kMd5, part, gathered, context);
      if (x.device.is_cpu()) return hasher.update(gathered.data, gathered.bytes());
      on_backend(kMd5, x.device, context, [&](const auto& backend) {
        backend.copy_now(on_host.data(), gathered.data, gathered.bytes());
      });
      hasher.update(on_host.data(), gathered.bytes());
    });
  }
  return hasher.digest();
}

std::vector<Fingerprint> fingerprint(const std::vector<NamedFingerprint>& parts,
                                     const Communicator& communicator) {
  std::vector<std::string> lines;
  std::string own;
  agree(kFingerprint, communicator, {}, {}, [&] {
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
  const std::vector<std::string> messages = communicator.transport().all_gather(kFingerprint, own);
  const auto has_my_list = [&](const std::string& message) {
    return message.ends_with(own.substr(parts.size() * sizeof(Part)));
  };
  if (!std::ranges::all_of(messages, has_my_list)) {
    for (const std::string& line : lines) accept(kFingerprint, communicator, line);
  }

  std::vector<Fingerprint> totals;
  std::vector<std::string> faults;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (totals.emplace_back(add_parts(parts[i], i, messages, faults)).is_whole()) continue;
    kFingerprint.value_error(
        fmt::format("shards of {} that are equal or apart, and cover it", parts[i].name),
        fmt::format("ones with {} of its {} elements in all", totals[i].covered(),
                    totals[i].shape().product()));
  }
  if (!faults.empty())
    throw ReplicaMismatch(fmt::format("fingerprint: {}", fmt::join(faults, "; ")));
  return totals;
}

}  // namespace samebits::dist
