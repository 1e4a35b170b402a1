// The CPU's vector types, and how they are loaded and stored.
#pragma once

#include <bit>

#include "compiler/codegen/c_cold_paths.hpp"

namespace pellucid::codegen {

class VectorPrinter : public ColdPathPrinter {
 public:
  using ColdPathPrinter::ColdPathPrinter;

 protected:
  static constexpr int register_bytes = 32;

  static DType signed_like(std::size_t size) {
    return size == 1 ? int8 : size == 2 ? int16 : size == 4 ? int32 : int64;
  }
  /// The letter by which an instruction names the width of integer lanes.
  static char suffix_of(DType dtype) { return std::string_view("bwdq")[std::countr_zero(size_of(dtype))]; }
  /// A vector of bools is a mask: lanes of all ones or all zeros that fill a register.
  DType mask_dtype() const;
  std::string vector_type(DType dtype, int lanes = 0);
  std::string splat(const std::string& value, DType dtype, int lanes);
  /// Converts between integer vectors one doubling or halving at a time; gcc goes lane by lane otherwise.
  std::string convert_vector(std::string value, DType from, DType to);
  /// The name of a helper that is one instruction on two vectors of `type`.
  std::string binary_instruction(const std::string& mnemonic, const std::string& type);
  void print_vector_load(ir::Value value, const ir::Instruction& access);
  void print_dense_store(const ir::Instruction& access);
  void print_atomic(ir::Value value, const ir::Instruction& instruction);

 private:
  /// The name of a helper that extends integers by one instruction, for which gcc would take four or more.
  std::string widening(DType from, DType to);
  /// Helpers that move the first `n` lanes. They stay out of line, since only the end of a row needs them.
  std::string partial_access(DType dtype, bool load);
  std::string dense_load(const ir::Instruction& access, DType dtype, ir::Value index);
  std::string is_full(ir::Value count) const;
  /// One lane at a time, by a helper that stays out of line.
  std::string rare_load(const ir::Instruction& access, DType dtype);
  std::string vector_load(const ir::Instruction& access, DType dtype);
};

}  // namespace pellucid::codegen
