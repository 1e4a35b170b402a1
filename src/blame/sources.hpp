// Which elements of its operands go into one element of a Call that a routine ran. That is all that the walk
// needs to know of a routine.
#pragma once

#include <vector>

#include "core/operation.hpp"

namespace pellucid::blame {

struct Source {
  std::size_t operand;
  Layout elements;  ///< In its buffer.
};

/// For an operation that has no rule here, every element of every operand.
std::vector<Source> sources_of(const CallSignature& call, std::int64_t element);

}  // namespace pellucid::blame
