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

  /// Overflows by their numbers.
  struct Span {
    int first = 0;
    int end = 0;
  };
  /// One copy of the graph for each of `rounded`, in which those overflow as they did and the other suspects
  /// keep their values. Gives each copy's `entries`, flattened.
  std::vector<std::vector<Array>> values(const std::vector<Span>& rounded,
                                         const std::vector<int>& entries) const;

 private:
  DType widened(DType dtype) const;
  graph::NodeRef widen(int entry, std::vector<graph::NodeRef> inputs, bool keeps) const;

  const Snapshot& snapshot_;
  DType wide_ = float32;
  std::vector<int> overflow_of_;  ///< By entry: its place among the overflows, or -1.
  Marks affected_;
  int count_;
};

}  // namespace pellucid::rerun
