#include "rerun/widening.hpp"

#include <algorithm>
#include <cmath>

#include "graph/window.hpp"

namespace pellucid::rerun {

using graph::Kind;
using graph::NodeRef;

Widening::Widening(const Snapshot& snapshot, const std::vector<Finding>& overflows, int count)
    : snapshot_(snapshot),
      overflow_of_(snapshot.size(), -1),
      affected_(snapshot.size(), false),
      count_(count) {
  for (int number = 0; number < std::ssize(overflows); ++number) {
    const Finding& overflow = overflows[number];
    const Marks blamed = snapshot.blamed_by(overflow);
    for (int entry = 0; entry < snapshot.size(); ++entry) {
      if (!blamed[entry]) continue;
      overflow_of_[entry] = number;
      affected_[entry] = number < count;
    }
    const bool past_float32 = std::abs(overflow.exact.value_or(0)) > largest_finite(float32);
    if (number < count && (overflow.dtype != float16 || past_float32)) wide_ = float64;
  }
  affected_ = snapshot.downstream_of(std::move(affected_));
}

DType Widening::widened(DType dtype) const {
  return is_floating(dtype) && size_of(dtype) < size_of(wide_) ? wide_ : dtype;
}

NodeRef Widening::widen(int entry, std::vector<NodeRef> inputs, bool keeps) const {
  const graph::Node& node = snapshot_.node(entry);
  const Kind kind = node.recipe.kind;
  const auto is = [&](Primitive primitive) {
    return kind == Kind::Apply && node.recipe.primitive == primitive;
  };
  if (kind == Kind::Require) return inputs[0];

  const DType dtype = widened(node.dtype);
  const auto is_infinite = [](const NodeRef& input) {
    return input->recipe.kind == Kind::Constant && is_floating(input->dtype) &&
           std::isinf(real_value(input->bits, input->dtype));
  };
  // A program that asks whether a value has overflowed deals with that itself, and gets the same answer.
  const bool asks = is(Primitive::IsFinite) || ((is(Primitive::Equal) || is(Primitive::NotEqual)) &&
                                                std::ranges::any_of(inputs, is_infinite));
  const bool can_widen = kind == Kind::Product ? graph::capabilities_of(snapshot_.device()).multiplies(dtype)
                                               : kind < Kind::Host && !is(Primitive::Bitcast) && !asks;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const DType own = node.inputs[k]->dtype;
    inputs[k] = snapshot_.cast(inputs[k], can_widen ? widened(own) : own);
  }
  if (!can_widen) return snapshot_.copy(entry, node.dtype, std::move(inputs));

  NodeRef exact = is(Primitive::Cast) ? snapshot_.cast(inputs[0], dtype)
                                      : snapshot_.copy(entry, dtype, std::move(inputs));
  const bool only_moves =
      kind == Kind::View || kind == Kind::Gather || kind == Kind::Update || is(Primitive::Select);
  if (dtype == node.dtype || only_moves) return exact;
  const NodeRef rounded = snapshot_.cast(snapshot_.cast(exact, node.dtype), dtype);
  const NodeRef rounds = snapshot_.apply(Primitive::Or, bool_,
                                         {snapshot_.constant(!keeps, bool_, node.shape),
                                          snapshot_.apply(Primitive::IsFinite, bool_, {rounded})});
  return snapshot_.apply(Primitive::Select, dtype, {rounds, rounded, exact});
}

std::vector<std::vector<Array>> Widening::values(const std::vector<Span>& rounded,
                                                 const std::vector<int>& entries) const {
  // The copies advance together, so that neither has to keep what the other has yet to read.
  std::vector<std::vector<NodeRef>> copies(rounded.size());
  const int last = entries.empty() ? -1 : std::ranges::max(entries);
  for (int entry = 0; entry <= last; ++entry) {
    const graph::Node& node = snapshot_.node(entry);
    for (std::size_t copy = 0; copy < rounded.size(); ++copy) {
      std::vector<NodeRef> inputs;
      for (const int input : snapshot_.entries()[entry].inputs) inputs.push_back(copies[copy][input]);
      const int number = overflow_of_[entry];
      const bool keeps = !node.site.allows_nonfinite && number < count_ &&
                         (number < rounded[copy].first || number >= rounded[copy].end);
      copies[copy].push_back(affected_[entry] ? widen(entry, std::move(inputs), keeps)
                             : copy > 0       ? copies[0][entry]
                                              : snapshot_.copy(entry, node.dtype, std::move(inputs)));
    }
  }
  std::vector<std::vector<Array>> result(rounded.size());
  for (std::size_t copy = 0; copy < rounded.size(); ++copy) {
    for (const int entry : entries) {
      const NodeRef& node = copies[copy][entry];
      result[copy].push_back(graph::wrap(node, snapshot_.device(), {element_count(node->shape)}));
    }
  }
  return result;
}

}  // namespace pellucid::rerun
