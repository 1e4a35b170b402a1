// Finds attention where it is spelled out: a product, scalings, masks, a softmax and another product.
#pragma once

#include "graph/merging.hpp"
#include "graph/uses.hpp"

namespace pellucid::graph {

/// The attention whose second product is `product`, if nothing else needs its scores or its weights. The Call
/// also takes in what would cost a pass over memory: the views, biases and factors of its three matrices, the
/// making of its masks, and the view that joins its heads.
std::optional<Candidate> attention_ending_at(const Graph& graph, const Uses& uses, int product,
                                             Assumptions& assumptions);

}  // namespace pellucid::graph
