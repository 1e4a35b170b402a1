// The pending nodes behind some arrays, in program order, with a key that stands for their structure.
#pragma once

#include <span>
#include <vector>

#include "base/hash.hpp"
#include "graph/node.hpp"

namespace pellucid::schedule {

/// The executor's lock is held from the making of a capture to its last use.
struct Capture {
  struct Entry {
    graph::Node* node = nullptr;
    bool wanted = false;
    /// Something outside the capture refers to it, so its elements must survive.
    bool held = false;
    int first_input = 0;  ///< In `inputs`.
  };

  /// `wanted` keeps the nodes alive.
  explicit Capture(std::span<const graph::NodeRef> wanted);

  std::span<const int> inputs_of(const Entry& entry) const {
    return {inputs.data() + entry.first_input, entry.node->inputs.size()};
  }

  /// Data comes first, so that the order does not depend on its age.
  std::vector<Entry> entries;
  std::vector<int> inputs;
  /// Leaves out the values of constants and data, and the sites.
  Hash key;
};

inline bool is_leaf(graph::Kind kind) {
  return kind == graph::Kind::Data || kind == graph::Kind::Placeholder;
}

}  // namespace pellucid::schedule
