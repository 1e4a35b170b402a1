// ONNX Runtime's products and tables whose weights are codes of a few bits, with a scale for each block.
#include <bit>

#include "frontend/onnx/operators/quantization.hpp"
#include "frontend/onnx/packed.hpp"
#include "pellucid/pellucid.hpp"

namespace pellucid::onnx {
namespace {

std::int64_t block_size_of(const Call& call) {
  const std::int64_t block = call.attribute("block_size", 128);
  if (block < 16 || block > 1 << 30 || !std::has_single_bit(static_cast<std::uint64_t>(block)))
    fail(ErrorKind::Value, text("block_size must be a power of two from 16 to 2^30, but is {}", block));
  return block;
}

int bits_of(const Call& call) {
  const std::int64_t bits = call.attribute("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorKind::Unsupported, text("bits must be 2, 4 or 8, but is {}", bits));
  return static_cast<int>(bits);
}

/// Exporters give these inputs several ranks, so only the count of elements has to agree.
Array part(const Call& call, std::size_t input, std::string_view name, DType dtype, const Shape& shape) {
  const Value& given = call.value(input);
  if (given.dtype() != dtype || given.size() != element_count(shape)) {
    fail(ErrorKind::Value, text("for these K, N and block_size, {} must be {}, but are {}", name,
                                to_string(dtype, shape), given.type_text()));
  }
  return reshape(given.array(), shape);
}

/// Those of a weight, which is stored as N rows of K.
struct Extents {
  explicit Extents(const Call& call, bool is_transposed = true)
      : rows(call.attribute("N", 0)), columns(call.attribute("K", 0)), block(block_size_of(call)) {
    if (rows < 1 || columns < 1 || rows > max_elements / std::max(columns, block) / 2)
      fail(ErrorKind::Value, text("there is no weight with K = {} and N = {}", columns, rows));
    const Value& x = call.value(0);
    if (x.rank() == 0 || x.shape().back() != (is_transposed ? columns : rows))
      fail(ErrorKind::Value,
           text("cannot multiply {} by a weight with K = {} and N = {}", x.type_text(), columns, rows));
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t block;
};

Array product_with_codes(const Call& call, const Extents& extents) {
  const auto [rows, columns, block] = extents;
  const int bits = bits_of(call);
  const std::int64_t blocks = count_of_blocks(columns, block);
  const std::string_view name = "the zero points";
  const Array zero_points =
      !call.has(3) ? Array()
      : call.value(3).dtype() == uint8
          ? leading_codes(part(call, 3, name, uint8, {rows, count_of_blocks(blocks * bits, 8)}), bits, blocks)
          : part(call, 3, name, call.dtype(), {rows, blocks});
  const Array bytes = part(call, 1, "the packed bytes", uint8, {rows, blocks, block * bits / 8});
  const Array scales = part(call, 2, "the scales", call.dtype(), {rows, blocks});
  const Array x = reshape(widened(call.array(0)), {-1, columns});
  if (!call.has(4)) {
    const std::int64_t spare = blocks * block - columns;
    return coded_matmul(spare == 0 ? x : pad(x, {{0, 0}, {0, spare}}), bytes, bits, scales, zero_points);
  }
  const Array groups = part(call, 4, "the groups", int32, {columns});
  const Array codes = astype(leading_codes(reshape(bytes, {rows, -1}), bits, columns), float32);
  const Operand zero =
      call.has(3) ? Operand(take(astype(zero_points, float32), groups, 1)) : Operand(1 << (bits - 1));
  const Array weight = (codes - zero) * take(widened(scales), groups, 1);
  // One row needs no library, and so no stored weight.
  return x.shape()[0] == 1 ? sum(x * weight, 1) : matmul(x, transpose(weight));
}

Outputs multiply_by_codes(const Call& call) {
  const Extents extents(call);
  Shape shape = call.value(0).shape();
  shape.back() = extents.rows;
  return rounded_once(call.dtype(), [&] {
    // An empty weight stands for a projection that is left out.
    const Array product = call.value(1).size() == 0 ? zeros(shape, float32, call.device())
                                                    : reshape(product_with_codes(call, extents), shape);
    return call.has(5) ? product + widened(call.shaped(5, {extents.rows})) : product;
  });
}

/// The sixteen values of bitsandbytes' FP4 or NF4.
std::vector<float> levels_of(std::int64_t quant_type) {
  if (quant_type == 1) {
    // Quantiles of the normal distribution, as QLoRA defines them.
    return {-1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
            -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
            0.44070983F,   0.562617F,   0.72295684F,  1.0F};
  }
  if (quant_type != 0) fail(ErrorKind::Value, text("quant_type must be 0 or 1, but is {}", quant_type));
  std::vector<float> levels;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
      levels.push_back(sign * twelfths / 12);
  }
  return levels;
}

/// Its blocks run on from row to row, and the first code of a byte is the upper.
Outputs multiply_by_levels(const Call& call) {
  const bool is_transposed = call.flag("transB", true);
  const Extents extents(call, is_transposed);
  const std::int64_t count = extents.rows * extents.columns;
  const Array bytes = part(call, 1, "the packed bytes", uint8, {(count + 1) / 2});
  const Array scales = part(call, 2, "the scales", call.dtype(), {count_of_blocks(count, extents.block)});
  const std::vector<float> levels = levels_of(call.attribute("quant_type", 0));
  std::vector<float> pairs;
  for (std::size_t byte = 0; byte < 256; ++byte)
    pairs.insert(pairs.end(), {levels[byte / 16], levels[byte % 16]});
  return rounded_once(call.dtype(), [&] {
    const Array values = ravel(take(array(pairs, {256, 2}, call.device()), bytes, 0))[Slice{0, count}];
    const Array weight = reshape(values * for_each_element(widened(scales), 0, extents.block, count),
                                 {extents.rows, extents.columns});
    return matmul(widened(call.array(0)), is_transposed ? transpose(weight) : weight);
  });
}

/// A table of codes, of which only the rows that are asked for are unpacked.
class QuantizedTable {
 public:
  explicit QuantizedTable(const Call& call)
      : call_(call),
        type_(call.runner().narrow_input(0)),
        shape_(call.value(0).shape()),
        axis_(checked_axis(call.attribute("gather_axis", 0), call.value(0).rank())),
        blocked_axis_(checked_axis(call.attribute("quantize_axis", 1), call.value(0).rank())) {
    if (type_ == nullptr && call.dtype() != uint8)
      fail(ErrorKind::Type, text("the table must hold codes, but is {}", call.value(0).type_text()));
    const bool is_one_block = is_floating(call.dtype()) && call.attribute("block_size", 128) == 0;
    if (type_ == nullptr) bits_ = bits_of(call);
    if (bits_ < 8 && axis_ + 1 == std::ssize(shape_))
      fail(ErrorKind::Value, "gather_axis cannot be the last, along which the codes are packed");
    shape_.back() *= 8 / bits_;
    block_ = is_one_block ? std::max<std::int64_t>(shape_[blocked_axis_], 1) : block_size_of(call);
  }

  Array gathered(const Array& given) const {
    const std::int64_t extent = shape_[axis_];
    const Array asked = astype(ravel(given), int64);
    const Array exists = (asked >= -extent) & (asked < extent);
    const Array rows = where(exists, where(asked < 0, asked + extent, asked), 0);
    const Shape blocks = shape_of_scales();
    Array codes = astype(rows_of(0, shape_, rows), float32);
    if (call_.has(3)) {
      codes = codes - for_each_code(3, blocks, rows);
    } else if (type_ == nullptr) {
      codes = codes - (1 << (bits_ - 1));
    }
    Shape shape = shape_;
    shape.insert(shape.erase(shape.begin() + axis_), given.shape().begin(), given.shape().end());
    return reshape(where(expand_dims(exists, axes_from(1, codes.ndim() - axis_)),
                         codes * for_each_code(2, blocks, rows), 0),
                   shape);
  }

 private:
  Shape shape_of_scales() const {
    Shape shape = shape_;
    shape[blocked_axis_] = count_of_blocks(shape_[blocked_axis_], block_);
    const Shape& given = call_.value(2).shape();
    for (int axis = 0; given.size() == shape.size() && axis < std::ssize(shape); ++axis) {
      if (is_floating(call_.dtype()) && axis != blocked_axis_ && given[axis] == 1) shape[axis] = 1;
    }
    return shape;
  }

  /// `shape` is that of the input once it is unpacked.
  Array rows_of(std::size_t input, Shape shape, const Array& rows) const {
    if (bits_ < 8 && input != 2) {
      const std::int64_t width = shape.back();
      shape.back() = count_of_blocks(width * bits_, 8);
      return leading_codes(take(call_.shaped(input, shape), rows, axis_), bits_, width);
    }
    const Array& values = call_.shaped(input, shape);
    const Array bytes = call_.runner().packed_input(input);
    const NarrowType* type = call_.runner().narrow_input(input);
    if (!bytes.defined() || axis_ != 0 || values.size() / shape[0] * type->bits % 8 != 0)
      return take(values, rows, axis_);
    const Array chosen = take(reshape(bytes, {shape[0], -1}), rows, 0);
    shape[0] = rows.size();
    return unpacked(ravel(chosen), *type, shape);
  }

  Array for_each_code(std::size_t input, const Shape& blocks, const Array& rows) const {
    const Array places = blocks[axis_] == 1       ? zeros_like(rows)
                         : axis_ == blocked_axis_ ? floor_divide(rows, block_)
                                                  : rows;
    const Array values = astype(rows_of(input, blocks, places), float32);
    return axis_ == blocked_axis_ ? values
                                  : for_each_element(values, blocked_axis_, block_, shape_[blocked_axis_]);
  }

  const Call& call_;
  const NarrowType* type_;  ///< Null if the table is bytes, with codes of `bits_` along its last axis.
  Shape shape_;
  int axis_;
  int blocked_axis_;
  int bits_ = 8;
  std::int64_t block_ = 0;
};

Outputs gather_blocks(const Call& call) {
  if (!is_integer(call.value(1).dtype()) || !is_floating(call.value(2).dtype())) {
    fail(ErrorKind::Type, text("needs integer indices and floating-point scales, not {} and {}",
                               call.value(1).type_text(), call.value(2).type_text()));
  }
  return rounded_once(call.value(2).dtype(), [&] { return QuantizedTable(call).gathered(call.array(1)); });
}

}  // namespace

void add_packed_weights(Registry& table) {
  const auto add_product = [&table](const char* name, Operator::Run run) -> Operator& {
    Operator& row = table.add(name, 1, std::move(run)).floats();
    return row.integer("K").required().integer("N").required().integer("block_size").required();
  };
  add_product("com.microsoft.MatMulNBits", multiply_by_codes)
      .inputs(3, 6)
      .same_dtype({0, 2, 5})
      .integer("bits")
      .integer("accuracy_level")  // The least that a runtime may keep, and float32 is the most.
      .only_default("weight_prepacked", 0);
  add_product("com.microsoft.MatMulBnb4", multiply_by_levels)
      .inputs(3)
      .integer("transB")
      .integer("training_mode")
      .integer("quant_type")
      .required();
  table.add("com.microsoft.GatherBlockQuantized", 1, gather_blocks)
      .inputs(3, 4)
      .same_dtype({0, 3})
      .integer("bits")
      .integer("block_size")
      .integer("gather_axis")
      .integer("quantize_axis");
}

}  // namespace pellucid::onnx
