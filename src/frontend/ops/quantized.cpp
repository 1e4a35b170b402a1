// Products of bytes, and of floats with codes.
#include "pellucid/quantized.hpp"

#include "frontend/ops/binary.hpp"
#include "frontend/ops/filtering.hpp"
#include "pellucid/creation.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/linalg.hpp"
#include "pellucid/reductions.hpp"

namespace pellucid {
using namespace ops;

namespace {

Array product_in_floats(const Array& a, const Array& b) {
  const DType dtype = exact_for_bytes(a.ndim() > 0 ? a.shape().back() : 0);
  return converted(converted(matmul(converted(a, dtype), converted(b, dtype)), int64), int32);
}

/// float64 is slow on most GPUs, and is software on some, so a long sum is taken in pieces. Every piece is
/// stored before they are added, which bounds their number.
Array product_in_pieces(const Array& a, const Array& b) {
  constexpr std::int64_t most_pieces = 16;
  const std::int64_t terms = a.ndim() > 0 ? a.shape().back() : 0;
  if (terms <= most_exact_terms || terms > most_pieces * most_exact_terms || b.ndim() < 2 ||
      *(b.shape().end() - 2) != terms)
    return product_in_floats(a, b);
  const auto piece = [&](std::int64_t first) {
    const Slice part{first, first + most_exact_terms};
    return product_in_floats(a[{ellipsis, part}], b[{ellipsis, part, Slice{}}]);
  };
  Array sum = piece(0);
  for (std::int64_t first = most_exact_terms; first < terms; first += most_exact_terms)
    sum = sum + piece(first);
  return sum;
}

Array decomposed_coded_product(const std::vector<Array>& operands,
                               const std::vector<double>& /*attributes*/) {
  const Composite composite("", Location::unknown());
  const Array& x = operands[0];
  const std::int64_t bits = 8 / x.shape()[1];
  Shape shape = x.shape();
  shape[0] = operands[1].shape()[0];
  // What is computed before a broadcast is stored, so the bytes are widened after it.
  Array codes = converted(broadcast_to(expand_dims(operands[1], 1), shape), int32);
  if (bits < 8) codes = (codes >> positions(shape[1], 2, x.device(), int32) * bits) & ((1 << bits) - 1);
  const auto for_each_code = [](const Array& values) { return expand_dims(values, {1, 3}); };
  const Operand zero = operands.size() > 3 ? Operand(for_each_code(operands[3])) : Operand(1 << (bits - 1));
  const Array weight = (converted(codes, float32) - zero) * for_each_code(operands[2]);
  // One row needs no library, and so no stored weight.
  if (x.shape()[0] == 1) return composite.finish(expand_dims(sum(x * weight, {1, 2, 3}), 0), float32);
  const std::int64_t length = shape[1] * shape[2] * shape[3];
  return composite.finish(
      matmul(reshape(x, {x.shape()[0], length}), transpose(reshape(weight, {shape[0], length}))), float32);
}

}  // namespace

Array byte_matmul(const Operand& a, const Operand& b) {
  const Composite composite("matmul", a.where());
  const Array left = as_array(a);
  const Array right = as_array(b);
  const bool has_kernel = lazy::capabilities_of(left.device()).filter_block > 1;
  if (!has_kernel || left.ndim() == 0 || right.ndim() != 2 || left.shape().back() != right.shape()[0] ||
      left.size() == 0)
    return composite.finish(product_in_pieces(left, right), int32);
  // The rows are the pixels of a convolution whose window is one.
  const Array image = matrix_transpose(reshape(left, {1, -1, right.shape()[0]}));
  Shape shape = left.shape();
  shape.back() = right.shape()[1];
  return composite.finish(
      reshape(matrix_transpose(byte_conv(image, expand_dims(transpose(right), 2))), shape), int32);
}

Array coded_matmul(const Operand& x, const Array& bytes, int bits, const Array& scales,
                   const Array& zero_points) {
  const Composite composite("matmul", x.where());
  const Array rows = converted(as_array(x), float32);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorKind::Value, text("bits must be 2, 4 or 8, but is {}", bits));
  if (bytes.dtype() != uint8 || bytes.ndim() != 3 || rows.ndim() != 2 ||
      rows.shape()[1] != bytes.shape()[1] * bytes.shape()[2] * 8 / bits)
    fail(ErrorKind::Value,
         text("cannot multiply {} by codes of {} bits in {}", describe(rows), bits, describe(bytes)));
  // It is cheaper to put x in the order of the codes than the other way round.
  std::vector operands = {
      moveaxis(reshape(rows, {rows.shape()[0], bytes.shape()[1], bytes.shape()[2], 8 / bits}), 3, 1), bytes};
  const auto add_for_blocks = [&](const Array& values) {
    if (values.shape() != Shape{bytes.shape()[0], bytes.shape()[1]})
      fail(ErrorKind::Value,
           text("{} does not have one value for each block of {}", describe(values), describe(bytes)));
    operands.push_back(converted(values, float32));
  };
  add_for_blocks(scales);
  if (zero_points.defined()) add_for_blocks(zero_points);
  return composite.finish(lazy::call({OperationId::CodedMatmul, decomposed_coded_product}, operands),
                          float32);
}

}  // namespace pellucid
