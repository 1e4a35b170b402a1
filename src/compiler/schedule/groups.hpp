// The second half of fusion: roots that can share a loop become one kernel.
#pragma once

#include <vector>

#include "compiler/schedule/item.hpp"

namespace pellucid::schedule {

/// Why a root is not in the kernel of its first user.
enum class Obstacle : std::uint8_t {
  None,
  FusionOff,
  TooFewOperations,
  TooLarge,
  Alone,
  OtherElements,
  OtherShape,
  OtherRows,
  Split,
  Gathered,
  Written,
  Overwritten,
};

struct Member {
  int item = 0;
  /// It has one element for each row of the group, not one for each element.
  bool per_row = false;
  /// Something outside the kernel needs it.
  bool stored = false;
  Obstacle obstacle = Obstacle::None;
};

/// One step of a plan: a kernel, or one item that needs none.
struct Group {
  /// For a map, every element is a row.
  Rows rows{1};
  std::int64_t parts = 1;
  std::vector<Member> members;  ///< In program order.
};

/// Groups in an order in which they can run. Data and placeholders are in none.
std::vector<Group> form_groups(const Items& items);

}  // namespace pellucid::schedule
