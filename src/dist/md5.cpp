#include "dist/agreement.h"
#include "dist/operands.h"
#include "ops/backend.h"

namespace samebits::dist {
namespace {

constexpr Check kCheck("md5");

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
  agree(kCheck, layout.communicator(), x.device, context, [&] {
    check_summable(kCheck, layout, x.dtype);
    kCheck.input("x", x, x.device);
    kCheck.has_shape("x", x, layout.local_shape());
    on_backend(kCheck, x.device, context, [&](const auto& backend) {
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
      const View part = size_of(own) > 0 ? Held<const void>{x, layout.box()}[own]
                                         : View(x.data, x.dtype, own.shape, x.device);
      const MutableView gathered(memory->get(), x.dtype, slab.shape, x.device);
      gatherer({kCheck, x.device, context}, layout.communicator(), clipped, slab, x.dtype)
          .run(kCheck, part, gathered, context);
      if (x.device.is_cpu()) return hasher.update(gathered.data, gathered.bytes());
      on_backend(kCheck, x.device, context, [&](const auto& backend) {
        backend.copy_now(on_host.data(), gathered.data, gathered.bytes());
      });
      hasher.update(on_host.data(), gathered.bytes());
    });
  }
  return hasher.digest();
}

}  // namespace samebits::dist
