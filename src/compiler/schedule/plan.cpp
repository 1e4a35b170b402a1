#include "compiler/schedule/plan.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace pellucid::schedule {
namespace {

/// What a library makes is checked where a kernel loads it. These items need a kernel for that alone, because
/// no other loads every element before the item is used in some other way.
std::vector<bool> unseen_by_kernels(const Items& items) {
  std::vector<bool> loaded_whole(items.size(), false);
  std::vector<bool> used_unseen(items.size(), false);
  std::map<int, std::map<std::int64_t, std::int64_t>> slices;  // Their sizes, by item and first element.
  std::vector<bool> is_signalled(items.size(), false);
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    if (!item.root) continue;
    if (item.is_write()) used_unseen[item.inputs[0]] = true;
    if (item.call() != nullptr && item.call()->signature.attention) {
      // It gives a sign of whatever is bad in its three matrices and in its result.
      is_signalled[index] = true;
      for (std::size_t position = 0; position < item.inputs.size(); ++position) {
        const int input = item.inputs[position];
        (position < 3 && !items[input].kept ? loaded_whole : used_unseen)[input] = true;
      }
      continue;
    }
    for (const Read& read : reads_of(items, static_cast<int>(index))) {
      if (!item.needs_kernel()) used_unseen[read.source] = true;
      if (read.map && read.map->size() == items[read.source].size() && !read.map->repeats())
        loaded_whole[read.source] = true;
      if (read.map && !read.map->repeats() && items[read.source].is_opaque() && !items[read.source].kept)
        slices[read.source].emplace(read.map->lowest(), read.map->size());
    }
  }
  // Those who split a product, as into gates and values, see all of it that can matter.
  for (const auto& [source, parts] : slices) {
    std::int64_t loaded = 0;
    for (const auto& [first, size] : parts) loaded += size;
    loaded_whole[source] = loaded_whole[source] || loaded == items[source].size();
  }
  std::vector<bool> unseen;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    unseen.push_back(item.is_opaque() && is_floating(item.dtype) && !is_signalled[index] &&
                     (used_unseen[index] || !loaded_whole[index]));
  }
  return unseen;
}

/// Adds an item that loads `source` and stores nothing.
Group add_watcher(Items& items, int source) {
  Item watcher;
  watcher.kind = Kind::View;
  watcher.detail =
      std::make_shared<graph::Detail>(graph::Detail{.layout = Layout::row_major(items[source].shape)});
  watcher.dtype = items[source].dtype;
  watcher.shape = items[source].shape;
  watcher.value = items[source].value;
  watcher.inputs = {source};
  watcher.root = true;
  items.push_back(std::move(watcher));
  return {Rows(items[source].size()), 1, {{static_cast<int>(items.size()) - 1}}};
}

/// Adds `index` and the operations that are inlined into it.
void add_operations(const Items& items, int index, std::set<int>& operations) {
  if (items[index].kind != Kind::View && !items[index].is_generated()) operations.insert(index);
  for (const int input : items[index].inputs) {
    if (!items[input].root) add_operations(items, input, operations);
  }
}

std::vector<Group> fuse(Items& items, const PlanOptions& options) {
  for (Item& item : items) item.alone = !options.fusion;
  choose_roots(items);
  std::vector<Group> groups = form_groups(items);
  if (options.fewest_fused <= 2) return groups;
  for (const Group& group : groups) {
    std::set<int> operations;
    for (const Member& member : group.members) add_operations(items, member.item, operations);
    if (operations.size() < 2 || std::ssize(operations) >= options.fewest_fused) continue;
    for (const int index : operations) items[index].alone = true;
  }
  choose_roots(items);
  return form_groups(items);
}

std::int64_t work_of(const Items& items, const Step& step) {
  // A library multiplies and adds about so many times while a kernel does one step on memory.
  constexpr std::int64_t library_speed = 64;
  if (step.kernel) return step.kernel->work;
  const Item& item = items[step.item];
  if (item.call() != nullptr && item.call()->signature.attention)
    return item.size() / library_speed * 2 * *(item.call()->signature.operands[1].layout.shape.end() - 2);
  if (item.kind != Kind::Call || info(item.call()->signature.id).family != Family::Product)
    return item.size();
  return item.size() / library_speed * item.call()->signature.operands[0].layout.shape.back();
}

}  // namespace

FusedKernel::FusedKernel(const Items& items, int item)
    : user(items[item].detail->launch),
      code(user->kernel, &user->kernel->code),
      fingerprint(user->kernel->identity),
      groups(element_count(user->groups)),
      work(std::min<std::int64_t>(groups, 1 << 20) * code->group_size * code->size()) {
  const std::vector<int>& inputs = items[item].inputs;
  for (const graph::Launch::Buffer& buffer : user->buffers) buffers.push_back(inputs[buffer.input]);
  for (const auto [bits, input] : user->scalars) scalars.push_back({bits, input < 0 ? -1 : inputs[input]});
}

Plan::Plan(const graph::Graph& graph, const Capabilities& capabilities, const PlanOptions& options)
    : items(make_items(graph, capabilities, options.fusion)) {
  const std::vector<Group> groups = fuse(items, options);
  obstacles.resize(items.size(), Obstacle::None);
  const std::vector<bool> unseen =
      options.nan_check ? unseen_by_kernels(items) : std::vector<bool>(items.size(), false);
  const auto add_kernel = [&](const Group& group) {
    steps.push_back({.kernel = lower(items, group, capabilities, options.nan_check)});
  };
  for (const Group& group : groups) {
    const int first = group.members.front().item;
    for (const Member& member : group.members) {
      const Obstacle chosen = options.fusion ? Obstacle::TooFewOperations : Obstacle::FusionOff;
      obstacles[member.item] = items[member.item].alone ? chosen : member.obstacle;
      if (items[member.item].is_write() && !items[member.item].in_place)
        steps.push_back({Step::Kind::Copy, member.item});
    }
    switch (items[first].kind) {
      case Kind::Call:
        steps.push_back({items[first].call()->runs_on_host ? Step::Kind::HostCall : Step::Kind::Call, first});
        break;
      case Kind::Uninitialized: steps.push_back({Step::Kind::Allocate, first}); break;
      case Kind::Claim:
        steps.push_back({items[first].in_place ? Step::Kind::Claim : Step::Kind::Copy, first});
        break;
      case Kind::Launch: steps.push_back({Step::Kind::Kernel, first, FusedKernel(items, first)}); break;
      default: add_kernel(group);
    }
    if (unseen[first]) add_kernel(add_watcher(items, first));
  }
  for (Step& step : steps) step.work = work_of(items, step);
  assign_slots(*this);
}

}  // namespace pellucid::schedule
