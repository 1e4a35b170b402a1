#include "compiler/codegen/c_vectors.hpp"

#include "support/text.hpp"

namespace pellucid::codegen {

using ir::Instruction;
using ir::none;
using ir::Value;

DType VectorPrinter::mask_dtype() const { return signed_like(register_bytes / lanes_); }

std::string VectorPrinter::vector_type(DType dtype, int lanes) {
  if (lanes == 0) lanes = lanes_;
  const std::string element = type_name(dtype == bool_ ? mask_dtype() : dtype);
  std::string type = text("{}x{}", element, lanes);
  require(type, text("typedef {0} {1} __attribute__((vector_size({2} * sizeof({0}))));\n"
                     "typedef {1} unaligned_{1} __attribute__((aligned(1)));",
                     element, type, lanes));
  return type;
}

std::string VectorPrinter::splat(const std::string& value, DType dtype, int lanes) {
  return text("({}){{{}}}", vector_type(dtype, lanes), join(std::vector<std::string>(lanes, value), ", "));
}

std::string VectorPrinter::widening(DType from, DType to) {
  const std::string narrow = vector_type(from);
  const std::string wide = vector_type(to);
  std::string function = text("{}_to_{}", narrow, wide);
  require(function,
          text("static inline {0} {1}({2} x) {{\n#ifdef __clang__\n"
               "  return __builtin_convertvector(x, {0});\n#else\n"
               R"(  {0} r; __asm__("vpmov{3}x{4}{5} %x1, %0" : "=x"(r) : "x"(x)); return r;)"
               "\n#endif\n}}",
               wide, function, narrow, is_signed_integer(from) ? 's' : 'z', suffix_of(from), suffix_of(to)));
  return function;
}

std::string VectorPrinter::convert_vector(std::string value, DType from, DType to) {
  std::size_t size = size_of(from);
  const std::size_t goal = is_floating(to) ? std::max<std::size_t>(size, 4) : size_of(to);
  if (!is_floating(from) && size < goal && goal * lanes_ >= register_bytes / 2 &&
      goal * lanes_ <= register_bytes) {
    value = text("{}({})", widening(from, signed_like(goal)), value);
    size = goal;
  } else if (!is_floating(from) && size == 8 && goal < size && lanes_ == 4) {
    value = text("__builtin_shufflevector(({0})({1}), ({0}){{0}}, 0, 2, 4, 6)", vector_type(int32, 8), value);
    size = 4;
  }
  while (!is_floating(from) && size != goal) {
    size = size < goal ? size * 2 : size / 2;
    const DType step =
        is_signed_integer(from) || is_floating(to) ? signed_like(size) : unsigned_like(signed_like(size));
    value = text("__builtin_convertvector({}, {})", value, vector_type(step));
  }
  return text("__builtin_convertvector({}, {})", value, vector_type(to));
}

std::string VectorPrinter::binary_instruction(const std::string& mnemonic, const std::string& type) {
  require(mnemonic + type, text(R"(static inline {0} {1}{0}({0} a, {0} b) {{ {0} r; )"
                                R"(__asm__("{1} %2, %1, %0" : "=x"(r) : "x"(a), "x"(b)); return r; }})",
                                type, mnemonic));
  return mnemonic + type;
}

std::string VectorPrinter::partial_access(DType dtype, bool load) {
  const std::string type = vector_type(dtype);
  const std::string element = type_name(dtype);
  std::string function = (load ? "load_" : "store_") + type;
  const std::string signature = load ? text("{} {}(const {}* p, i64 n)", type, function, element)
                                     : text("void {}({}* p, i64 n, {} v)", function, element, type);
  if (lanes_ * size_of(dtype) == register_bytes && size_of(dtype) >= 4) {
    const std::string mask = text("{} m = ({}){{0, 1, 2, 3, 4, 5, 6, 7}} < (i32)(n * {});",
                                  vector_type(int32, 8), vector_type(int32, 8), size_of(dtype) / 4);
    const std::string move =
        load
            ? text(
                  R"({0} v; __asm__("vmaskmovps %1, %2, %0" : "=x"(v) : "m"(*(const unaligned_{0}*)p), "x"(m)); return v;)",
                  type)
            : text(R"(__asm__("vmaskmovps %1, %2, %0" : "+m"(*(unaligned_{}*)p) : "x"(v), "x"(m));)", type);
    require(function, text("static inline {} {{ {} {} }}", signature, mask, move));
  } else {
    const std::string move = load ? type + " v = {0}; __builtin_memcpy(&v, p, n * sizeof *p); return v;"
                                  : "__builtin_memcpy(p, &v, n * sizeof *p);";
    require(function, text("static __attribute__((noinline)) {} {{ {} }}", signature, move));
  }
  return function;
}

std::string VectorPrinter::dense_load(const Instruction& access, DType dtype, Value index) {
  const Value count = access.operands[2];
  const std::string pointer = text("b{} + {}", access.immediate, name(index));
  const std::string whole = text("({0})*(unaligned_{0}*)({1})", vector_type(dtype), pointer);
  return count == none ? whole
                       : text("({} ? {} : {}({}, {}))", is_full(count), whole, partial_access(dtype, true),
                              pointer, name(count));
}

std::string VectorPrinter::is_full(Value count) const {
  return text("__builtin_expect({} == {}, 1)", name(count), lanes_);
}

std::string VectorPrinter::rare_load(const Instruction& access, DType dtype) {
  const auto [index, stride, count, unused] = access.operands;
  const std::string type = vector_type(dtype);
  const std::string places = stride == none ? vector_type(dtype_of(index)) : "i64";
  const std::string function = text("pick_{}_{}", type, places);
  require(function,
          text("static __attribute__((noinline)) {0} {1}(const {2}* p, {3} at, i64 n) {{ {0} v = {{0}}; "
               "for (i64 l = 0; l < n; ++l) v[l] = p[{4}]; return v; }}",
               type, function, type_name(dtype), places, stride == none ? "at[l]" : "l * at"));
  return text("{}(b{}{}, {}, {})", function, access.immediate, stride == none ? "" : " + " + name(index),
              name(stride == none ? index : stride), count == none ? std::to_string(lanes_) : name(count));
}

std::string VectorPrinter::vector_load(const Instruction& access, DType dtype) {
  const auto [index, stride, count, straight] = access.operands;
  if (has_unit_stride(access)) return dense_load(access, dtype, index);
  if (straight != none) {
    const Value first = kernel_[straight].operands[0];
    return text("(__builtin_expect({0} == 1, 1) ? {1} : {0} == 0 ? {2} : {3})",
                name(kernel_[straight].operands[1]), dense_load(access, dtype, first),
                splat(text("b{}[{}]", access.immediate, name(first)), dtype, lanes_),
                rare_load(access, dtype));
  }
  std::vector<std::string> elements;
  for (int lane = 0; lane < lanes_; ++lane) {
    elements.push_back(stride == none
                           ? text("b{}[{}[{}]]", access.immediate, name(index), lane)
                           : text("b{}[{} + {} * {}]", access.immediate, name(index), lane, name(stride)));
  }
  const std::string whole = text("({}){{{}}}", vector_type(dtype), join(elements, ", "));
  return count == none ? whole : text("({} ? {} : {})", is_full(count), whole, rare_load(access, dtype));
}

void VectorPrinter::print_vector_load(Value value, const Instruction& access) {
  if (access.type.dtype != bool_) return define(value, vector_load(access, access.type.dtype));
  define(value, convert_vector(vector_load(access, uint8), uint8, mask_dtype()) + " != 0");
}

void VectorPrinter::print_dense_store(const Instruction& access) {
  const auto [index, stride, count, stored] = access.operands;
  const bool bools = access.type.dtype == bool_;
  const DType dtype = bools ? uint8 : access.type.dtype;
  const std::string pointer = text("b{} + {}", access.immediate, name(index));
  const std::string whole = text("*(unaligned_{}*)({})", vector_type(dtype), pointer);
  const std::string data = bools ? convert_vector("-" + name(stored), mask_dtype(), uint8) : name(stored);
  if (count == none) return line(text("{} = {};", whole, data));
  line(text("if ({}) {} = {}; else {}({}, {}, {});", is_full(count), whole, data,
            partial_access(dtype, false), pointer, name(count), data));
}

void VectorPrinter::print_atomic(Value value, const Instruction& instruction) {
  const auto [index, operand, expected, unused] = instruction.operands;
  const DType dtype = instruction.type.dtype;
  const std::string type = type_name(dtype);
  // The threads of a group take turns on one core.
  const bool shared = kernel_.buffers[instruction.immediate].space == ir::Buffer::Space::Shared;
  const std::string function = text("{}_{}{}_{}", shared ? "update" : "atomic",
                                    info(instruction.primitive).name, expected == none ? "" : "_if", type);
  constexpr auto plain = "static inline {1} {0}({1}* p, {1} b, {1} c) {{ {1} a = *p; *p = {2}; return a; }}";
  constexpr auto atomic = R"(static __attribute__((noinline)) {1} {0}({1}* p, {1} b, {1} c) {{
  {1} a, r;
  __atomic_load(p, &a, __ATOMIC_RELAXED);
  do r = {2}; while (!__atomic_compare_exchange(p, &a, &r, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return a;
}})";
  const std::string result = atomic_result(instruction);
  require(function, shared ? text(plain, function, type, result) : text(atomic, function, type, result));
  define(value, text("{}({} + {}, {}, {})", function, buffer_name(instruction.immediate), name(index),
                     name(operand), name(expected == none ? operand : expected)));
}

}  // namespace pellucid::codegen
