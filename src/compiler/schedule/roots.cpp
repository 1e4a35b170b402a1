// The first half of fusion: everything that can be is inlined into its one user. What is left are the roots,
// which groups.cpp gathers into kernels.
#include <algorithm>
#include <limits>

#include "compiler/schedule/item.hpp"

namespace pellucid::schedule {
namespace {

/// Bounds the size of a kernel, and so the time to compile it.
constexpr int largest_expression = 48;
/// A padded or joined array that is broadcast further than this is made once.
constexpr double most_stretched_edges = 4;

// In simple operations, of which a device does about so many while an element goes to memory and back.
constexpr int cost_of_storing = 24;
constexpr int cost_of_load = 2;
/// A chain of joins can double the count at each link.
constexpr int many_uses = 1 << 20;
/// A smaller array stays in a cache.
constexpr std::int64_t smallest_expansion = 1 << 14;

/// It hands its input on with no work worth saving, so its users count as the input's.
bool passes_through(const Items& items, const Item& item) {
  if (item.kind == Kind::View || item.extends()) return true;
  return item.kind == Kind::Apply && item.primitive == Primitive::Cast && item.role != graph::Role::Result &&
         item.dtype == float32 && is_half(items[item.inputs[0]].dtype);
}

void mark_in_place(Items& items) {
  std::vector<int> last_user(items.size(), -1);
  for (std::size_t index = 0; index < items.size(); ++index) {
    for (const int input : items[index].inputs) last_user[input] = static_cast<int>(index);
  }
  for (std::size_t index = 0; index < items.size(); ++index) {
    Item& item = items[index];
    if (!item.succeeds_base()) continue;
    const int base = item.inputs[0];
    item.in_place = !items[base].kept && last_user[base] == static_cast<int>(index) &&
                    std::count(item.inputs.begin(), item.inputs.end(), base) == 1;
  }
}

/// How an item would be computed if it were inlined into all its users.
struct Demand {
  int uses = 0;
  double stretch = 1;      ///< The most times that one use reads each element.
  bool is_moved = false;   ///< Some use is at other elements than its user's own.
  bool is_split = false;   ///< Some use is in a split reduction, whose kernel nothing can follow it in.
  bool is_shared = false;  ///< It is a root only so that it is not computed again.
};

/// Of `item`'s last input.
double stretch_by(const Items& items, const Item& item) {
  const bool repeats = item.kind == Kind::View ? item.detail->layout.repeats() : item.extends();
  if (!repeats) return 1;
  const double ratio =
      static_cast<double>(item.size()) / static_cast<double>(items[item.inputs.back()].size());
  // A border adds little, but a part of a row that is broadcast is repeated however small it is.
  return item.extends() ? (ratio < 1.5 ? 1 : ratio) : std::max(ratio, 2.0);
}

std::vector<Demand> mark_shared_work(Items& items) {
  // A single value that no reduction feeds is as cheap to repeat in every thread as it is to load.
  std::vector<bool> uniform(items.size(), false);
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    uniform[index] = item.size() == 1 && !item.accumulates() &&
                     std::all_of(item.inputs.begin(), item.inputs.end(), [&](int input) {
                       return uniform[input] || items[input].kind == Kind::Input;
                     });
  }
  std::vector<Demand> demands(items.size());
  for (std::size_t index = items.size(); index-- > 0;) {
    Item& item = items[index];
    Demand& own = demands[index];
    const bool passes = item.kind == Kind::View || (!item.alone && passes_through(items, item) &&
                                                    (!item.extends() || own.stretch <= most_stretched_edges));
    const bool repeated = own.uses > 1 || (own.stretch > 1 && !uniform[index]) || item.alone;
    const bool is_needed = item.root || item.kept || !item.is_elementwise();
    item.root = is_needed || (repeated && !passes && !item.is_generated());
    own.is_shared = item.root && !is_needed && !item.alone;
    const Demand passed = passes && !item.root ? own : Demand{.uses = 1};
    for (std::size_t position = 0; position < item.inputs.size(); ++position) {
      const int input = item.inputs[position];
      Demand& demand = demands[input];
      if (item.needs_in_memory(position)) items[input].root = true;
      if (!item.continues_use && (position == 0 || input != item.inputs[position - 1]))
        demand.uses = std::min(demand.uses + passed.uses, many_uses);
      const bool is_mapped =
          position + 1 == item.inputs.size() && (item.kind == Kind::View || item.extends());
      demand.stretch = std::max(demand.stretch, passed.stretch * (is_mapped ? stretch_by(items, item) : 1));
      demand.is_split = demand.is_split || item.parts > 1 || (own.is_split && !item.root);
      demand.is_moved = demand.is_moved || passed.is_moved || is_mapped;
    }
  }
  return demands;
}

/// In simple operations, for each element.
int cost_of(const Item& item) {
  if (item.kind == Kind::View || item.is_generated()) return 0;
  if (item.kind == Kind::Gather) return 8;
  if (item.kind != Kind::Apply) return 1;
  if (info(item.primitive).approximate) return 16;
  const Primitive primitive = item.primitive;
  return primitive == Primitive::Divide || primitive == Primitive::Remainder || primitive == Primitive::Sqrt
             ? 4
             : 1;
}

/// Shared work that would have to pass through memory is done again instead, if that costs less: a difference
/// that a stencil reads at two places, all the pairs from two short lists, or a column less its mean.
void repeat_cheap_work(Items& items, const std::vector<Demand>& demands) {
  std::vector<int> costs(items.size(), 0);
  std::vector<std::int64_t> largest_read(items.size(), 0);
  for (std::size_t index = 0; index < items.size(); ++index) {
    Item& item = items[index];
    if (!item.is_elementwise()) continue;
    costs[index] = cost_of(item);
    for (const int input : item.inputs) {
      const bool is_loaded = items[input].root && !items[input].is_generated();
      costs[index] = std::min(costs[index] + (is_loaded ? cost_of_load : costs[input]), 2 * cost_of_storing);
      largest_read[index] =
          std::max(largest_read[index], is_loaded ? items[input].size() : largest_read[input]);
    }
    const Demand& demand = demands[index];
    const bool expands = item.size() >= smallest_expansion && 8 * largest_read[index] <= item.size();
    const bool is_one_step = demand.is_split && costs[index] <= 2 * cost_of_load + 3;
    if (demand.is_shared && (demand.is_moved || expands || is_one_step) &&
        costs[index] * (demand.uses * demand.stretch - 1) <= cost_of_storing)
      item.root = false;
  }
}

/// Cuts expressions that have grown too large, or that would carry a read of an array past a write to it.
void cut_expressions(Items& items) {
  constexpr int never = std::numeric_limits<int>::max();
  std::vector<int> overwritten_at(items.size(), never);
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (items[index].in_place) overwritten_at[items[index].inputs[0]] = static_cast<int>(index);
  }
  std::vector<int> weight(items.size(), 0);
  std::vector<int> deadline(items.size(), never);
  for (std::size_t index = 0; index < items.size(); ++index) {
    Item& item = items[index];
    weight[index] = item.kind == Kind::View ? 0 : 1;
    for (const int input : item.inputs) {
      if (items[input].is_generated() && !items[input].root) continue;
      if (deadline[input] < static_cast<int>(index)) items[input].root = true;
      weight[index] += items[input].root ? 0 : weight[input];
      deadline[index] =
          std::min(deadline[index], items[input].root ? overwritten_at[input] : deadline[input]);
    }
    if (weight[index] >= largest_expression) item.root = true;
  }
}

/// A write that reads other elements of its own array, as `a[1:] = a[:-1]` does, computes its values first.
void separate_overlaps(Items& items) {
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    if (!item.in_place) continue;
    const std::vector<Read> reads = reads_of(items, static_cast<int>(index));
    const auto conflicts = [&](const Read& read) {
      return read.source == item.inputs[0] && !can_overlap(read, item);
    };
    if (std::none_of(reads.begin(), reads.end(), conflicts)) continue;
    for (const int input : item.inputs) items[input].root = items[input].root || !items[input].is_generated();
  }
}

}  // namespace

void choose_roots(Items& items) {
  mark_in_place(items);
  repeat_cheap_work(items, mark_shared_work(items));
  cut_expressions(items);
  separate_overlaps(items);
}

}  // namespace pellucid::schedule
