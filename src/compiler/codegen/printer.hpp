// Prints a kernel in the syntax that the dialects share. A vector is anything that can be subscripted, and is
// computed by a loop over its lanes unless the dialect knows better.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/codegen/codegen.hpp"
#include "compiler/ir/ir.hpp"
#include "core/scalar_math.hpp"

namespace pellucid::codegen {

class Printer {
 public:
  explicit Printer(const ir::Kernel& kernel) : kernel_(kernel), lanes_(kernel.lanes()) {}
  virtual ~Printer() = default;
  Source print();

 protected:
  /// Stands for the kernel's symbol until the text that it is made from is complete.
  static constexpr std::string_view symbol_mark = "$";

  /// How many neighbours may pool their bits for one atomic.
  static constexpr int pooling_threads = 8;

  /// From the signature to the first instruction. Buffers are `b0`, `b1`...; scalars are `p0`, `p1`...
  virtual void open_kernel() = 0;
  virtual void close_kernel() = 0;
  virtual void print_code() { print_range(0, kernel_.size()); }
  /// If the instruction begins a block that may become a function, prints the block and gives its `End`.
  virtual ir::Value print_apart(ir::Value opening);
  /// What precedes the definition of a helper.
  virtual std::string_view helper_prefix() const = 0;
  /// What precedes that of a subroutine; empty if the dialect prints those in place.
  virtual std::string_view subroutine_prefix() const { return {}; }
  /// A GPU gives every thread the registers that the neediest point of the kernel takes, or spills values
  /// for their whole lives. So what is live across a subroutine waits for it in memory, where the two do
  /// not add up, and only a thread that enters pays. These print the stores, and then the loads.
  virtual void park(const std::vector<ir::Value>& /*live*/) {}
  virtual void unpark(const std::vector<ir::Value>& /*live*/) {}
  /// For a subroutine that is printed in place.
  virtual void print_in_place(ir::Value first, ir::Value end) { print_range(first, end); }
  /// A declaration with no initialiser or semicolon.
  virtual std::string declare_vector(ir::Value value) = 0;
  /// Prints an instruction in the dialect's own way, or gives false.
  virtual bool print_natively(ir::Value value, const ir::Instruction& instruction) = 0;

  virtual std::string lane_of(ir::Value value, std::string_view lane);
  virtual void assign_lane(ir::Value value, std::string_view lane, const std::string& expression);
  virtual std::string bitcast(const std::string& value, DType from, DType to) = 0;
  virtual std::string convert_float16(const std::string& value, bool widen) = 0;
  virtual std::string call_libm(Primitive function, DType dtype, const std::string& a,
                                const std::string& b) = 0;
  virtual std::string_view unroll_pragma(bool unroll) const = 0;

  /// "f32", "u8" and so on. A half is its 16 bits, and a bool in memory is a byte.
  static std::string type_name(DType dtype);
  /// The halves are not: they are kept as their bits.
  static bool is_c_float(DType dtype) { return dtype == float32 || dtype == float64; }
  std::string name(ir::Value value) const;
  std::string buffer_name(std::uint64_t number) const;
  DType dtype_of(ir::Value value) const { return kernel_[value].type.dtype; }
  bool has_unit_stride(const ir::Instruction& access) const;
  /// `ir::Kernel::offset_of`, for the lane `l`.
  std::string lane_offset() const;
  /// The lanes that an aligned access moves at once.
  int run_lanes() const { return kernel_.run_spacing == 0 ? lanes_ : kernel_.run_lanes; }
  /// Opens a block for when the run that begins at `lane` is wholly active.
  void open_if_whole_run(ir::Value count, int lane);
  /// One step of a reduction, in which the order of the operands is not the program's.
  virtual std::string combine(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
    return spell(primitive, dtype, a, b);
  }

  /// What an atomic leaves in memory that held `a`. Its operand is `b`, and the value that it expects `c`.
  std::string atomic_result(const ir::Instruction& atomic);
  /// What follows "atomic" in the name that CUDA and GLSL give it on integers, or null.
  static const char* atomic_name(const ir::Instruction& atomic);

  /// A primitive on scalars, other than Select and the casts.
  /// The body of `MultiplyHigh` for 64 bits, in every dialect.
  static constexpr auto high_product =
      "u64 a0 = a << 32 >> 32, a1 = a >> 32, b0 = b << 32 >> 32, b1 = b >> 32; "
      "u64 middle = a1 * b0 + (a0 * b0 >> 32); "
      "return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle << 32 >> 32) >> 32);";
  virtual std::string spell(Primitive primitive, DType dtype, const std::string& a, const std::string& b);
  virtual std::string spell_constant(std::uint64_t bits, DType dtype);
  virtual std::string spell_cast(const std::string& value, DType from, DType to);
  virtual std::string spell_bitcast(const std::string& value, DType from, DType to);
  /// The type of a variable, which for a bool is not its type in memory.
  virtual std::string value_type(DType dtype) const { return dtype == bool_ ? "i32" : type_name(dtype); }
  /// Defines the names that `type_name` gives.
  virtual std::string type_definitions() const;

  /// A declaration of a buffer that is not a parameter, without any word for shared memory.
  std::string declare_array(std::size_t number) const;

  void print_range(ir::Value first, ir::Value end);
  void line(const std::string& code);
  void open(const std::string& header);
  void close();
  /// Its counter is `l`.
  void open_lane_loop();
  /// With no initialiser or semicolon.
  std::string declaration_of(ir::Value value);
  void define(ir::Value value, const std::string& expression);
  /// Puts `definition` ahead of the kernel, once, and guarded so that several kernels can share a file.
  void require(const std::string& name, const std::string& definition);
  /// Requires a helper function, and gives its name.
  std::string helper(const std::string& name, DType result, const std::string& parameters,
                     const std::string& body);
  /// A load into a declared value, or a store, one lane at a time.
  void access_each_lane(ir::Value value, const ir::Instruction& access);

  const ir::Kernel& kernel_;
  const int lanes_;

 private:
  void print_call(ir::Value opening, ir::Value end);
  void print_instruction(ir::Value value, const ir::Instruction& instruction);
  void print_value(ir::Value value, const ir::Instruction& instruction);
  void print_lane_reduction(ir::Value value, const ir::Instruction& instruction);
  std::string expression(const ir::Instruction& instruction, std::string_view lane);
  std::string spell_integer(Primitive primitive, DType dtype, const std::string& a, const std::string& b);

  std::string helpers_;
  std::string body_;
  std::set<std::string> required_;
  std::size_t depth_ = 0;
  // Inside a subroutine, whose text must not depend on where it stands.
  std::map<ir::Value, std::string> local_names_;
  std::map<std::uint64_t, std::string> local_buffers_;
};

}  // namespace pellucid::codegen
