// An operation that stays whole in a graph. A device runs it by a routine of its own if it has one, and
// otherwise the scheduler puts its decomposition in its place.
#pragma once

#include <optional>

#include "core/operation.hpp"
#include "graph/graph.hpp"

namespace pellucid::graph {

struct Call {
  CallSignature signature;
  bool runs_on_host = false;      ///< The device's routine does, so the device waits for it.
  std::size_t scratch_bytes = 0;  ///< That the routine needs, which a plan provides.
  /// Unless the device has a routine. Its inputs are the Call's operands, and its first output is the result.
  std::optional<Graph> decomposition = std::nullopt;
  Hash key = {};  ///< Of all the above, constants included.
  /// The decomposition, if the device has a routine that takes the very same operands. A rerun uses it, and
  /// so needs no rule for the operation.
  std::optional<Graph> explanation = std::nullopt;
};

/// Fills in the key.
std::shared_ptr<const Detail> detail_of(Call call);

struct Inlined {
  Graph graph;
  std::vector<int> origin;  ///< By new value: the old one that it is, or is a step of.
  std::vector<int> result;  ///< By old value: the new one that stands for it.
};

/// Replaces each Call that has a decomposition by it. The steps take the Call's site.
Inlined inline_calls(const Graph& graph);
/// Likewise, and each that has an explanation by that.
Inlined explain_calls(const Graph& graph);

}  // namespace pellucid::graph
