#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/positions.h"
#include "samebits/error.h"
#include "samebits/shard.h"
#include "samebits/view.h"

namespace samebits {

/// One operator's argument checks. Every message reads "operator: expected this, got that".
class Check {
 public:
  constexpr explicit Check(const char* op) : op_(op) {}

  constexpr const char* op() const { return op_; }

  template <class Got>
  [[noreturn]] void value_error(std::string_view expected, const Got& got) const {
    fail(Error::Kind::Value, expected, describe(got));
  }
  template <class Got>
  [[noreturn]] void type_error(std::string_view expected, const Got& got) const {
    fail(Error::Kind::Type, expected, describe(got));
  }
  template <class Got>
  [[noreturn]] void index_error(std::string_view expected, const Got& got) const {
    fail(Error::Kind::Index, expected, describe(got));
  }

  /// Dims can hold this many axes.
  void rank(std::string_view name, int64_t rank) const;

  /// No extent is negative, and the array's bytes can be counted in 63 bits.
  void shape(std::string_view name, const Dims& shape, int64_t element_size = 1) const;

  /// The view is well formed and on `device`.
  void input(std::string_view name, const View& view, Device device) const;

  /// As `input`, and `out` has this shape and doesn't overlap itself.
  void output(const View& out, const Dims& shape, Device device) const;

  void has_shape(std::string_view name, const View& view, const Dims& shape) const;
  void has_dtype(std::string_view name, const View& view, DType dtype) const;
  void has_float_dtype(std::string_view name, const View& view) const;
  void has_integer_dtype(std::string_view name, const View& view) const;
  /// Bool, an integer or a float.
  void has_ordered_dtype(std::string_view name, const View& view) const;

  void disjoint(const View& out, std::string_view name, const View& input) const;
  /// For elementwise operators, whose `out` may also be exactly the input.
  void disjoint_or_same(const View& out, std::string_view name, const View& input) const;

  /// A local array of this shape lies inside the shard's global tensor.
  void fits(const Shard& shard, const Dims& local_shape, std::string_view name = "a shard") const;

  /// Checks that too, and gives the local elements' positions. No shard means the whole tensor.
  Positions locate(const std::optional<Shard>& shard, const Dims& local_shape) const;

  /// Returns `index` in [0, count), where a negative one counts from the end.
  int64_t wrapped(std::string_view name, int64_t index, int64_t count) const;

 private:
  template <class T>
  static std::string describe(const T& value) {
    if constexpr (requires { to_string(value); }) {
      return to_string(value);
    } else {
      return fmt::format("{}", value);
    }
  }

  [[noreturn]] void fail(Error::Kind kind, std::string_view expected, std::string_view got) const;

  const char* op_;
};

}  // namespace samebits
