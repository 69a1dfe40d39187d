#include "cpu/threads.h"
#include "devices.h"
#include "dist/processes.h"
#include "heap.h"

namespace samebits::test {
namespace {

using namespace dist;

/// Threads that take each other for processes, so that they use mailboxes.
class AsProcess final : public ProcessTransport {
 public:
  explicit AsProcess(Communicator threads)
      : ProcessTransport(kDefaultTimeout), threads_(std::move(threads)) {}

  int rank() const override { return threads_.rank(); }
  int size() const override { return threads_.size(); }

 private:
  void post(const Check& check, const Exchange& exchange) override {
    auto* slots = reinterpret_cast<char*>(exchange.gathered);
    const std::string own(slots + rank() * exchange.slot_bytes, exchange.slot_bytes);
    for (const std::string& slot : threads_.transport().all_gather(check, own))
      slots += slot.copy(slots, slot.size());
  }
  void wait(const Check& /*check*/) override {}
  void give_up(const Check& /*check*/, const std::string& reason) const override {
    throw std::runtime_error(reason);
  }

  Communicator threads_;
};

constexpr int kRanks = 3;
constexpr int64_t kRows = 601;
constexpr int64_t kColumns = 333;

std::vector<int32_t> positions_in(const Layout& layout, int32_t factor) {
  const Box box = layout.box();
  std::vector<int32_t> values;
  for (int64_t row = box.offset[0]; row < box.offset[0] + box.shape[0]; ++row) {
    for (int64_t column = box.offset[1]; column < box.offset[1] + box.shape[1]; ++column)
      values.push_back(static_cast<int32_t>(row * kColumns + column) * factor);
  }
  return values;
}

void expect_runs_without_allocating(const Communicator& communicator, Device device) {
  EXPECT_GE(cpu::threads_for(INT32_MAX), 1);  // OpenMP sets a thread up at its first call.
  for (const Placement& from : {Placement(Split{0}), Placement(Split{1}), Placement(Partial{})}) {
    for (const Placement& to : {Placement(Split{1}), Placement(Broadcast{})}) {
      const Layout src(communicator, {kRows, kColumns}, {from});
      const Layout dst(communicator, {kRows, kColumns}, {to});
      const Buffer<int32_t> x(device, DType::Int32, positions_in(src, 1));
      const Buffer<int32_t> out(device, DType::Int32, positions_in(dst, 0));
      const Plan plan(src, dst, DType::Int32, device, {}, 100'000);
      const auto run = [&] { plan(x.view(src.local_shape()), out.view(dst.local_shape())); };
      if (!device.is_cpu()) run();  // CUDA loads each kernel at its first launch.
      const int64_t before = heap_allocations;
      run();
      EXPECT_EQ(heap_allocations, before) << to_string(from) << " to " << to_string(to);
      EXPECT_EQ(out.read(), positions_in(dst, std::holds_alternative<Partial>(from) ? kRanks : 1));
    }
  }
}

class Plans : public OnEachDevice {};

TEST_P(Plans, RunWithoutAllocating) {
  run_threads(kRanks, [](const Communicator& threads) {
    expect_runs_without_allocating(threads, GetParam());
  });
}

INSTANTIATE_TEST_SUITE_P(, Plans, OnEachDevice::devices(), OnEachDevice::name);

TEST(Mailboxes, CarryAPlanWithoutAllocating) {
  run_threads(kRanks, [](const Communicator& threads) {
    const auto transport = std::make_shared<AsProcess>(threads);
    transport->connect(Check("test"));
    ASSERT_NE(transport->mailboxes(), nullptr);
    expect_runs_without_allocating(Communicator(transport), {});
  });
}

}  // namespace
}  // namespace samebits::test
