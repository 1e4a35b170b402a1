// Where one product's large result is only worked on row by row and then multiplied again, as the scores of
// attention are, does all that for a block of rows at a time. The whole of it is then never in memory.
#pragma once

#include "graph/merging.hpp"

namespace pellucid::graph {

/// Which elements of an operation's result a value has.
struct Part {
  Shape whole;
  Layout elements;
};

struct Blocked {
  Graph graph;
  std::vector<int> origin;                 ///< By value: the old one that it is, or is a step or a part of.
  std::vector<std::optional<Part>> parts;  ///< Likewise.
};

/// Nothing, if there is no such result of more than `most_bytes`.
std::optional<Blocked> in_row_blocks(const Graph& graph, const Offer& offer, std::int64_t most_bytes);

}  // namespace pellucid::graph
