#include <algorithm>

#include "dist/agreement.h"
#include "dist/executor.h"
#include "dist/operands.h"

namespace samebits::dist {
namespace {

constexpr Check kReshard("reshard");
constexpr Check kPlan("Plan");

std::shared_ptr<Executor> make_executor(const Site& site, const Layout& src, const Layout& dst,
                                        DType dtype, int64_t max_scratch) {
  if (&src.communicator().transport() != &dst.communicator().transport()) {
    site.check.value_error("src and dst over one communicator", "two");
  }
  if (src.partition().shape() != dst.partition().shape()) {
    site.check.value_error("dst with src's global shape " + to_string(src.partition().shape()),
                           dst.partition().shape());
  }
  check_summable(site.check, src, dtype);
  check_summable(site.check, dst, dtype);
  return std::make_shared<Executor>(site, src.communicator(), src.partition(), dst.partition(),
                                    dtype, max_scratch);
}

std::string describe(DType dtype, const Layout& src, const Layout& dst) {
  return fmt::format("{} from [{}] to [{}]", to_string(dtype), to_string(src.partition()),
                     to_string(dst.partition()));
}

}  // namespace

Plan::Plan(const Layout& src, const Layout& dst, DType dtype, Device device, const Context& context,
           int64_t max_scratch)
    : dst_(dst) {
  agree(kPlan, src.communicator(), device, context, [&] {
    if (max_scratch < 1) kPlan.value_error("max_scratch of 1 byte or more", max_scratch);
    executor_ = make_executor({kPlan, device, context}, src, dst, dtype, max_scratch);
    return fmt::format("{} with {} bytes of scratch", describe(dtype, src, dst), max_scratch);
  });
}

void Plan::operator()(const View& x, const MutableView& out, const Context& context) const {
  executor_->check_arrays(kPlan, x, out);
  executor_->run(kPlan, x, out, context);
}

std::vector<std::string> Plan::steps() const { return executor_->steps(); }
int64_t Plan::bytes_sent() const { return executor_->bytes_sent(); }
int64_t Plan::scratch_bytes() const { return executor_->scratch_bytes(); }

void reshard(const View& x, const Layout& src, const Layout& dst, const MutableView& out,
             const Context& context) {
  std::shared_ptr<Executor> executor;
  agree(kReshard, src.communicator(), x.device, context, [&] {
    executor =
        make_executor({kReshard, x.device, context}, src, dst, x.dtype, Plan::kDefaultScratch);
    executor->check_arrays(kReshard, x, out);
    return describe(x.dtype, src, dst);
  });
  executor->run(kReshard, x, out, context);
}

}  // namespace samebits::dist
