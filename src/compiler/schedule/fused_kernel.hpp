// A group lowered to IR, or a user's kernel, with everything that a launch of it needs.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "compiler/ir/ir.hpp"
#include "compiler/schedule/expression.hpp"
#include "graph/launch.hpp"

namespace pellucid::schedule {

struct ScalarArgument {
  Bits bits = 0;
  int constant = -1;  ///< If not negative, the item whose value in each run is passed instead.
};

struct FusedKernel {
  FusedKernel(const Items& items, const Group& group) : expression(items, group) {}
  /// For an item that launches a user's kernel.
  FusedKernel(const Items& items, int item);

  Expression expression;  ///< Empty for a user's kernel.
  std::shared_ptr<const graph::Launch> user;
  /// Extents, strides, offsets and constants are arguments, so many plans share one kernel.
  std::shared_ptr<const ir::Kernel> code;
  Hash fingerprint;

  std::vector<int> buffers;  ///< The item behind each buffer argument.
  std::vector<ScalarArgument> scalars;
  std::int64_t groups = 1;
  std::int64_t work = 0;
  bool in_order = false;

  /// For each `ir::Op::Element` in order, whether its keys number rows rather than elements.
  std::vector<bool> keys_are_rows;
  /// Items that it reads only at the element being computed, so that a result may be written over them.
  std::vector<int> read_in_step;

  /// No element of a fused kernel has so great a key.
  std::int64_t keys() const {
    return std::max(expression.rows.size(), expression.rows.count() * expression.parts);
  }
  /// The element of a term's item, for a key of the `ir::Op::Element` that is numbered `block`.
  std::int64_t element(int term, int block, std::int64_t key) const {
    return expression.element(expression.terms[term].map, key, keys_are_rows[block]);
  }
  /// Null unless it is a user's kernel.
  const ir::UserKernel* traced() const { return user ? user->kernel.get() : nullptr; }
};

/// With `checks_floats`, loads of what no kernel saw being made are marked for nan-check.
FusedKernel lower(const Items& items, const Group& group, const Capabilities& capabilities,
                  bool checks_floats);

}  // namespace pellucid::schedule
