// What the operators over a layout share.
#pragma once

#include <algorithm>
#include <string>

#include "dist/executor.h"
#include "samebits/dist.h"

namespace samebits::dist {

inline bool has_partial(const Layout& layout) {
  return std::ranges::any_of(layout.partition().placements(), [](const Placement& placement) {
    return std::holds_alternative<Partial>(placement);
  });
}

inline void check_summable(const Check& check, const Layout& layout, DType dtype) {
  if (has_partial(layout) && !dtype.is_float() && !dtype.is_integer())
    check.type_error("a float or integer dtype for a Partial layout", dtype);
}

/// Checks that `x` is this rank's part of a tensor that isn't a Partial, and describes the tensor.
inline std::string check_part(const Check& check, const char* name, const View& x,
                              const Layout& layout) {
  if (has_partial(layout)) check.value_error("a layout with no Partial", layout.partition());
  check.input(name, x, x.device);
  check.has_shape(name, x, layout.local_shape());
  return fmt::format("{} [{}]", to_string(x.dtype), to_string(layout.partition()));
}

/// The whole tensor, with no data, for the functions that give shapes.
inline View whole_of(const View& x, const Layout& layout) {
  return {nullptr, x.dtype, layout.partition().shape(), x.device};
}

/// For an array that all ranks must pass alike. Its values count if reading them costs no wait.
inline std::string describe_alike(const View& array, const Context& context) {
  const bool is_read = array.device.is_cpu() || context.checked;
  return fmt::format("{} {} {}", to_string(array.dtype), to_string(array.shape),
                     is_read ? samebits::fingerprint(array, {}, context).token() : "");
}

/// A reshard that the ranks have already agreed to, and that gives each of them all of `whole`.
inline Executor gatherer(const Site& site, const Communicator& communicator, const Placed& src,
                         const Box& whole, DType dtype) {
  Placed everywhere(Partition({}, {Broadcast{}}, {communicator.size()}));
  everywhere.box = [whole](int /*rank*/) { return whole; };
  return {site, communicator, src, everywhere, dtype, Plan::kDefaultScratch};
}

inline void gather(const Site& site, const Communicator& communicator, const Placed& src,
                   const View& part, const MutableView& whole) {
  gatherer(site, communicator, src, {Dims::filled(whole.rank(), 0), whole.shape}, whole.dtype)
      .run(site.check, part, whole, site.context);
}

}  // namespace samebits::dist
