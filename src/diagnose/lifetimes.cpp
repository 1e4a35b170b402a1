// Tells the story of a plan's slots, step by step.
#include <utility>

#include "base/text.hpp"
#include "diagnose/explain.hpp"

namespace pellucid::diagnose {

Lifetimes lifetimes_of(const schedule::Plan& plan, const std::vector<std::string>& labels) {
  Lifetimes lifetimes;
  const std::vector<std::string> names = buffer_names(plan);
  std::vector<int> last_occupant;
  for (const schedule::Slot& slot : plan.slots) {
    lifetimes.peak_bytes += static_cast<std::int64_t>(slot.bytes);
    if (slot.data < 0) lifetimes.new_bytes += static_cast<std::int64_t>(slot.bytes);
    last_occupant.push_back(slot.data);
  }
  std::vector<bool> freed(plan.items.size(), false);
  for (std::size_t number = 0; number < plan.steps.size(); ++number) {
    LifetimeStep& told = lifetimes.steps.emplace_back(LifetimeStep{labels[number], {}, {}});
    for (const int index : plan.steps[number].makes) {
      const schedule::Item& item = plan.items[index];
      const int slot = plan.slot_of[index];
      const int before = std::exchange(last_occupant[slot], index);
      const std::string place = before < 0      ? text("new, {} bytes", plan.slots[slot].bytes)
                                : freed[before] ? "reuses " + names[before]
                                                : "in place of " + names[before];
      told.makes.push_back(text("{} {} ({}{})", names[index], to_string(item.dtype, item.shape), place,
                                item.kept ? ", kept" : ""));
    }
    for (const int index : plan.steps[number].frees) {
      freed[index] = true;
      told.frees.push_back(names[index]);
    }
  }
  return lifetimes;
}

}  // namespace pellucid::diagnose
