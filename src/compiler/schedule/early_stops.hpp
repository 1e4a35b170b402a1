// When a core may leave a row before its end, because the rest cannot change the result.
#pragma once

#include "compiler/schedule/loops.hpp"

namespace pellucid::schedule {

enum class EarlyStop : std::uint8_t {
  Never,
  AtTrue,
  AtFalse,
  /// For the least of `select(wins, position, constant)`: at the first position that is below the constant.
  AtPosition,
};

/// For a term that accumulates, and is all that its sweep does. What a check would look at is never left out.
EarlyStop early_stop_of(const Items& items, const Expression& expression, const Loops& loops, int sum,
                        bool checks_floats);

}  // namespace pellucid::schedule
