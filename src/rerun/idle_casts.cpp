// An Inf that is cast to an integer decides something, unless that integer is then thrown away, as the
// logarithm of 0 is among T5's position buckets.
#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/window.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/reductions.hpp"
#include "rerun/findings.hpp"

namespace pellucid::rerun {
namespace {

using graph::NodeRef;

/// The outputs, with `edit` applied to the inputs and the copy of each of `casts`.
template <class Edit>
std::vector<NamedArray> edited_outputs(const Snapshot& snapshot, const Marks& casts, const Edit& edit) {
  std::vector<NodeRef> copies;
  for (int entry = 0; entry < snapshot.size(); ++entry) {
    std::vector<NodeRef> inputs;
    for (const int input : snapshot.entries()[entry].inputs) inputs.push_back(copies[input]);
    if (casts[entry]) inputs[0] = edit(inputs[0]);
    copies.push_back(snapshot.copy(entry, snapshot.node(entry).dtype, std::move(inputs)));
  }
  std::vector<NamedArray> outputs;
  for (const auto& [name, entry, shape] : snapshot.outputs())
    outputs.push_back({name, graph::wrap(copies[entry], snapshot.device(), shape)});
  return outputs;
}

}  // namespace

bool is_cast_infinity(const Finding& finding) {
  return finding.kind == FaultKind::Inf && finding.harm.starts_with("decides") &&
         (finding.chain.empty() || !std::isnan(finding.chain.back().value));
}

std::vector<NamedArray> without_idle_casts(const Snapshot& snapshot, const Report& report) {
  Marks casts(snapshot.size(), false);
  for (const Finding& fault : report.faults) {
    if (!is_cast_infinity(fault)) continue;
    const Marks reached = snapshot.downstream_of(snapshot.blamed_by(fault));
    for (int entry = 0; entry < snapshot.size(); ++entry) {
      const graph::Node& node = snapshot.node(entry);
      if (reached[entry] && node.recipe.kind == graph::Kind::Apply &&
          node.recipe.primitive == Primitive::Cast && is_integer(node.dtype) &&
          is_floating(node.inputs[0]->dtype))
        casts[entry] = true;
    }
  }
  if (std::ranges::count(casts, true) == 0) return {};

  const auto with_infs_as = [&](double stand_in) {
    return edited_outputs(snapshot, casts, [&](const NodeRef& x) {
      const NodeRef not_infinite = snapshot.apply(
          Primitive::Or, bool_,
          {snapshot.apply(Primitive::IsFinite, bool_, {x}), snapshot.apply(Primitive::IsNan, bool_, {x})});
      return snapshot.apply(Primitive::Select, x->dtype,
                            {not_infinite, x, snapshot.constant(stand_in, x->dtype, x->shape)});
    });
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const double stand_in : {1.0, infinity, -infinity}) {
    std::vector<Array> differs;
    {
      const std::vector<NamedArray> first = with_infs_as(0);
      const std::vector<NamedArray> second = with_infs_as(stand_in);
      for (std::size_t k = 0; k < first.size(); ++k) {
        const Array& a = first[k].array;
        const Array& b = second[k].array;
        differs.push_back(any(not_equal(a, b) & ~(isnan(a) & isnan(b))));
      }
    }
    if (std::ranges::count(snapshot.read(std::move(differs)), 1.0) > 0) return {};
  }
  return with_infs_as(0);
}

}  // namespace pellucid::rerun
