// A GPU has thousands of threads, but each hashes several times slower than a host core. So short
// streams stay on the GPU, while the longest flow to the host through pinned buffers.

#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "core/scratch.h"
#include "cuda/event.h"
#include "cuda/pinned.h"
#include "ops/backend.h"
#include "ops/md5/schedule.h"
#include "ops/md5/streams.h"
#include "ops/packing.h"
#include "samebits/runtime.h"

namespace samebits::ops::md5 {
namespace {

// Bytes per second and seconds, on Hopper with a recent server CPU. Only their ratios matter.
constexpr double kGpuThreadRate = 0.11e9;
constexpr double kGpuRate = 2.5e12;
constexpr double kHostStreamRate = 0.55e9;
constexpr double kHostThreadRate = 4e9;
constexpr double kDownloadRate = 20e9;
constexpr double kDownloadTime = 10e-6;

/// The kernel needs contiguous memory, so it gets strided parts packed, this much at a time.
constexpr int64_t kPackBytes = 64 << 20;
constexpr int64_t kLongestPackedPart = 256 << 10;

bool suits_the_kernel(const Parts& parts) {
  return is_dense(*parts.all.array) || parts.longest() <= kLongestPackedPart;
}

/// Which jobs the host takes, so that it and the GPU are both done soonest.
std::vector<bool> choose_for_host(std::span<const Parts> jobs) {
  std::vector<const Parts*> order;
  double gpu_bytes = 0;
  for (const Parts& parts : jobs) {
    order.push_back(&parts);
    gpu_bytes += static_cast<double>(parts.all.size);
  }
  std::ranges::sort(order, std::greater{}, [](const Parts* parts) {
    return std::pair(!suits_the_kernel(*parts), parts->longest());
  });

  const double host_rate = std::min(num_threads() * kHostThreadRate, kDownloadRate);
  double host_total = 0;
  double host_longest = 0;
  double best_time = INFINITY;
  size_t best_cut = 0;
  for (size_t cut = 0; cut <= order.size(); ++cut) {
    const Parts* next = cut < order.size() ? order[cut] : nullptr;
    const double longest = next != nullptr ? static_cast<double>(next->longest()) : 0;
    const double time =
        std::max({host_total, host_longest, longest / kGpuThreadRate, gpu_bytes / kGpuRate});
    if (time < best_time && (next == nullptr || suits_the_kernel(*next))) {
      best_time = time;
      best_cut = cut;
    }
    if (next == nullptr) break;
    const auto bytes = static_cast<double>(next->all.size);
    gpu_bytes -= bytes;
    host_total += bytes / host_rate + static_cast<double>(next->count()) * kDownloadTime;
    host_longest = std::max(host_longest, longest / kHostStreamRate);
  }
  std::vector<bool> for_host(jobs.size());
  for (size_t i = 0; i < best_cut; ++i) for_host[order[i] - jobs.data()] = true;
  return for_host;
}

/// One lane's two buffers: the next piece travels while the host hashes this one.
class Ring {
 public:
  Ring(const Cuda& backend, int64_t piece)
      : piece_(piece), slots_{{{backend, piece}, {backend, piece}}} {}

  std::span<const std::byte> read(const Cuda& backend, const Stream& stream, int64_t offset) {
    if (offset == stream.size) return {};
    if (offset == 0) fetch(backend, stream, 0);
    if (stream.size - offset > piece_) fetch(backend, stream, offset + piece_);
    slot(offset).wait();
    return {slot(offset).data(), static_cast<size_t>(std::min(piece_, stream.size - offset))};
  }

 private:
  cuda::PinnedBlock& slot(int64_t offset) { return slots_.at(offset / piece_ % 2); }

  void fetch(const Cuda& backend, const Stream& stream, int64_t offset) {
    const int64_t end = std::min(offset + piece_, stream.size);
    slot(offset).write(backend, [&] {
      pack(backend, *stream.array, stream.begin + offset, stream.begin + end, slot(offset).data());
    });
  }

  int64_t piece_;
  std::array<cuda::PinnedBlock, 2> slots_;
};

std::vector<Md5Digest> hash_on_host(const Cuda& backend, const StreamList& list) {
  const Schedule schedule(list.sizes);
  const int64_t piece = list.piece_size(2 * schedule.lanes());
  std::vector<std::unique_ptr<Ring>> rings(schedule.lanes());
  return schedule.run([&](int lane, size_t stream, int64_t offset) {
    const Cuda on_this_thread(backend.op(), backend.device(), {backend.stream()});
    if (!rings[lane]) rings[lane] = std::make_unique<Ring>(on_this_thread, piece);
    return rings[lane]->read(on_this_thread, list.streams[stream], offset);
  });
}

void start_on_gpu(const Cuda& backend, std::span<const Parts> jobs, Md5Digest* digests) {
  constexpr int64_t kAlignment = 16;
  int64_t capacity = 0;
  for (const Parts& parts : jobs)
    capacity += is_dense(*parts.all.array) ? 0 : parts.all.size + kAlignment;
  capacity = std::min(capacity, kPackBytes);
  std::optional<Scratch> packed;
  if (capacity > 0) packed.emplace(backend, capacity);

  std::vector<DeviceParts> ready;
  int64_t used = 0;
  const auto flush = [&] {
    launch(backend, ready, digests);
    for (const DeviceParts& parts : ready) digests += parts.count;
    ready.clear();
    used = 0;
  };
  for (const auto& [all, part_size] : jobs) {
    if (!packed || is_dense(*all.array)) {
      ready.push_back(
          {address(*all.array) + all.begin, all.size, part_size, Parts{all, part_size}.count()});
      continue;
    }
    for (int64_t done = 0; done < all.size;) {
      int64_t size = all.size - done;
      if (size > capacity - used && used > 0) flush();
      if (size > capacity) size = capacity / part_size * part_size;
      pack(backend, *all.array, all.begin + done, all.begin + done + size, packed->get() + used);
      ready.push_back({packed->get() + used, size, part_size, ceil_div(size, part_size)});
      used += ceil_div(size, kAlignment) * kAlignment;
      done += size;
    }
  }
  flush();
}

}  // namespace

std::vector<Md5Digest> hash(const Cuda& backend, std::span<const Parts> jobs) {
  backend.require_waitable();
  const std::vector<bool> for_host = choose_for_host(jobs);
  StreamList host_streams;
  std::vector<Parts> gpu_jobs;
  int64_t gpu_count = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (for_host[i]) {
      host_streams.add(jobs[i]);
    } else {
      gpu_jobs.push_back(jobs[i]);
      gpu_count += jobs[i].count();
    }
  }
  // The workers need a stream of their own: to each, cudaStreamPerThread would mean another.
  std::optional<cuda::SideStream> downloads;
  if (!host_streams.streams.empty()) downloads.emplace(backend);
  if (downloads && gpu_jobs.empty()) return hash_on_host(downloads->backend(), host_streams);

  cuda::PinnedBlock results(backend, gpu_count * int64_t{sizeof(Md5Digest)});
  auto* from_gpu = reinterpret_cast<Md5Digest*>(results.data());
  results.write(backend, [&] { start_on_gpu(backend, gpu_jobs, from_gpu); });
  std::vector<Md5Digest> from_host;
  if (downloads) from_host = hash_on_host(downloads->backend(), host_streams);
  results.wait();

  std::vector<Md5Digest> digests;
  std::array next{from_gpu, from_host.data()};
  for (size_t i = 0; i < jobs.size(); ++i) {
    auto& first = next.at(for_host[i] ? 1 : 0);
    digests.insert(digests.end(), first, first + jobs[i].count());
    first += jobs[i].count();
  }
  return digests;
}

}  // namespace samebits::ops::md5
