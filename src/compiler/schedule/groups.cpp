// Roots are placed from last to first. Each tries to join the earliest kernel that needs it, then a nearby
// one that reads the same arrays; so a kernel only ever moves work later, and no cycle can form.
#include "compiler/schedule/groups.hpp"

#include <algorithm>
#include <set>

namespace pellucid::schedule {
namespace {

constexpr int largest_kernel = 112;
constexpr int most_reads = 48;
constexpr int neighbours_tried = 4;
constexpr std::int64_t longest_gathered_again = 8192;
/// The writes that end a step, such as those of a grid's edges, come in a run for each array.
constexpr int neighbours_tried_by_write = 16;

/// A later root that must not run before this one.
struct Dependent {
  int item = 0;
  /// How it reads this one; null if it only overwrites an array that this one reads.
  const Read* read = nullptr;
  /// For an overwrite: the two may share a kernel.
  bool can_share = false;
};

struct OpenGroup : Group {
  bool closed = false;
  bool writes = false;
  int weight = 0;
  std::set<int> sources;

  bool is_map() const { return rows.length() == 1; }
};

class Grouper {
 public:
  explicit Grouper(const Items& items)
      : items_(items),
        reads_(items.size()),
        dependents_(items.size()),
        reduced_from_(items.size()),
        group_of_(items.size(), -1),
        per_row_(items.size(), false),
        obstacles_(items.size(), Obstacle::None) {}

  std::vector<Group> run() {
    link();
    for (int index = static_cast<int>(items_.size()); index-- > 0;) {
      if (items_[index].root && items_[index].kind != Kind::Input) place(index);
    }
    std::vector<Group> ordered;
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
      std::reverse(group->members.begin(), group->members.end());
      for (Member& member : group->members) {
        member.per_row = per_row_[member.item];
        member.stored = needed_outside(member.item);
        member.obstacle = obstacles_[member.item];
      }
      ordered.push_back(std::move(static_cast<Group&>(*group)));
    }
    return ordered;
  }

 private:
  void link() {
    std::vector<int> overwriter(items_.size(), -1);
    for (std::size_t index = 0; index < items_.size(); ++index) {
      if (items_[index].in_place) overwriter[items_[index].inputs[0]] = static_cast<int>(index);
    }
    for (int index = 0; index < static_cast<int>(items_.size()); ++index) {
      const Item& item = items_[index];
      if (!item.root) continue;
      reads_[index] = reads_of(items_, index);
      if (item.is_write()) reads_[index].push_back({item.inputs[0], std::nullopt});
      if (item.kind == Kind::Reduce && item.parts == 1) reduced_from_[index] = item.rows();
      for (const Read& read : reads_[index]) {
        dependents_[read.source].push_back({index, &read});
        const int write = overwriter[read.source];
        if (write >= 0 && write != index)
          dependents_[index].push_back({write, nullptr, can_overlap(read, items_[write])});
        if (item.is_elementwise() && reduced_from_[read.source] && is_identity(read)) {
          reduced_from_[index] = reduced_from_[read.source];
        }
      }
    }
  }

  bool is_identity(const Read& read) const {
    return read.map && read.map->is_identity(items_[read.source].size());
  }

  int weight_of(int index) const {
    const Item& item = items_[index];
    int weight = item.kind == Kind::View ? 0 : 1;
    for (const int input : item.inputs)
      weight += items_[input].root || items_[input].is_generated() ? 0 : weight_of(input);
    return weight;
  }

  bool needed_outside(int index) const {
    return items_[index].kept || items_[index].is_write() ||
           std::any_of(dependents_[index].begin(), dependents_[index].end(), [&](const Dependent& dependent) {
             return dependent.read != nullptr && group_of_[dependent.item] != group_of_[index];
           });
  }

  /// Whether the members of a group get what they need of `index`, if it joins under `rows`.
  /// With `demoted`, the present members are to have one element for each row.
  bool satisfies_members(int index, int group, const Rows& rows, bool per_row, bool demoted) const {
    return std::all_of(dependents_[index].begin(), dependents_[index].end(), [&](const Dependent& dependent) {
      if (group_of_[dependent.item] != group) return true;
      if (dependent.read == nullptr) return dependent.can_share;
      if (items_[index].is_write()) return false;
      const bool reads_per_row =
          demoted || (per_row_[dependent.item] && !items_[dependent.item].accumulates());
      if (reads_per_row == per_row) return is_identity(*dependent.read);
      return per_row && dependent.read->map && Rows::of_broadcast(*dependent.read->map, rows.count()) == rows;
    });
  }

  /// Gives why not, if it cannot.
  Obstacle try_join(int index, int group_index) {
    const Item& item = items_[index];
    OpenGroup& group = groups_[group_index];
    const bool leads = item.kind == Kind::Scan && !item.alone && group.is_map() && !group.writes;
    if (group.closed || !(can_share_kernel(item) || leads)) return Obstacle::Alone;
    if (group.weight + weight_of(index) > largest_kernel ||
        group.sources.size() + reads_[index].size() > most_reads) {
      return Obstacle::TooLarge;
    }
    const bool same_size = element_count(item.domain()) == group.rows.size();
    if (item.kind == Kind::Gather && group.rows.length() > longest_gathered_again) return Obstacle::Gathered;
    if (leads) {
      if (!same_size || !satisfies_members(index, group_index, group.rows, false, false))
        return Obstacle::Alone;
      group.rows = item.rows();
      group.parts = item.parts;
      group.closed = true;
      add(index, group_index, false);
      return Obstacle::None;
    }
    if (item.kind != Kind::Reduce && same_size && (group.is_map() || !item.is_write()) &&
        satisfies_members(index, group_index, group.rows, false, false)) {
      add(index, group_index, false);
      return Obstacle::None;
    }
    if (item.parts > 1 && has_use_for(index, group_index)) return Obstacle::Split;
    if (item.parts == group.parts && !item.is_write() && !group.writes &&
        try_join_per_row(index, group_index))
      return Obstacle::None;
    if (item.kind == Kind::Reduce)
      return group.parts > 1 ? Obstacle::Split : group.writes ? Obstacle::OtherShape : Obstacle::OtherRows;
    const auto overwrites = [&](const Dependent& dependent) {
      return group_of_[dependent.item] == group_index && dependent.read == nullptr && !dependent.can_share;
    };
    if (std::ranges::any_of(dependents_[index], overwrites)) return Obstacle::Overwritten;
    return same_size || dependents_[index].size() > 1 ? Obstacle::OtherElements : Obstacle::OtherShape;
  }

  bool try_join_per_row(int index, int group_index) {
    const Item& item = items_[index];
    OpenGroup& group = groups_[group_index];
    const std::optional<Rows> rows = item.kind == Kind::Reduce ? item.rows()
                                     : group.is_map()          ? reduced_from_[index]
                                                               : group.rows;
    if (!rows || (item.kind != Kind::Reduce && (item.size() != rows->count() || group.parts > 1)))
      return false;
    const bool demoted = group.is_map() && group.rows.size() == rows->count();
    const bool fits = group.is_map() ? demoted || group.rows.size() == rows->size() : group.rows == *rows;
    if (!fits || !satisfies_members(index, group_index, *rows, true, demoted)) return false;
    if (demoted) {
      for (const Member& member : group.members) per_row_[member.item] = true;
    }
    group.rows = *rows;
    add(index, group_index, true);
    return true;
  }

  bool can_share_kernel(const Item& item) const {
    return !item.alone && item.needs_kernel() && item.kind != Kind::Scan && item.kind != Kind::Scatter;
  }

  void add(int index, int group_index, bool per_row) {
    OpenGroup& group = groups_[group_index];
    group.members.push_back({index});
    group.weight += weight_of(index);
    group.writes = group.writes || items_[index].is_write();
    for (const Read& read : reads_[index]) group.sources.insert(read.source);
    group_of_[index] = group_index;
    per_row_[index] = per_row;
  }

  bool shares_inputs_with(int index, const OpenGroup& group) const {
    return (group.writes && items_[index].is_write()) ||
           std::any_of(reads_[index].begin(), reads_[index].end(),
                       [&](const Read& read) { return group.sources.contains(read.source); });
  }

  /// Whether it would keep the reductions that it spreads over their rows out of its own kernel.
  bool awaits_other_rows(int index, const OpenGroup& group) const {
    return !group.is_map() && std::ranges::any_of(reads_[index], [&](const Read& read) {
      const std::optional<Rows>& rows = reduced_from_[read.source];
      return rows && rows != group.rows && read.map && Rows::of_broadcast(*read.map, rows->count()) == rows;
    });
  }

  void place(int index) {
    const Item& item = items_[index];
    int earliest = -1;  // Groups are numbered from the last to run.
    for (const Dependent& dependent : dependents_[index])
      earliest = std::max(earliest, group_of_[dependent.item]);
    obstacles_[index] =
        earliest >= 0 && has_use_for(index, earliest) ? try_join(index, earliest) : Obstacle::Overwritten;
    if (obstacles_[index] == Obstacle::None) return;
    const int count = static_cast<int>(groups_.size());
    const int last =
        std::max({earliest, count - (item.is_write() ? neighbours_tried_by_write : neighbours_tried), 0});
    for (int tried = 0; tried < count - last; ++tried) {
      // A write goes as late as it can, which leaves the kernels before that open to the writes before it.
      const int group = item.is_write() ? last + tried : count - 1 - tried;
      const bool suits =
          shares_inputs_with(index, groups_[group]) && !awaits_other_rows(index, groups_[group]);
      if (suits && item.kind != Kind::Scan && try_join(index, group) == Obstacle::None) return;
    }
    OpenGroup& group = groups_.emplace_back();
    group.rows = item.accumulates() ? item.rows() : Rows(element_count(item.domain()));
    group.parts = item.parts;
    group.closed = !can_share_kernel(item);
    add(index, count, item.kind == Kind::Reduce);
  }

  bool has_use_for(int index, int group) const { return groups_[group].sources.contains(index); }

  const Items& items_;
  std::vector<std::vector<Read>> reads_;
  std::vector<std::vector<Dependent>> dependents_;
  /// For a reduction, and for what is computed from one element by element, its rows.
  std::vector<std::optional<Rows>> reduced_from_;
  std::vector<int> group_of_;
  std::vector<bool> per_row_;
  std::vector<Obstacle> obstacles_;
  std::vector<OpenGroup> groups_;
};

}  // namespace

std::vector<Group> form_groups(const Items& items) { return Grouper(items).run(); }

}  // namespace pellucid::schedule
