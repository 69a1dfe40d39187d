#include "dist/executor.h"

#include <algorithm>

#include "ops/backend.h"

namespace samebits::dist {
namespace {

/// The start of a range of a box, if the box is dense in this array.
template <class Void>
std::byte* dense_address(const Held<Void>& array, const Box& box, Range range) {
  const View view = array[box];
  return is_dense(merge_axes(view)) ? const_cast<std::byte*>(address(view, range.begin)) : nullptr;
}

/// Whether the pieces follow one another in a dense result.
bool are_consecutive(const std::vector<Piece>& pieces, const Box& whole) {
  const View view(nullptr, DType::UInt8, whole.shape);
  int64_t next = 0;
  return std::ranges::all_of(pieces, [&](const Piece& piece) {
    int64_t offset = 0;
    for (int axis = 0; axis < whole.shape.size(); ++axis)
      offset += (piece.box.offset[axis] - whole.offset[axis]) * view.strides[axis];
    const bool is_next = offset == next &&
                         is_dense(merge_axes({nullptr, view.dtype, piece.box.shape, view.strides}));
    next += size_of(piece.box);
    return is_next;
  });
}

}  // namespace

Executor::Executor(const Site& site, Communicator communicator, const Placed& src,
                   const Placed& dst, DType dtype, int64_t max_scratch)
    : communicator_(std::move(communicator)),
      rank_(communicator_.rank()),
      dtype_(dtype),
      device_(site.device),
      dst_(dst),
      schedule_(plan(src, dst, rank_)) {
  size_t most_pieces = 0;
  for (const Stage& stage : schedule_.stages) {
    const Pace pace = paces_.emplace_back(pace_for(stage, max_scratch));
    most_pieces = std::max({most_pieces, stage.sends.size(), stage.receives.size()});
    if (stage.terms == 1 && communicator_.transport().always_shares()) continue;
    // The first round has the most of every piece.
    const auto room = [&](const Piece& piece) {
      return slot_bytes(part_of(piece.box, pace.rounds, 0).size());
    };
    int64_t bytes = 0;
    const Box* packed = nullptr;
    for (const Piece& piece : stage.sends) {
      if (piece.peer == rank_ || pace.gathers || (packed != nullptr && *packed == piece.box))
        continue;
      bytes += room(piece);
      packed = &piece.box;
    }
    for (const Piece& piece : stage.receives) {
      if (piece.peer != rank_ || pace.gathers || stage.terms > 1) bytes += room(piece);
    }
    half_bytes_ = std::max(half_bytes_, bytes);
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
}

Executor::Pace Executor::pace_for(const Stage& stage, int64_t max_scratch) const {
  // A message stays below 2^31 bytes. On the host, a round stays in the cache while it is unpacked.
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  constexpr int64_t kCacheBytes = 1 << 20;
  constexpr int64_t kWorthAMessage = 256 << 10;
  const int64_t ranks = communicator_.size();
  const int64_t preferred =
      device_.is_cpu() ? std::max(kCacheBytes, kWorthAMessage * ranks) : kMostBytes;
  // Rounds are uneven by up to an eighth, and each piece is rounded up.
  const int64_t slack = 2 * ranks * slot_bytes(2);
  const int64_t bytes = std::min({max_scratch / 2 - slack, preferred, kMostBytes}) / 9 * 8;
  const int64_t rounds =
      ceil_div(stage.most_elements, std::max<int64_t>(bytes / dtype_.size(), ranks));
  // In several rounds, an all-gather passes through the scratch. That costs nothing only on a GPU,
  // for pieces that need unpacking anyway.
  const bool is_staged_anyway = stage.is_all_gather && !device_.is_cpu() &&
                                !are_consecutive(stage.receives, schedule_.wanted);
  return {rounds, stage.is_all_gather && (rounds == 1 || is_staged_anyway)};
}

int64_t Executor::slot_bytes(int64_t elements) const {
  return ceil_div(elements * dtype_.size(), 16) * 16;
}

void Executor::check_arrays(const Check& check, const View& x, const View& out) const {
  check.has_dtype("x", x, dtype_);
  check.input("x", x, device_);
  check.has_shape("x", x, schedule_.held.shape);
  check.has_dtype("out", out, dtype_);
  check.output(out, schedule_.wanted.shape, device_);
  check.disjoint(out, "x", x);
}

void Executor::add_packing(const Held<const void>& from, const Box& box, Range range,
                           std::byte* to) {
  for_each_slab(box, range.begin, range.end, [&](const Box& slab) {
    to += copies_.emplace_back(from[slab], MutableView(to, dtype_, slab.shape)).bytes();
  });
}

void Executor::add_unpacking(const std::byte* from, const Held<void>& to, const Box& box,
                             Range range) {
  for_each_slab(box, range.begin, range.end, [&](const Box& slab) {
    from += copies_.emplace_back(View(from, dtype_, slab.shape), to[slab]).bytes();
  });
}

void Executor::lay_out_gather(const Stage& stage, const Arrays& arrays, int64_t rounds,
                              int64_t number) {
  Round& round = rounds_.at(number % 2);
  const Box& own = stage.receives[rank_].box;
  const Range range = part_of(own, rounds, number);
  const int64_t bytes = range.size() * dtype_.size();
  const bool is_in_place = rounds == 1 && is_dense(merge_axes(arrays.to.view)) &&
                           are_consecutive(stage.receives, schedule_.wanted);
  std::byte* slots = is_in_place ? address(arrays.to.view) : round.memory;
  round.exchange.gathered = bytes > 0 ? slots : nullptr;
  round.exchange.slot_bytes = bytes;
  if (!is_in_place || !stage.reads_result)
    add_packing(arrays.from, own, range, slots + rank_ * bytes);
  for (const Piece& piece : stage.receives)
    round.landed.push_back(is_in_place ? nullptr : slots + piece.peer * bytes);
}

void Executor::lay_out_messages(const Stage& stage, const Arrays& arrays, int64_t rounds,
                                int64_t number) {
  Round& round = rounds_.at(number % 2);
  std::byte* unused = round.memory;
  const auto take_slot = [&](Range range) {
    return std::exchange(unused, unused + slot_bytes(range.size()));
  };
  const Box* packed = nullptr;
  std::byte* data = nullptr;
  for (const auto& [peer, box] : stage.sends) {
    const Range range = part_of(box, rounds, number);
    if (peer == rank_ || range.size() == 0) continue;
    if (packed == nullptr || !(*packed == box)) {
      data = dense_address(arrays.from, box, range);
      if (data == nullptr) add_packing(arrays.from, box, range, data = take_slot(range));
      packed = &box;
    }
    round.exchange.sends.push_back({peer, data, range.size() * dtype_.size()});
  }
  for (const auto& [peer, box] : stage.receives) {
    const Range range = part_of(box, rounds, number);
    std::byte* in_place = stage.terms == 1 ? dense_address(arrays.to, box, range) : nullptr;
    const bool needs_slot = stage.terms > 1 || (in_place == nullptr && peer != rank_);
    std::byte* slot = needs_slot ? take_slot(range) : nullptr;
    round.landed.push_back(slot);
    if (peer != rank_ && range.size() > 0) {
      round.exchange.receives.push_back(
          {peer, needs_slot ? slot : in_place, range.size() * dtype_.size()});
    } else if (needs_slot && dense_address(arrays.from, box, {}) == nullptr) {
      add_packing(arrays.from, box, range, slot);
    }
  }
}

template <class Backend>
void Executor::flush_copies(const Backend& backend) {
  backend.copy(copies_);
  copies_.clear();
}

template <class Backend>
void Executor::place(const Backend& backend, const Stage& stage, const Arrays& arrays, Pace pace,
                     int64_t number) {
  const auto& landed = rounds_.at(number % 2).landed;
  for (size_t i = 0; i < stage.receives.size(); i += stage.terms) {
    const auto& [peer, box] = stage.receives[i];
    const Range range = part_of(box, pace.rounds, number);
    if (stage.terms > 1) {
      Terms terms{landed[i], slot_bytes(range.size()), stage.terms};
      for (int64_t term = 0; term < stage.terms; ++term) {
        if (stage.receives[i + term].peer != rank_) continue;
        terms.own = dense_address(arrays.from, box, range);
        if (terms.own != nullptr) terms.own_term = term;
      }
      for_each_slab(box, range.begin, range.end, [&](const Box& slab) {
        add_up(backend, terms, arrays.to[slab]);
        terms.first += size_of(slab) * dtype_.size();
        if (terms.own != nullptr) terms.own += size_of(slab) * dtype_.size();
      });
    } else if (peer == rank_ && stage.reads_result) {
      continue;
    } else if (landed[i] != nullptr) {
      add_unpacking(landed[i], arrays.to, box, range);
    } else if (peer == rank_ && !pace.gathers) {
      for_each_slab(box, range.begin, range.end, [&](const Box& slab) {
        copies_.emplace_back(arrays.from[slab], arrays.to[slab]);
      });
    }
  }
  backend.copy(copies_, arrays.to.view.bytes());
  copies_.clear();
}

template <class Backend>
void Executor::pass_messages(const Backend& backend, const Site& site, const Stage& stage,
                             const Arrays& arrays, Pace pace) {
  Transport& transport = communicator_.transport();
  for (int64_t number = 0; number <= pace.rounds; ++number) {
    Round& round = rounds_.at(number % 2);
    if (number < pace.rounds) {
      round.exchange.sends.clear();
      round.exchange.receives.clear();
      round.exchange.gathered = nullptr;
      round.landed.clear();
      pace.gathers ? lay_out_gather(stage, arrays, pace.rounds, number)
                   : lay_out_messages(stage, arrays, pace.rounds, number);
      flush_copies(backend);
    }
    if (number > 0) transport.finish(site);
    if (number < pace.rounds) transport.start(site, round.exchange);
    if (number > 0) place(backend, stage, arrays, pace, number - 1);
  }
}

template <class Backend>
void Executor::write_directly(const Backend& backend, const Stage& stage,
                              const Held<const void>& from,
                              const std::vector<MutableView>& results) {
  for (const auto& [peer, box] : stage.sends) {
    if (peer == rank_ && stage.reads_result) continue;
    if constexpr (std::is_same_v<Backend, Cuda>) backend.reach(results[peer]);
    copies_.emplace_back(from[box], Held<void>{results[peer], dst_.box(peer)}[box]);
  }
  flush_copies(backend);
}

void Executor::run(const Check& check, const View& x, const MutableView& out,
                   const Context& context) {
  Transport& transport = communicator_.transport();
  const Site site{check, device_, context};
  const View result = out;
  copies_.clear();
  on_backend(check, device_, context, [&](const auto& backend) {
    const std::vector<MutableView> results = transport.share(site, x, out);
    if (schedule_.fills && out.size() > 0) add_up(backend, Terms{}, out);
    if (schedule_.anyone_fills && !results.empty()) transport.settle(site, nullptr);
    for (size_t i = 0; i < paces_.size(); ++i) {
      const Stage& stage = schedule_.stages[i];
      const Held<const void> from{stage.reads_result ? result : x,
                                  stage.reads_result ? schedule_.wanted : schedule_.held};
      if (results.empty() || stage.terms > 1) {
        pass_messages(backend, site, stage, {from, {out, schedule_.wanted}}, paces_[i]);
        continue;
      }
      // The others' results must stay in use until this rank has done with them, even if it fails.
      std::exception_ptr failure;
      try {
        write_directly(backend, stage, from, results);
      } catch (...) {
        failure = std::current_exception();
      }
      transport.settle(site, failure);
    }
  });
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
      return std::ranges::count_if(pieces, [&](const Piece& piece) { return piece.peer != rank_; });
    };
    const bool is_direct = stage.terms == 1 && communicator_.transport().always_shares();
    std::string line = paces_[i].gathers ? "all-gather" : "exchange";
    if (stage.terms > 1) line += fmt::format(" and add {} terms", stage.terms);
    lines.push_back(fmt::format(
        "{}: {} bytes to {} peers, from {} peers, {}", line, bytes_sent(stage), peers(stage.sends),
        peers(stage.receives),
        is_direct ? "written directly" : fmt::format("in {} rounds", paces_[i].rounds)));
  }
  return lines;
}

}  // namespace samebits::dist
