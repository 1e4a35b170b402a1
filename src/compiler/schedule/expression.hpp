// What one kernel computes, with the views resolved into index maps. A term's number is its site in the IR.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/schedule/groups.hpp"

namespace pellucid::schedule {

/// Takes the kernel's current element, or its current row, to an element of some item.
struct IndexMap {
  static constexpr int each_element = 0;
  static constexpr int each_row = 1;

  int parent = -1;  ///< Applied first. The two maps above have none.
  // One of these, from the detail of one of the plan's items.
  const Layout* step = nullptr;
  const Extension* extension = nullptr;
};

struct Term {
  enum class Kind : std::uint8_t {
    Constant,
    Iota,
    Load,        ///< Of `item`. For a gather, `operands` are the indices, and `via` is the gather's term.
    Apply,       ///< Also an overlay, which selects by an `Inside`.
    Inside,      ///< Whether the extension that is its map finds the element within its source.
    Gather,      ///< (load): zero where an index was bad.
    Require,     ///< (value, whether it is unwritten, allocation)
    Accumulate,  ///< (x): a reduction or a scan. See also `Expression::tallies`.
    Store,       ///< (value, indices...): into `item`.
  };

  Kind kind = Kind::Apply;
  int item = 0;
  int map = IndexMap::each_element;
  std::vector<int> operands = {};
  int via = -1;
  /// How many passes over the row must finish before it is known.
  int stage = 0;
  /// It is a member that is computed once for each row.
  bool per_row = false;
};

struct Expression {
  Expression() : rows(1) {}
  Expression(const Items& items, const Group& group);

  /// The element of its item that `map` gives. `key` is the number of an element of the kernel, or with
  /// `key_is_row` of a row.
  std::int64_t element(int map, std::int64_t key, bool key_is_row) const;
  /// `each_element` or `each_row`.
  int origin_of(int map) const;
  /// Whether a term is a sum of bools or bytes in a wider integer. It converts them itself, so that they can
  /// fill a vector.
  bool tallies(const Items& items, int sum) const {
    return items[terms[terms[sum].operands[0]].item].dtype != items[terms[sum].item].dtype;
  }

  Rows rows;
  std::int64_t parts = 1;
  std::vector<IndexMap> maps;  ///< Each after its parent.
  std::vector<Term> terms;     ///< Each after its operands.
  /// The stores, or a sole member that is computed only to be checked.
  std::vector<int> results;
};

}  // namespace pellucid::schedule
