// Arrays as text, laid out as NumPy lays them out. Printing reads the array, so it can raise a `Fault`.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "pellucid/array.hpp"

namespace pellucid {

struct PrintOptions {
  int precision = 8;              ///< The most digits after the point.
  std::int64_t threshold = 1000;  ///< A larger array shows only its edges.
  int edge_items = 3;
  int line_width = 75;
};

/// NumPy's `str`: "[1.  2.5]".
std::string to_string(const Operand& x, const PrintOptions& options = {});

std::ostream& operator<<(std::ostream& stream, const Array& x);

/// Shows the elements that `x` has now, once they have been computed, as `print-style` says. It does not
/// wait: prints appear in program order, at the next wait or at exit. Printing is not a read for `nan-check`.
void debug_print(const Array& x, const std::string& label = {}, Location where = {});

}  // namespace pellucid
