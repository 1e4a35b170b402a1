// Well-known mistakes that only the operations before a birth give away.
#include "base/text.hpp"
#include "rerun/findings.hpp"

namespace pellucid::rerun {
namespace {

using graph::Node;

bool applies(const Node& node, Primitive primitive) {
  return node.recipe.kind == graph::Kind::Apply && node.recipe.primitive == primitive;
}

/// What `node` is a view or a cast of.
const Node& beneath(const Node& node) {
  const Node* at = &node;
  while (at->recipe.kind == graph::Kind::View || applies(*at, Primitive::Cast)) at = at->inputs[0].get();
  return *at;
}

std::optional<double> constant_in(const Node& node) {
  const Node& constant = beneath(node);
  if (constant.recipe.kind != graph::Kind::Constant || !is_floating(constant.dtype)) return std::nullopt;
  return real_value(constant.bits, constant.dtype);
}

std::string operation_of(const Node& node) {
  const Site& site = node.site;
  return text("{} ({})", printable(site.op != nullptr ? site.op : ""),
              site.node != nullptr ? printable(site.node) : short_location(site.where));
}

/// `operand` was zero, though a constant was added to it or bounded it.
std::string lost_epsilon(const Node& operand, bool is_node) {
  const Node* guard = &beneath(operand);
  while (applies(*guard, Primitive::Sqrt) || applies(*guard, Primitive::Minimum))
    guard = &beneath(*guard->inputs[0]);
  if (!applies(*guard, Primitive::Add) && !applies(*guard, Primitive::Maximum)) return "";
  for (const graph::NodeRef& input : guard->inputs) {
    const std::optional<double> epsilon = constant_in(*input);
    if (!epsilon || guard->dtype != float16 || real_value(to_bits(*epsilon, float16), float16) != 0) continue;
    return text("the epsilon {}of {} is zero in float16; raise it to 6.1e-05, or {} in float32",
                *epsilon == 0 ? "" : text("{:.3g} ", *epsilon), operation_of(*guard),
                is_node ? "keep these nodes" : "compute these steps");
  }
  return "";
}

/// `operand` was negative, and is something less a square.
std::string negative_variance(const Node& operand) {
  const Node* difference = &beneath(operand);
  if (applies(*difference, Primitive::Add))
    difference = &beneath(*difference->inputs[constant_in(*difference->inputs[0]) ? 1 : 0]);
  if (!applies(*difference, Primitive::Subtract)) return "";
  const Node& square = beneath(*difference->inputs[1]);
  const bool is_square = applies(square, Primitive::Multiply)
                             ? &beneath(*square.inputs[0]) == &beneath(*square.inputs[1])
                             : applies(square, Primitive::Power) && constant_in(*square.inputs[1]) == 2.0;
  if (!is_square || constant_in(*difference->inputs[0])) return "";
  return text("{} cancelled to a negative variance; subtract the mean before squaring, or clamp at zero",
              operation_of(*difference));
}

}  // namespace

void sharpen_hint(const Snapshot& snapshot, Finding& finding) {
  if (finding.overflowed || finding.kind > FaultKind::Inf || !finding.source.empty()) return;
  const Marks blamed = snapshot.blamed_by(finding);
  for (int entry = 0; entry < snapshot.size(); ++entry) {
    if (!blamed[entry]) continue;
    const Node& node = snapshot.node(entry);
    std::string hint;
    if (applies(node, Primitive::Sqrt) && finding.kind == FaultKind::Nan) {
      hint = negative_variance(*node.inputs[0]);
    } else if (applies(node, Primitive::Divide)) {
      hint = lost_epsilon(*node.inputs[1], !finding.node.empty());
    } else if (applies(node, Primitive::Log) || applies(node, Primitive::Power)) {
      if (finding.kind == FaultKind::Inf) hint = lost_epsilon(*node.inputs[0], !finding.node.empty());
    }
    if (hint.empty()) continue;
    finding.hint = std::move(hint);
    return;
  }
}

}  // namespace pellucid::rerun
