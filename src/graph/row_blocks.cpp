#include "graph/row_blocks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "graph/passes.hpp"
#include "graph/uses.hpp"

namespace pellucid::graph {
namespace {

/// A softmax, with its scalings and masks, takes far fewer values.
constexpr std::size_t largest_region = 96;
/// Each row is whole in a block. With fewer of them, a product would do little but read its other operand.
constexpr std::int64_t fewest_block_rows = 64;

std::int64_t pieces_in(std::int64_t count, std::int64_t piece) { return (count - 1) / piece + 1; }

/// The values from a large product to the next. Each has the same rows, of one element or of the product's.
struct Region {
  std::set<int> members;  ///< With the first product, and without the second.
  Shape shape;            ///< Of the first product's result.

  std::int64_t rows() const { return element_count(shape) / shape.back(); }
};

class RegionFinder {
 public:
  explicit RegionFinder(const Graph& graph) : graph_(graph), uses_(graph), users_(graph.size()) {
    for (int value = 0; value < graph.size(); ++value) {
      for (const int operand : graph.operands_of(value)) users_[operand].push_back(value);
    }
  }

  /// With the second product.
  std::optional<std::pair<int, Region>> from(int first) const {
    Region region{{first}, graph_[first].shape};
    if (region.shape.size() < 2 || region.shape.back() != columns_of(first)) return std::nullopt;
    int second = -1;
    bool reduces = false;
    for (const int member : region.members) {  // Users are added after it, so it comes to them.
      if (uses_.is_seen(member) || region.members.size() > largest_region) return std::nullopt;
      reduces = reduces || graph_[member].kind == Kind::Reduce;
      if (const Shape& shape = graph_[member].shape;
          shape.size() > region.shape.size() && shape.back() == region.shape.back())
        region.shape = shape;
      for (const int user : users_[member]) {
        if (second < 0 && weighs(user, member, region)) {
          second = user;
        } else if (keeps_rows(user, member, region)) {
          region.members.insert(user);
        } else {
          return std::nullopt;
        }
      }
    }
    if (second < 0 || !reduces) return std::nullopt;
    return std::pair(second, std::move(region));
  }

 private:
  std::int64_t columns_of(int product) const {
    return graph_[product].call()->signature.operands[1].layout.shape[2];
  }

  bool weighs(int user, int member, const Region& region) const {
    if (!is_library_product(graph_[user]) || graph_.operands_of(user)[1] == member) return false;
    const Layout& weights = graph_[user].call()->signature.operands[0].layout;
    return weights.is_identity(element_count(region.shape)) && weights.shape[2] == region.shape.back();
  }

  bool keeps_rows(int user, int member, const Region& region) const {
    const Value& value = graph_[user];
    const std::int64_t size = element_count(graph_[member].shape);
    const Layout broadcast = Layout{{region.rows(), region.shape.back()}, {1, 0}}.coalesced();
    switch (value.kind) {
      case Kind::Apply: return true;
      case Kind::View:
        return value.detail->layout.is_identity(size) ||
               (size == region.rows() && value.detail->layout.coalesced() == broadcast);
      case Kind::Reduce:
        return value.detail->reduced_axes == 1U << (value.detail->layout.shape.size() - 1) &&
               element_count(value.shape) == region.rows();
      default: return false;
    }
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<std::vector<int>> users_;
};

/// Consecutive rows that make a box.
struct RowBlock {
  std::int64_t first_row;
  Shape box;

  std::int64_t rows() const { return element_count(box); }
  /// Its elements, in an array whose rows have `width`.
  Layout elements(std::int64_t width) const {
    Shape shape = box;
    shape.push_back(width);
    Layout layout = Layout::row_major(std::move(shape));
    layout.offset = first_row * width;
    return layout;
  }
};

std::vector<RowBlock> blocks_of(const Region& region, std::int64_t most_rows) {
  const Shape& shape = region.shape;
  std::size_t axis = shape.size() - 2;
  std::int64_t inner = 1;
  for (; axis > 0 && inner * shape[axis] <= most_rows; --axis) inner *= shape[axis];
  const std::int64_t step = pieces_in(shape[axis], pieces_in(shape[axis], most_rows / inner));
  std::vector<RowBlock> blocks;
  for (std::int64_t row = 0; row < region.rows(); row += blocks.back().rows()) {
    Shape box(shape.begin() + static_cast<std::ptrdiff_t>(axis), shape.end() - 1);
    box[0] = std::min(step, shape[axis] - row / inner % shape[axis]);
    blocks.push_back({row, std::move(box)});
  }
  // Those for the same queries of all heads come together, to share their part of a mask.
  const std::int64_t queries = shape[shape.size() - 2];
  std::ranges::stable_sort(blocks, {},
                           [queries](const RowBlock& block) { return block.first_row % queries; });
  return blocks;
}

/// The product that makes the rows of `block`. `has_own_rows`: its first operand has only those.
std::optional<CallSignature> product_for(CallSignature signature, const RowBlock& block, bool has_own_rows) {
  Layout& a = signature.operands[0].layout;
  Layout& b = signature.operands[1].layout;
  const std::int64_t matrix = block.first_row / a.shape[1];
  const std::int64_t row = block.first_row % a.shape[1];
  if (row + block.rows() > a.shape[1] && (row != 0 || block.rows() % a.shape[1] != 0)) return std::nullopt;
  a.offset += matrix * a.strides[0] + row * a.strides[1];
  b.offset += matrix * b.strides[0];
  a.shape[0] = b.shape[0] = pieces_in(block.rows(), a.shape[1]);
  a.shape[1] = block.rows() / a.shape[0];
  if (has_own_rows) a = Layout::row_major(a.shape);
  signature.shape = block.elements(b.shape[2]).shape;
  return signature;
}

/// A region, with the two products for each of its blocks.
struct Division {
  struct Block : RowBlock {
    std::shared_ptr<const Detail> first, second;
  };
  Region region;
  std::vector<Block> blocks = {};
};

class Blocker {
 public:
  Blocker(const Graph& original, const Inlined& inlined)
      : original_(original), inlined_(inlined), graph_(inlined.graph), builder_(graph_.size()) {}

  /// `divisions` are by their second products.
  Blocked run(const std::map<int, Division>& divisions) && {
    std::set<int> divided;
    for (const auto& [second, division] : divisions)
      divided.insert(division.region.members.begin(), division.region.members.end());
    for (const int value : divided) touched_.insert(inlined_.origin[value]);
    copies_.resize(graph_.size(), -1);
    for (int value = 0; value < graph_.size(); ++value) {
      if (const auto found = divisions.find(value); found != divisions.end()) {
        copies_[value] = add_blocks(value, found->second);
      } else if (is_of_whole_call(value)) {
        if (inlined_.result[inlined_.origin[value]] == value) copies_[value] = add_call(value);
      } else if (!divided.contains(value)) {
        copies_[value] = add(value, graph_[value], copies_of(graph_.operands_of(value)));
      }
    }
    return without_unused(std::move(builder_).finish(copies_of(graph_.outputs())));
  }

 private:
  std::vector<int> copies_of(std::span<const int> values) const {
    std::vector<int> found;
    for (const int value : values) found.push_back(copies_[value]);
    return found;
  }

  int add(int old, Value value, const std::vector<int>& operands, std::optional<Part> part = std::nullopt) {
    origin_.push_back(inlined_.origin[old]);
    parts_.push_back(std::move(part));
    return builder_.add(std::move(value), operands, graph_.site(old), graph_.constants()[old]);
  }

  /// Only the Calls in a region are spelled out. The scheduler has to know which values are steps of the
  /// others.
  bool is_of_whole_call(int value) const {
    return original_[inlined_.origin[value]].kind == Kind::Call && !touched_.contains(inlined_.origin[value]);
  }

  int add_call(int result) {
    std::vector<int> operands;
    for (const int operand : original_.operands_of(inlined_.origin[result]))
      operands.push_back(copies_[inlined_.result[operand]]);
    return add(result, original_[inlined_.origin[result]], operands);
  }

  /// Like `old`, for those of its `elements`.
  int add_part(int old, const Layout& elements, std::shared_ptr<const Detail> detail,
               const std::vector<int>& operands) {
    Value value{graph_[old], graph_[old].dtype, elements.shape};
    value.detail = std::move(detail);
    value.held = value.ran_before = false;
    return add(old, std::move(value), operands, Part{graph_[old].shape, elements});
  }

  int add_view(int old, int source, const Layout& layout) {
    const auto detail = std::make_shared<const Detail>(Detail{.layout = layout});
    return add(old, {{.kind = Kind::View, .detail = detail}, graph_[old].dtype, layout.shape}, {source});
  }

  /// Some elements of a value from outside the region. A mask that is as large as a head's scores is made
  /// a part at a time.
  int add_slice(int value, const Layout& elements, std::size_t& budget) {
    const Value& made = graph_[value];
    if (is_of_whole_call(value)) return add_view(value, copies_[value], elements);
    if (made.kind == Kind::View) {
      if (const std::optional<Layout> inner = compose(made.detail->layout, elements))
        return add_slice(graph_.operands_of(value)[0], *inner, budget);
    }
    const Strides& strides = elements.strides;
    if (made.kind != Kind::Apply || budget == 0 || element_count(made.shape) < elements.size() ||
        strides.back() == 0 || strides[strides.size() - 2] == 0)
      return add_view(value, copies_[value], elements);
    if (const auto known = slices_.find(value); known != slices_.end() && known->second.elements == elements)
      return known->second.made;
    --budget;
    std::vector<int> operands;
    int previous = -1;
    for (const int operand : graph_.operands_of(value)) {
      operands.push_back(operand == previous ? operands.back() : add_slice(operand, elements, budget));
      previous = operand;
    }
    return (slices_[value] = {elements, add_part(value, elements, made.detail, operands)}).made;
  }

  /// Gives the weights.
  int add_members(const Region& region, const Division::Block& block, int weights) {
    std::map<int, int> made;
    const Layout all = block.elements(region.shape.back());
    for (const int member : region.members) {
      const Value& value = graph_[member];
      const std::span<const int> operands = graph_.operands_of(member);
      const Layout elements = block.elements(element_count(value.shape) / region.rows());
      int& own = made[member];
      if (value.kind == Kind::Call) {
        own = add_part(member, elements, block.first, copies_of(operands));
      } else if (value.kind == Kind::View) {
        const int source = made.at(operands[0]);
        own = add_view(member, source, Layout::row_major(builder_[source].shape).broadcast(elements.shape));
      } else if (value.kind == Kind::Reduce) {
        const Detail rows{.layout = Layout::row_major(all.shape), .reduced_axes = 1U << block.box.size()};
        own = add_part(member, elements, std::make_shared<const Detail>(rows), {made.at(operands[0])});
      } else {
        std::vector<int> own_operands;
        std::size_t budget = largest_region;
        for (const int operand : operands)
          own_operands.push_back(made.contains(operand) ? made[operand]
                                                        : add_slice(operand, elements, budget));
        own = add_part(member, elements, value.detail, own_operands);
      }
    }
    return made.at(weights);
  }

  int add_blocks(int second, const Division& division) {
    const Value& whole = graph_[second];
    const std::span<const int> operands = graph_.operands_of(second);
    slices_.clear();
    int result = add(second, {{Kind::Uninitialized}, whole.dtype, whole.shape}, {});
    for (const Division::Block& block : division.blocks) {
      const Layout elements = block.elements(element_count(whole.shape) / division.region.rows());
      const int weights = add_members(division.region, block, operands[0]);
      const int product = add_part(second, elements, block.second, {weights, copies_[operands[1]]});
      const auto place = std::make_shared<const Detail>(Detail{.layout = elements});
      const bool is_held = whole.held && &block == &division.blocks.back();
      result = add(
          second,
          {{.kind = Kind::Update, .role = whole.role, .detail = place}, whole.dtype, whole.shape, is_held},
          {result, product});
    }
    return result;
  }

  /// Drops the masks that only blocks had used.
  Blocked without_unused(const Graph& graph) const {
    std::vector<int> wanted = graph.outputs();
    for (int value = 0; value < graph.size(); ++value) {
      const Value& made = graph[value];
      if (made.held || made.kind == Kind::Input || made.kind == Kind::Launch) wanted.push_back(value);
    }
    const Marks is_needed = upstream_of(graph, wanted);
    Builder builder(graph.size());
    for (int value = 0; value < graph.size(); ++value) {
      is_needed[value] ? builder.copy(graph, value, graph.operands_of(value))
                       : builder.add({{Kind::Constant}, graph[value].dtype}, {});
    }
    return {std::move(builder).finish(graph.outputs()), origin_, parts_};
  }

  struct Slice {
    Layout elements;
    int made = 0;
  };

  const Graph& original_;
  const Inlined& inlined_;
  const Graph& graph_;
  Builder builder_;
  std::set<int> touched_;        ///< Of the original values.
  std::map<int, Slice> slices_;  ///< The latest of each value, in one region.
  std::vector<int> copies_;
  std::vector<int> origin_;
  std::vector<std::optional<Part>> parts_;
};

std::optional<Division> divided(const Graph& graph, Region region, int second, const Offer& offer,
                                std::int64_t most_bytes) {
  const int first = *region.members.begin();
  const auto row_bytes = region.shape.back() * static_cast<std::int64_t>(size_of(graph[first].dtype));
  Division division{std::move(region)};
  for (const RowBlock& block :
       blocks_of(division.region, std::max(most_bytes / row_bytes, fewest_block_rows))) {
    std::optional<CallSignature> scoring = product_for(graph[first].call()->signature, block, false);
    std::optional<CallSignature> weighing = product_for(graph[second].call()->signature, block, true);
    if (!scoring || !weighing) return std::nullopt;
    division.blocks.push_back({block, offer(*std::move(scoring)), offer(*std::move(weighing))});
    if (!division.blocks.back().first || !division.blocks.back().second) return std::nullopt;
  }
  return division.blocks.size() > 1 ? std::optional(std::move(division)) : std::nullopt;
}

}  // namespace

std::optional<Blocked> in_row_blocks(const Graph& graph, const Offer& offer, std::int64_t most_bytes) {
  const auto large_products = [most_bytes](const Graph& any) {
    std::vector<int> found;
    for (int value = any.input_count(); value < any.size(); ++value) {
      if (is_library_product(any[value]) &&
          element_count(any[value].shape) * static_cast<std::int64_t>(size_of(any[value].dtype)) > most_bytes)
        found.push_back(value);
    }
    return found;
  };
  if (large_products(graph).empty()) return std::nullopt;
  const Inlined inlined = inline_calls(graph);
  const RegionFinder finder(inlined.graph);
  std::map<int, Division> divisions;
  std::set<int> taken;
  for (const int first : large_products(inlined.graph)) {
    auto found = finder.from(first);
    if (!found) continue;
    auto& [second, region] = *found;
    const auto is_taken = [&](int value) { return taken.contains(value); };
    if (!is_library_product(graph[inlined.origin[second]]) || is_taken(second) ||
        std::ranges::any_of(region.members, is_taken) ||
        region.members.contains(inlined.graph.operands_of(second)[1]))
      continue;
    std::optional<Division> division = divided(inlined.graph, region, second, offer, most_bytes);
    if (!division) continue;
    taken.insert(region.members.begin(), region.members.end());
    taken.insert(second);
    divisions.emplace(second, *std::move(division));
  }
  if (divisions.empty()) return std::nullopt;
  return Blocker(graph, inlined).run(divisions);
}

}  // namespace pellucid::graph
