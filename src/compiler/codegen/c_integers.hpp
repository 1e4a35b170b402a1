// What the CPU does to vectors of integers and masks by instructions that C has no operator for. Each
// function gives an expression, or "" if the lanes have to go one by one.
#pragma once

#include "compiler/codegen/c_vectors.hpp"

namespace pellucid::codegen {

class IntegerPrinter : public VectorPrinter {
 public:
  using VectorPrinter::VectorPrinter;

 protected:
  std::string lane_numbers(DType dtype);
  std::string shift(const ir::Instruction& instruction);
  std::string multiply_high(DType dtype, const std::string& a, const std::string& b);
  /// For a `ReduceLanes` of a mask, or one that adds up bools or bytes in a wider integer.
  std::string count_lanes(const ir::Instruction& instruction);

 private:
  /// A bit for each byte of a mask.
  std::string mask_bits(ir::Value mask);
};

}  // namespace pellucid::codegen
