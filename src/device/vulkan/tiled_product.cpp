#include "device/vulkan/tiled_product.hpp"

#include <algorithm>

#include "compiler/ir/builder.hpp"

namespace pellucid::device::vulkan {
namespace {

using ir::Value;

class TileWriter {
 public:
  TileWriter(ir::Kernel& kernel, const Tiling& tiling)
      : build_(kernel, 1), tiling_(tiling), sum_dtype_(std::max(tiling.dtype, float32)) {}

  void write() {
    build_.kernel().group_size = tiling_.side * tiling_.side;
    for (const DType dtype : {tiling_.dtype, tiling_.dtype, result_dtype()}) build_.add_buffer({dtype});
    const Value thread = build_.thread_id(int32);
    across_ = build_.apply(Primitive::And, thread, small(tiling_.side - 1));
    down_ = build_.apply(Primitive::Divide, thread, small(tiling_.side));
    const Value depth = argument(int64);
    Value batch = build_.group_id(int32);
    Operand b = describe(1, batch);
    Operand a = describe(0, batch);
    batch = build_.cast(batch, int64);
    for (Operand* operand : {&a, &b}) operand->start = build_.multiply(batch, operand->batch_stride);

    std::vector<Value> sums(static_cast<std::size_t>(tiling_.reach) * tiling_.reach);
    for (Value& sum : sums) sum = build_.variable(build_.constant(0, sum_dtype_));
    const Value step =
        build_.begin_for(build_.constant(0, int64), depth, build_.constant(tiling_.side, int64));
    stage(a, step, depth);
    stage(b, step, depth);
    build_.statement(ir::Op::Barrier);
    accumulate(a, b, sums);
    build_.statement(ir::Op::Barrier);
    build_.end();
    store(a, b, batch, sums);
  }

 private:
  static constexpr int result_buffer = 2;

  /// The two operands are alike, if the rows of one and the columns of the other are called lines.
  struct Operand {
    int buffer = 0;
    int tile = 0;  ///< In shared memory, by depth and then by line.
    Value lines, first_line, line_stride, depth_stride, batch_stride, start;
  };

  DType result_dtype() const { return tiling_.is_wide ? float32 : tiling_.dtype; }
  Value small(int value) { return build_.constant(value, int32); }
  Value argument(DType dtype) { return build_.parameter(build_.add_parameter(dtype)); }
  /// A thread's lines come in runs of this many, which one access to shared memory can read.
  int run() const { return std::min(tiling_.reach, 4); }
  /// More than the lines, so that a column of the tile falls in different banks.
  int pitch() const { return tiling_.side * tiling_.reach + run(); }
  Value line_of(Value place, int repeat) {
    return build_.add(build_.multiply(place, small(run())),
                      small(repeat / run() * run() * tiling_.side + repeat % run()));
  }

  /// Takes the operand's tile out of the group's number, and leaves the rest there.
  Operand describe(int buffer, Value& group) {
    Operand operand{buffer,
                    build_.add_buffer({sum_dtype_, ir::Buffer::Space::Shared, tiling_.side * pitch()})};
    const Value tiles = argument(int32);
    operand.first_line = build_.multiply(build_.cast(build_.apply(Primitive::Remainder, group, tiles), int64),
                                         build_.constant(tiling_.side * tiling_.reach, int64));
    group = build_.apply(Primitive::Divide, group, tiles);
    for (Value* value : {&operand.lines, &operand.line_stride, &operand.depth_stride, &operand.batch_stride})
      *value = argument(int64);
    return operand;
  }

  /// Neighbouring threads read along whichever axis is dense. What lies outside the matrix counts as zero.
  void stage(const Operand& operand, Value step, Value depth) {
    const Value dense_depth = build_.equals(operand.depth_stride, 1);
    const Value inner = build_.select(dense_depth, across_, down_);
    const Value k = build_.add(step, build_.cast(inner, int64));
    for (int repeat = 0; repeat < tiling_.reach; ++repeat) {
      const Value local =
          build_.add(build_.select(dense_depth, down_, across_), small(repeat * tiling_.side));
      const Value line = build_.add(operand.first_line, build_.cast(local, int64));
      const Value inside = build_.both(build_.less(line, operand.lines), build_.less(k, depth));
      const Value index =
          build_.add(build_.multiply(line, operand.line_stride), build_.multiply(k, operand.depth_stride));
      const Value loaded = build_.load(
          operand.buffer, {build_.add(operand.start, build_.select(inside, index, build_.like(index, 0)))});
      build_.store(operand.tile, {build_.add(build_.multiply(inner, small(pitch())), local)},
                   build_.select(inside, build_.cast(loaded, sum_dtype_), build_.constant(0, sum_dtype_)));
    }
  }

  Value multiply_add(Value a, Value b, Value sum) {
    if (tiling_.fuses) return build_.append({ir::Op::MultiplyAdd, build_.type_of(a), {a, b, sum}});
    return build_.apply(Primitive::Add, build_.apply(Primitive::Multiply, a, b), sum);
  }

  void accumulate(const Operand& a, const Operand& b, const std::vector<Value>& sums) {
    const Value row =
        build_.multiply(build_.begin_for(small(0), small(tiling_.side), small(1)), small(pitch()));
    std::vector<Value> rights(tiling_.reach);
    for (int j = 0; j < tiling_.reach; ++j)
      rights[j] = build_.load(b.tile, {build_.add(row, line_of(across_, j))});
    for (int i = 0; i < tiling_.reach; ++i) {
      const Value left = build_.load(a.tile, {build_.add(row, line_of(down_, i))});
      for (int j = 0; j < tiling_.reach; ++j) {
        const Value sum = sums[i * tiling_.reach + j];
        build_.set(sum, multiply_add(left, rights[j], build_.get(sum)));
      }
    }
    build_.end();
  }

  void store(const Operand& a, const Operand& b, Value batch, const std::vector<Value>& sums) {
    for (int at = 0; at < std::ssize(sums); ++at) {
      const Value row = build_.add(a.first_line, build_.cast(line_of(down_, at / tiling_.reach), int64));
      const Value column = build_.add(b.first_line, build_.cast(line_of(across_, at % tiling_.reach), int64));
      build_.begin_if(build_.both(build_.less(row, a.lines), build_.less(column, b.lines)));
      const Value index =
          build_.add(build_.multiply(build_.add(build_.multiply(batch, a.lines), row), b.lines), column);
      build_.store(result_buffer, {index}, build_.cast(build_.get(sums[at]), result_dtype()));
      build_.end();
    }
  }

  ir::Builder build_;
  Tiling tiling_;
  DType sum_dtype_;
  Value across_ = ir::none;
  Value down_ = ir::none;
};

}  // namespace

Tiling Tiling::choose(const Product& product, const Capabilities& capabilities,
                      const codegen::GlslTarget& target) {
  // A larger tile reads less, but must leave enough groups to fill the device and must not be mostly empty.
  const std::int64_t enough_groups = capabilities.group_size;
  // In software, float64 is bound by its arithmetic, and each further sum is much more code.
  const int reach = product.dtype != float64 ? 8 : target.software_float64 ? 1 : 4;
  Tiling tiling{product.dtype, capabilities.group_size >= 256 ? 16 : 8, reach,
                target.arithmetic(product.dtype).fuses, product.is_wide};
  while (tiling.reach > 1 &&
         (tiling.groups(product) < enough_groups ||
          2 * std::min(product.m, product.n) <= std::int64_t{tiling.side} * tiling.reach)) {
    tiling.reach /= 2;
  }
  return tiling;
}

ir::Kernel Tiling::kernel() const {
  ir::Kernel kernel;
  TileWriter(kernel, *this).write();
  ir::verify(kernel);
  return kernel;
}

std::vector<std::uint64_t> Tiling::arguments(const Product& product) const {
  std::vector<std::uint64_t> words = {product.a.address, product.b.address, product.result,
                                      static_cast<std::uint64_t>(product.k)};
  const auto describe = [&](const Matrix& matrix, std::int64_t lines, bool dense_lines) {
    for (const std::int64_t value : {tiles(lines), lines, dense_lines ? 1 : matrix.leading,
                                     dense_lines ? matrix.leading : 1, matrix.batch_stride}) {
      words.push_back(static_cast<std::uint64_t>(value));
    }
  };
  describe(product.b, product.n, !product.b.transposed);
  describe(product.a, product.m, product.a.transposed);
  return words;
}

}  // namespace pellucid::device::vulkan
