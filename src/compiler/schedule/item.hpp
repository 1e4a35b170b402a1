// The scheduler's own copy of a graph, with what it has decided about each value.
#pragma once

#include <optional>
#include <vector>

#include "compiler/schedule/rows.hpp"
#include "graph/call.hpp"

namespace pellucid::schedule {

using graph::Kind;

/// An item's inputs come before it.
struct Item : graph::Recipe {
  DType dtype = float32;
  Shape shape;
  std::vector<int> inputs;
  /// Its number in the graph, where a run finds its site, its constant or its data.
  int value = 0;
  /// A constant of a decomposition, which is the same in every run.
  std::optional<Bits> fixed_constant;
  /// Above 1, it is the first half of a split reduction, with this many results for each row, or a split
  /// scan.
  std::int64_t parts = 1;

  /// It is a slice of its input, and an earlier one that it does not overlap has counted as the use.
  bool continues_use = false;

  /// Its elements outlive the plan, so nothing may be written over them.
  bool kept = false;
  /// An update, a scatter or a claim that takes the memory of its base.
  bool in_place = false;
  /// It is computed once, as a member of a kernel or by a step of its own. Any other is inlined where it is
  /// used.
  bool root = false;
  /// It is to have a launch to itself.
  bool alone = false;

  Bits constant_among(std::span<const Bits> constants) const {
    return fixed_constant.value_or(constants[value]);
  }
  std::int64_t size() const { return element_count(shape); }
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype); }
  bool accumulates() const { return kind == Kind::Reduce || kind == Kind::Scan; }
  /// It costs nothing to compute again, even where it has also been stored.
  bool is_generated() const { return kind == Kind::Constant || kind == Kind::Iota; }
  /// Each element can be computed alone.
  bool is_elementwise() const {
    return is_generated() || kind == Kind::Apply || kind == Kind::Require || kind == Kind::View ||
           kind == Kind::Gather || extends();
  }
  /// It reads its last input through an extension.
  bool extends() const { return kind == Kind::Extend || kind == Kind::Overlay; }
  void become(Kind extending, Extension extension);
  bool needs_kernel() const { return is_elementwise() || accumulates() || is_write(); }
  /// Whether that input must be in memory, rather than be computed element by element.
  bool needs_in_memory(std::size_t input) const;
  /// No fused kernel sees its elements being made.
  bool is_opaque() const { return kind == Kind::Call ? !sorts() : kind == Kind::Scatter && detail->combines; }
  /// It is a routine that only moves the elements of its operand.
  bool sorts() const { return kind == Kind::Call && call()->signature.id == OperationId::Sort; }

  /// What its kernel loops over: for a reduction its input, and for a write the part that is written.
  const Shape& domain() const { return accumulates() || is_write() ? detail->layout.shape : shape; }
  Rows rows() const { return {detail->layout.shape, detail->reduced_axes}; }
};
using Items = std::vector<Item>;

/// Copies the graph with its Calls inlined, makes the changes of rewrites.hpp, and decides what is kept.
Items make_items(const graph::Graph& whole, const Capabilities& capabilities, bool fuses);

/// Where one root's kernel reads another.
struct Read {
  int source = 0;
  /// From the reader's domain to the source's elements, if strides can say it.
  std::optional<Layout> map;
};
/// What a root reads through the items inlined into it, but for the base of a write.
std::vector<Read> reads_of(const Items& items, int root);

/// Whether a kernel may make `read` and the update `write` of the same array, each thread in its own time.
bool can_overlap(const Read& read, const Item& write);

/// Decides `root` and `in_place`.
void choose_roots(Items& items);

}  // namespace pellucid::schedule
