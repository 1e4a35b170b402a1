#include "compiler/schedule/expression.hpp"

#include <algorithm>
#include <map>

namespace pellucid::schedule {
namespace {

class Resolver {
 public:
  Resolver(const Items& items, Expression& expression) : items_(items), expression_(expression) {}

  void add_member(const Member& member, bool only_member) {
    const Item& item = items_[member.item];
    const int map = member.per_row ? IndexMap::each_row : IndexMap::each_element;
    if (item.is_write()) {
      add_result({Term::Kind::Store, member.item, follow(map, item), inputs(item, 1, map)}, false);
      return;
    }
    const int value = compute(member.item, map);
    if (member.per_row && !items_[expression_.terms[value].item].is_generated())
      expression_.terms[value].per_row = true;
    members_[member.item] = value;
    if (member.stored) {
      add_result({Term::Kind::Store, member.item, map, {value}}, member.per_row);
    } else if (only_member) {
      expression_.results.push_back(value);
    }
  }

 private:
  int add(Term term) {
    for (const int operand : term.operands)
      term.stage = std::max(term.stage, expression_.terms[operand].stage);
    expression_.terms.push_back(std::move(term));
    return static_cast<int>(expression_.terms.size()) - 1;
  }

  void add_result(Term store, bool per_row) {
    store.per_row = per_row;
    expression_.results.push_back(add(std::move(store)));
  }

  /// Through the layout of `item`, to its first input.
  int follow(int parent, const Item& item) {
    const Layout& step = item.detail->layout;
    if (step.is_identity(items_[item.inputs[0]].size())) return parent;
    return number_of({parent, &step});
  }

  int number_of(const IndexMap& wanted) {
    std::vector<IndexMap>& maps = expression_.maps;
    const auto same = std::ranges::find_if(maps, [&](const IndexMap& map) {
      if (map.parent != wanted.parent || (map.step == nullptr) != (wanted.step == nullptr)) return false;
      return map.step != nullptr ? *map.step == *wanted.step : *map.extension == *wanted.extension;
    });
    if (same != maps.end()) return static_cast<int>(same - maps.begin());
    maps.push_back(wanted);
    return static_cast<int>(maps.size()) - 1;
  }

  std::vector<int> inputs(const Item& item, std::size_t first, int map) {
    std::vector<int> terms;
    for (std::size_t position = first; position < item.inputs.size(); ++position) {
      terms.push_back(use(item.inputs[position], map));
    }
    return terms;
  }

  int use(int index, int map) {
    const Item& item = items_[index];
    // The grouping has made sure that a member is used only at the element or the row being computed.
    if (const auto member = members_.find(index); member != members_.end() && !item.is_generated())
      return member->second;
    const std::pair key(index, item.kind == Kind::Constant ? IndexMap::each_element : map);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const int term =
        item.root && !item.is_generated() ? add({Term::Kind::Load, index, map}) : compute(index, map);
    return known_[key] = term;
  }

  int accumulated_by(const Item& item) const {
    const Item& input = items_[item.inputs[0]];
    const bool counts = item.kind == Kind::Reduce && item.primitive == Primitive::Add &&
                        is_integer(item.dtype) && size_of(item.dtype) > 1;
    if (!counts || input.root || !input.applies(Primitive::Cast)) return item.inputs[0];
    const DType from = items_[input.inputs[0]].dtype;
    return from == bool_ || from == uint8 ? input.inputs[0] : item.inputs[0];
  }

  int compute(int index, int map) {
    const Item& item = items_[index];
    switch (item.kind) {
      case Kind::Constant: return add({Term::Kind::Constant, index, map});
      case Kind::Iota: return add({Term::Kind::Iota, index, map});
      case Kind::View: return use(item.inputs[0], follow(map, item));
      case Kind::Extend:
      case Kind::Overlay: {
        const int extended = number_of({map, nullptr, item.detail->extension.get()});
        if (item.kind == Kind::Extend) return use(item.inputs[0], extended);
        const int base = use(item.inputs[0], map);
        const int piece = use(item.inputs[1], extended);
        return add(
            {Term::Kind::Apply, index, map, {add({Term::Kind::Inside, index, extended}), piece, base}});
      }
      case Kind::Gather: {
        const int load = add({Term::Kind::Load, item.inputs[0], follow(map, item), inputs(item, 1, map)});
        const int gather = add({Term::Kind::Gather, index, map, {load}});
        expression_.terms[load].via = gather;
        return gather;
      }
      case Kind::Require: return add({Term::Kind::Require, index, map, inputs(item, 0, map)});
      case Kind::Reduce:
      case Kind::Scan: {
        const int term =
            add({Term::Kind::Accumulate, index, map, {use(accumulated_by(item), IndexMap::each_element)}});
        if (item.kind == Kind::Reduce) ++expression_.terms[term].stage;
        return term;
      }
      default: return add({Term::Kind::Apply, index, map, inputs(item, 0, map)});
    }
  }

  const Items& items_;
  Expression& expression_;
  std::map<int, int> members_;
  std::map<std::pair<int, int>, int> known_;
};

}  // namespace

Expression::Expression(const Items& items, const Group& group)
    : rows(group.rows), parts(group.parts), maps(2) {
  Resolver resolver(items, *this);
  for (const Member& member : group.members) resolver.add_member(member, group.members.size() == 1);
}

std::int64_t Expression::element(int map, std::int64_t key, bool key_is_row) const {
  if (const auto [parent, step, extension] = maps[map]; parent >= 0) {
    const std::int64_t inner = element(parent, key, key_is_row);
    return step != nullptr ? step->position(inner) : extension->position(inner);
  }
  return map == IndexMap::each_row && !key_is_row ? rows.row_of(key) : key;
}

int Expression::origin_of(int map) const { return maps[map].parent < 0 ? map : origin_of(maps[map].parent); }

}  // namespace pellucid::schedule
