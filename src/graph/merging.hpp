// Puts one Call in the place of several operations, where the device has a routine for them all: attention,
// and a product with its bias. Only plans see the result, so reports and reruns know the operations as the
// program wrote them.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "graph/call.hpp"

namespace pellucid::graph {

/// Gives the detail of a Call if the device has a routine for it, else null.
using Offer = std::function<std::shared_ptr<const Detail>(CallSignature)>;

/// The constants that a pass has looked at, by value. Its result holds for graphs that have the same.
using Assumptions = std::vector<std::pair<int, Bits>>;

struct MergeOptions {
  /// A graph with a merged attention is to leave its inputs as they were, so that it can run again.
  bool keeps_inputs = false;
  std::vector<int> left_apart = {};  ///< The `value` of each attention that is not to be merged.
  std::vector<int> more_outputs = {};
};

struct MergedAttention {
  int value;    ///< The Call.
  int product;  ///< What was the product of its weights and its values.
};

struct Merged {
  /// Its values have their old numbers. Those that are needed no more have become unused constants.
  Graph graph;
  std::vector<MergedAttention> attentions = {};
  Assumptions assumptions = {};
};

Merged merge_calls(const Graph& graph, const Offer& offer, const MergeOptions& options);

/// A Call that could stand for `value`.
struct Candidate {
  int value = 0;
  CallSignature signature;
  std::vector<int> operands;
};

}  // namespace pellucid::graph
