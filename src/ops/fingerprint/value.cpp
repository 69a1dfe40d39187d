// The Fingerprint class.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "ops/fingerprint/coverage.h"
#include "samebits/fingerprint.h"
#include "samebits/md5.h"

namespace samebits {
namespace {

using namespace ops::fingerprint;

constexpr Check kCheck("Fingerprint");

Fingerprint::Lanes add(const Fingerprint::Lanes& a, const Fingerprint::Lanes& b) {
  return (Residues{a} + Residues{b}).lanes;
}

std::string describe_coverage(const Fingerprint& fingerprint) {
  const int64_t size = fingerprint.shape().product();
  const bool is_uneven = fingerprint.covered() == size && !fingerprint.is_whole();
  return fmt::format("{} of {} elements{}", fingerprint.covered(), size,
                     is_uneven ? ", with some twice and some missing" : "");
}

}  // namespace

Fingerprint::Fingerprint(State state) : state_(std::move(state)) {
  kCheck.shape("shape", state_.shape);
  const uint64_t largest =
      std::max(std::ranges::max(state_.sum), std::ranges::max(state_.coverage));
  if (largest >= kPrime) kCheck.value_error("residues below 2^61 - 1", largest);
  if (state_.covered < 0) kCheck.value_error("a count of 0 or more elements", state_.covered);
}

Fingerprint::Fingerprint(State state, std::function<Lanes()> late_sum)
    : Fingerprint(std::move(state)) {
  late_sums_.push_back(std::move(late_sum));
}

bool Fingerprint::is_whole() const {
  const int64_t size = shape().product();
  return covered() == size && state_.coverage == geometric_sum(roots(), size).lanes;
}

Fingerprint::State Fingerprint::state() const {
  State state = state_;
  for (const auto& late_sum : late_sums_) state.sum = add(state.sum, late_sum());
  return state;
}

std::string Fingerprint::token() const {
  if (!is_whole()) {
    kCheck.value_error("the sum of all the tensor's shards, each once", describe_coverage(*this));
  }
  const std::string text =
      fmt::format("{} [{}] {}", dtype(), fmt::join(shape(), ","), fmt::join(state().sum, " "));
  Md5Hasher hasher;
  hasher.update(text.data(), text.size());
  return std::string(kTokenTag) + hasher.digest().hex();
}

Fingerprint& Fingerprint::operator+=(const Fingerprint& other) {
  if (dtype() != other.dtype()) kCheck.type_error("a term of dtype " + dtype(), other.dtype());
  if (shape() != other.shape()) {
    kCheck.value_error("a term with the global shape " + to_string(shape()), other.shape());
  }
  int64_t total = 0;
  if (__builtin_add_overflow(covered(), other.covered(), &total)) {
    kCheck.value_error("a sum of fewer than 2^63 elements", "more");
  }
  const auto late_sums = other.late_sums_;  // A copy, since `other` may be this.
  late_sums_.append_range(late_sums);
  state_.covered = total;
  state_.coverage = add(state_.coverage, other.state_.coverage);
  state_.sum = add(state_.sum, other.state_.sum);
  return *this;
}

bool Fingerprint::operator==(const Fingerprint& other) const {
  if (shape() != other.shape()) return false;
  if (covered() != other.covered() || state_.coverage != other.state_.coverage) {
    kCheck.value_error("two that cover the same part of the tensor",
                       fmt::format("one with {} and another with {}", describe_coverage(*this),
                                   describe_coverage(other)));
  }
  return dtype() == other.dtype() && state().sum == other.state().sum;
}

}  // namespace samebits
