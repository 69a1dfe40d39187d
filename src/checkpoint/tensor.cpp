#include "checkpoint/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "checkpoint/errors.h"
#include "checkpoint/text.h"
#include "core/dispatch.h"
#include "cpu/backend.h"
#include "ops/packing.h"

namespace samebits::checkpoint {
namespace {

void swap_bytes(std::span<std::byte> bytes, int64_t size) {
  visit_bits(size, [&]<class Bits>(Tag<Bits>) {
    for (size_t i = 0; i < bytes.size(); i += sizeof(Bits))
      store(&bytes[i], std::byteswap(load<Bits>(&bytes[i])));
  });
}

View column_major_view(const Tensor& tensor) {
  Dims strides = tensor.shape;
  std::exclusive_scan(tensor.shape.begin(), tensor.shape.end(), strides.begin(), int64_t{1},
                      std::multiplies{});
  return {tensor.file->mapping() + tensor.offset, DType::opaque("", tensor.element->bits / 8),
          tensor.shape, strides};
}

}  // namespace

void Tensor::read(int64_t begin, std::span<std::byte> buffer) const {
  if (buffer.empty()) return;
  in_context([&] { return printable(file->path().native()); },
             [&] {
               if (!is_column_major) return file->read(offset + begin, buffer);
               pack(Cpu({}), column_major_view(*this), begin, begin + std::ssize(buffer),
                    buffer.data());
             });
  if (is_big_endian)
    swap_bytes(buffer, element->bits / (element->kind == Element::Kind::Complex ? 16 : 8));
}

int64_t count_bytes(const Element& element, const Dims& shape) {
  int64_t bits = element.bits;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bits, std::max<int64_t>(extent, 1), &bits)) {
      refuse("the size of shape {} overflows", bracketed(shape));
    }
  }
  if (shape.product() == 0) return 0;
  if (bits % 8 != 0)
    refuse("{} of shape {} isn't a whole number of bytes", element.name, bracketed(shape));
  return bits / 8;
}

std::string bracketed(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ",")); }

}  // namespace samebits::checkpoint
