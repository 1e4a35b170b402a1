// Who uses each value of a graph, for the passes that look for patterns.
#pragma once

#include <vector>

#include "graph/call.hpp"

namespace pellucid::graph {

class Uses {
 public:
  explicit Uses(const Graph& graph) : counts_(graph.size()), last_(graph.size()), is_seen_(graph.size()) {
    for (int value = 0; value < graph.size(); ++value) {
      is_seen_[value] = graph[value].held;
      for (const int operand : graph.operands_of(value)) {
        ++counts_[operand];
        last_[operand] = value;
      }
    }
    for (const int output : graph.outputs()) is_seen_[output] = true;
  }

  int count(int value) const { return counts_[value]; }
  /// It is an output, or the program holds it.
  bool is_seen(int value) const { return is_seen_[value]; }
  /// The one value through which it can matter, or -1.
  int only_user(int value) const { return counts_[value] == 1 && !is_seen_[value] ? last_[value] : -1; }

 private:
  std::vector<int> counts_;
  std::vector<int> last_;
  std::vector<bool> is_seen_;
};

/// A product that a device's library makes, of [batch, rows, columns] operands.
inline bool is_library_product(const Value& value) {
  const Call* const call = value.call();
  return call != nullptr && call->signature.id == OperationId::Matmul && !call->decomposition;
}

}  // namespace pellucid::graph
