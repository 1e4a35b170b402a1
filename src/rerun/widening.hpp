// Copies of a graph in which a value that would overflow stays in a wider dtype, while all other rounding
// stays as it was.
#pragma once

#include <vector>

#include "rerun/snapshot.hpp"

namespace pellucid::rerun {

class Widening {
 public:
  /// The first `count` of `overflows` can be kept wide. The others always overflow.
  Widening(const Snapshot& snapshot, const std::vector<Finding>& overflows, int count);

  /// For each of `kept`, the flat values of `entries` when that many of the overflows are kept wide. The
  /// copies differ only in launch arguments, so they agree bit for bit where nothing overflowed, and one plan
  /// serves for any `kept`.
  std::vector<std::vector<Array>> values(const std::vector<int>& kept, const std::vector<int>& entries) const;

 private:
  DType widened(DType dtype) const;
  graph::NodeRef widen(int entry, std::vector<graph::NodeRef> inputs, bool keeps) const;

  const Snapshot& snapshot_;
  DType wide_ = float32;
  std::vector<int> overflow_of_;  ///< By entry: its place among the overflows, or -1.
  Marks affected_;
};

}  // namespace pellucid::rerun
