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

/// Shared results must stay in use until every rank has done with them, even if one fails.
template <class Work>
void settle_after(Transport& transport, const Site& site, const Work& work) {
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  transport.settle(site, failure);
}

}  // namespace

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
  std::byte* data = nullptr;
  for_each_send(stage, leaves(rank_), [&](const Piece& piece, bool is_new) {
    const Range range = part_of(piece.box, rounds, number);
    if (range.size() == 0) return;
    if (is_new) data = dense_address(arrays.from, piece.box, range);
    if (data == nullptr) add_packing(arrays.from, piece.box, range, data = take_slot(range));
    round.exchange.sends.push_back({piece.peer, data, range.size() * dtype_.size()});
  });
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
void Executor::flush_copies(const Backend& backend, int64_t job_bytes) {
  backend.copy(copies_, job_bytes);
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
      if (pace.route == Route::Mailboxes) terms.listed = &landed[i];
      for (int64_t term = 0; term < stage.terms; ++term) {
        if (stage.receives[i + term].peer != rank_) continue;
        terms.own = dense_address(arrays.from, box, range);
        if (terms.own != nullptr) terms.own_term = term;
      }
      for_each_slab(box, range.begin, range.end, [&](const Box& slab) {
        add_up(backend, terms, arrays.to[slab]);
        terms.skipped += size_of(slab) * dtype_.size();
      });
    } else if (peer == rank_ && stage.reads_result) {
      continue;
    } else if (landed[i] != nullptr) {
      add_unpacking(landed[i], arrays.to, box, range);
    } else if (peer == rank_ && pace.route != Route::AllGather) {
      for_each_slab(box, range.begin, range.end, [&](const Box& slab) {
        copies_.emplace_back(arrays.from[slab], arrays.to[slab]);
      });
    }
  }
  flush_copies(backend, arrays.to.view.bytes());
}

template <class Backend>
void Executor::pass_messages(const Backend& backend, const Site& site, const Stage& stage,
                             const Arrays& arrays, Pace pace) {
  Transport& transport = communicator_.transport();
  bool is_under_way = false;
  const auto finish = [&] {
    if (std::exchange(is_under_way, false)) transport.finish(site);
  };
  const auto run_round = [&](int64_t number) {
    Round& round = rounds_.at(number % 2);
    if (number < pace.rounds) {
      round.exchange.sends.clear();
      round.exchange.receives.clear();
      round.exchange.gathered = nullptr;
      round.landed.clear();
      pace.route == Route::AllGather ? lay_out_gather(stage, arrays, pace.rounds, number)
                                     : lay_out_messages(stage, arrays, pace.rounds, number);
      flush_copies(backend);
    }
    finish();
    if (number < pace.rounds) transport.start(site, round.exchange);
    is_under_way = number < pace.rounds;
    if (number > 0) place(backend, stage, arrays, pace, number - 1);
  };
  try {
    for (int64_t number = 0; number <= pace.rounds; ++number) run_round(number);
  } catch (...) {
    finish();  // A transfer must not outlive its memory.
    throw;
  }
}

void Executor::pass_through_mailboxes(const Site& site, const Stage& stage, const Arrays& arrays,
                                      Pace pace) {
  const Cpu backend(site.context);
  Mailboxes& mailboxes = *communicator_.transport().mailboxes();
  for (int64_t number = 0; number < pace.rounds; ++number) {
    std::byte* outbox = mailboxes.outbox(site.check);
    int64_t unused = directory_bytes(communicator_.size());
    int64_t offset = 0;
    const auto post = [&](const Piece& piece, bool is_new) {
      if (is_new) {
        const Range range = part_of(piece.box, pace.rounds, number);
        offset = std::exchange(unused, unused + slot_bytes(range.size()));
        add_packing(arrays.from, piece.box, range, outbox + offset);
      }
      store(outbox + piece.peer * sizeof(int32_t), static_cast<int32_t>(offset));
    };
    // A rank's own term is read where it is, if it is dense.
    const auto is_posted = [&](const Piece& piece) {
      return piece.peer != rank_ ||
             (stage.terms > 1 && dense_address(arrays.from, piece.box, {}) == nullptr);
    };
    for_each_send(stage, is_posted, post);
    flush_copies(backend);
    mailboxes.meet(site.check, purpose_ + 2 * number + (stage.reads_result ? 1 : 0));

    auto& landed = rounds_.at(number % 2).landed;
    landed.clear();
    for (const Piece& piece : stage.receives) {
      const std::byte* inbox = mailboxes.inbox(piece.peer);
      landed.push_back(is_posted(piece) ? inbox + load<int32_t>(inbox + rank_ * sizeof(int32_t))
                                        : nullptr);
    }
    place(backend, stage, arrays, pace, number);
  }
}

template <class Backend>
void Executor::write_directly(const Backend& backend, const Stage& stage,
                              const Held<const void>& from, std::span<const MutableView> results) {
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
    const auto results = transport.share(site, purpose_, x, out);
    const auto fill = [&] {
      if (schedule_.fills && out.size() > 0) add_up(backend, Terms{}, out);
    };
    schedule_.anyone_fills && !results.empty() ? settle_after(transport, site, fill) : fill();
    for (size_t i = 0; i < paces_.size(); ++i) {
      const Stage& stage = schedule_.stages[i];
      const Held<const void> from{stage.reads_result ? result : x,
                                  stage.reads_result ? schedule_.wanted : schedule_.held};
      if (results.empty() || stage.terms > 1) {
        const Arrays arrays{from, {out, schedule_.wanted}};
        paces_[i].route == Route::Mailboxes
            ? pass_through_mailboxes(site, stage, arrays, paces_[i])
            : pass_messages(backend, site, stage, arrays, paces_[i]);
      } else {
        settle_after(transport, site, [&] { write_directly(backend, stage, from, results); });
      }
    }
    if constexpr (std::is_same_v<decltype(backend), const Cuda&>) {
      if (scratch_ && backend.stream() != scratch_->stream() && !backend.is_capturing())
        run_elsewhere_ = cuda::Event(backend);
    }
  });
}

}  // namespace samebits::dist
