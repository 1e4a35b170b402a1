#include "frontend/onnx/guarded_casts.hpp"

#include <algorithm>

#include "frontend/onnx/registry.hpp"
#include "pellucid/elementwise.hpp"

namespace pellucid::onnx {
namespace {

bool casts_to_integer(const Step& step) {
  const Attribute* const to = step.node.attribute("to");
  if (qualified_type(step.node) != "Cast" || to == nullptr) return false;
  const std::optional<DType> dtype = dtype_of_element_type(to->integer);
  return dtype && is_integer(*dtype);
}

/// Each element of its result comes from the same element of its inputs, and it cannot fail on any.
bool passes_integers_on(const Step& step) {
  constexpr std::array types = {"Add", "Sub", "Mul", "Min", "Max", "Clip", "Neg", "Abs", "Identity"};
  return casts_to_integer(step) || std::ranges::count(types, qualified_type(step.node)) > 0;
}

}  // namespace

void find_guarded_casts(Program& program) {
  // By slot. A null reader may do anything.
  std::vector<std::vector<const Step*>> readers(program.names.size());
  std::vector<const Step*> makers(program.names.size());
  for (const Port& output : program.outputs) readers[output.slot].push_back(nullptr);
  for (const Step& step : program.steps) {
    for (const Slot slot : step.captured) readers[slot].push_back(nullptr);
    for (const Slot slot : step.inputs) {
      if (slot != no_slot && qualified_type(step.node) != "Shape") readers[slot].push_back(&step);
    }
    for (const Slot slot : step.outputs) {
      if (slot != no_slot) makers[slot] = &step;
    }
  }
  const auto only_reader = [&](Slot slot) {
    return slot != no_slot && readers[slot].size() == 1 ? readers[slot][0] : nullptr;
  };
  for (Step& cast : program.steps) {
    if (!casts_to_integer(cast)) continue;
    Slot slot = cast.outputs[0];
    while (only_reader(slot) != nullptr && passes_integers_on(*only_reader(slot)))
      slot = only_reader(slot)->outputs[0];
    const Step* const where = only_reader(slot);
    if (where == nullptr || qualified_type(where->node) != "Where") continue;
    const Slot condition = where->inputs[0];
    if (makers[condition] == nullptr || makers[condition] < &cast)
      cast.guard = {condition, where->inputs[1] == slot};
  }
}

Value guarded(const Value& x, const Value& condition, const Step::Guard& guard) {
  if (!x.is_tensor() || x.is_constant() || !is_floating(x.dtype()) || !condition.is_tensor() ||
      condition.dtype() != bool_ || condition.rank() > x.rank())
    return x;
  const auto fits = [](std::int64_t own, std::int64_t other) { return own == 1 || own == other; };
  if (!std::equal(condition.shape().rbegin(), condition.shape().rend(), x.shape().rbegin(), fits)) return x;
  const Array is_chosen = guard.is_chosen_if ? condition.array() : ~condition.array();
  return where(is_chosen | isfinite(x.array()), x.array(), 0);
}

}  // namespace pellucid::onnx
