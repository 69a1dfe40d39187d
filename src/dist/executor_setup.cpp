// What an executor works out before it runs: each stage's route and rounds, and the scratch.

#include <algorithm>

#include "dist/executor.h"
#include "ops/backend.h"

namespace samebits::dist {
namespace {

std::string describe(const Placed& placed) {
  const Box last = placed.box(static_cast<int>(placed.mesh.product()) - 1);
  std::string text = to_string(placed.mesh) + to_string(last.offset) + to_string(last.shape);
  for (const Placement& placement : placed.placements) text += to_string(placement);
  return text;
}

}  // namespace

Executor::Executor(const Site& site, Communicator communicator, const Placed& src,
                   const Placed& dst, DType dtype, int64_t max_scratch)
    : communicator_(std::move(communicator)),
      rank_(communicator_.rank()),
      dtype_(dtype),
      device_(site.device),
      dst_(dst),
      schedule_(plan(src, dst, rank_)),
      purpose_(std::hash<std::string>{}(to_string(dtype) + describe(src) + describe(dst) +
                                        std::to_string(max_scratch))) {
  size_t most_pieces = 0;
  for (const Stage& stage : schedule_.stages) {
    const Pace pace = paces_.emplace_back(pace_for(stage, max_scratch));
    most_pieces = std::max({most_pieces, stage.sends.size(), stage.receives.size()});
    half_bytes_ = std::max(half_bytes_, scratch_for(stage, pace));
  }
  if (half_bytes_ > 0) {
    on_backend(site.check, device_, site.context, [&](const auto& backend) {
      rounds_[0].memory = scratch_.emplace(backend, scratch_bytes()).get();
    });
    rounds_[1].memory = rounds_[0].memory + half_bytes_;
  }
  for (Round& round : rounds_) {
    round.exchange.sends.reserve(most_pieces);
    round.exchange.receives.reserve(most_pieces);
    round.landed.reserve(most_pieces);
  }
  // A range of a box is at most two slabs an axis.
  copies_.reserve((most_pieces + 1) * 2 * std::max(schedule_.held.shape.size(), 1));
}

Executor::~Executor() {
  if (!scratch_ || !run_elsewhere_) return;
  try {
    on_backend(Check("Plan"), device_, {scratch_->stream()},
               [&]<class Backend>([[maybe_unused]] const Backend& backend) {
                 if constexpr (std::is_same_v<Backend, Cuda>) run_elsewhere_->order_before(backend);
               });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Only a GPU that has failed does this, and the next call on it reports that.
  }
}

bool Executor::is_always_direct(const Stage& stage) const {
  return stage.terms == 1 && communicator_.transport().always_shares(device_);
}

int64_t Executor::scratch_for(const Stage& stage, Pace pace) const {
  if (pace.route == Route::Mailboxes || is_always_direct(stage)) return 0;
  // The first round has the most of every piece.
  const auto room = [&](const Box& box) { return slot_bytes(part_of(box, pace.rounds, 0).size()); };
  const bool gathers = pace.route == Route::AllGather;
  int64_t bytes = 0;
  if (!gathers) {
    for_each_send(stage, leaves(rank_), [&](const Piece& piece, bool is_new) {
      if (is_new) bytes += room(piece.box);
    });
  }
  for (const auto& [peer, box] : stage.receives) {
    if (peer != rank_ || gathers || stage.terms > 1) bytes += room(box);
  }
  return bytes;
}

int64_t Executor::rounds_for(int64_t elements, int64_t room) const {
  // Rounds are uneven by up to an eighth, and each piece is rounded up.
  const int64_t ranks = communicator_.size();
  const int64_t bytes = (room - 2 * ranks * slot_bytes(2)) / 9 * 8;
  return ceil_div(elements, std::max(bytes / dtype_.size(), ranks));
}

Executor::Pace Executor::pace_for(const Stage& stage, int64_t max_scratch) const {
  const int64_t ranks = communicator_.size();
  const int64_t in_outbox = Mailboxes::kOutboxBytes - directory_bytes(ranks);
  if (device_.is_cpu() && communicator_.transport().mailboxes() != nullptr &&
      8 * ranks * slot_bytes(2) <= in_outbox) {
    return {rounds_for(stage.most_held, in_outbox), Route::Mailboxes};
  }
  // A message stays below 2^31 bytes. On the host, a round stays in the cache while it is unpacked.
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  constexpr int64_t kCacheBytes = 1 << 20;
  constexpr int64_t kWorthAMessage = 256 << 10;
  const int64_t preferred =
      device_.is_cpu() ? std::max(kCacheBytes, kWorthAMessage * ranks) : kMostBytes;
  const int64_t rounds =
      rounds_for(stage.most_elements, std::min({max_scratch / 2, preferred, kMostBytes}));
  // In several rounds, an all-gather passes through the scratch. That costs nothing only on a GPU,
  // for pieces that need unpacking anyway.
  const bool is_staged_anyway = stage.is_all_gather && !device_.is_cpu() &&
                                !are_consecutive(stage.receives, schedule_.wanted);
  const bool gathers = stage.is_all_gather && (rounds == 1 || is_staged_anyway);
  return {rounds, gathers ? Route::AllGather : Route::Messages};
}

int64_t Executor::bytes_sent(const Stage& stage) const {
  int64_t elements = 0;
  for (const auto& [peer, box] : stage.sends) elements += peer != rank_ ? size_of(box) : 0;
  return elements * dtype_.size();
}

int64_t Executor::bytes_sent() const {
  int64_t bytes = 0;
  for (const Stage& stage : schedule_.stages) bytes += bytes_sent(stage);
  return bytes;
}

std::vector<std::string> Executor::steps() const {
  std::vector<std::string> lines;
  if (schedule_.fills) lines.emplace_back("fill with -0");
  for (size_t i = 0; i < paces_.size(); ++i) {
    const Stage& stage = schedule_.stages[i];
    const auto peers = [&](const std::vector<Piece>& pieces) {
      return std::ranges::count_if(pieces, leaves(rank_));
    };
    std::string line = paces_[i].route == Route::AllGather ? "all-gather" : "exchange";
    if (paces_[i].route == Route::Mailboxes) line += " through shared memory";
    if (stage.terms > 1) line += fmt::format(" and add {} terms", stage.terms);
    lines.push_back(fmt::format("{}: {} bytes to {} peers, from {} peers, {}", line,
                                bytes_sent(stage), peers(stage.sends), peers(stage.receives),
                                is_always_direct(stage)
                                    ? "written directly"
                                    : fmt::format("in {} rounds", paces_[i].rounds)));
  }
  return lines;
}

}  // namespace samebits::dist
