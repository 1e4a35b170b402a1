// A kernel has one kind of row. So that reductions can nest in one kernel, short axes are spelled out, and so
// that a few long rows keep a device busy, they are split.
#include "compiler/schedule/rewrites.hpp"

#include "core/scalar_math.hpp"

namespace pellucid::schedule {
namespace {

using graph::Role;

constexpr std::int64_t longest_unrolled = 4;
/// With fewer results it costs little to store them, and the kernels serve other extents too.
constexpr std::int64_t fewest_unrolled = 256;
/// Lanes can lie along an axis that is any longer.
constexpr std::int64_t longest_kept_apart = 3;
constexpr std::int64_t shortest_row_apart = 32;

/// Appends partial reductions until what is left of `item` needs no splitting.
void split(Items& items, Item& item, const Capabilities& capabilities) {
  for (;;) {
    const Rows rows = item.rows();
    const std::int64_t parts = rows.parts(capabilities);
    if (parts == 1) return;
    Item partial = item;
    partial.parts = parts;
    partial.role = Role::Inner;
    partial.shape = rows.walks_along() ? Shape{rows.count(), parts} : Shape{parts, rows.count()};
    item.detail = std::make_shared<graph::Detail>(graph::Detail{
        .layout = Layout::row_major(partial.shape), .reduced_axes = rows.walks_along() ? 2U : 1U});
    item.inputs = {static_cast<int>(items.size())};
    items.push_back(std::move(partial));
  }
}

/// Appends the inner steps of one reduction.
class Steps {
 public:
  Steps(Items& items, Item& whole) : items_(items), whole_(whole) {}

  Item step(Kind kind, Shape shape, std::vector<int> inputs) const {
    Item item;
    item.kind = kind;
    item.primitive = whole_.primitive;
    item.role = Role::Inner;
    item.dtype = whole_.dtype;
    item.shape = std::move(shape);
    item.inputs = std::move(inputs);
    item.value = whole_.value;
    return item;
  }

  int add(Item item) {
    items_.push_back(std::move(item));
    return static_cast<int>(items_.size()) - 1;
  }

  int constant(double number, const Shape& shape) {
    Item item = step(Kind::Constant, shape, {});
    item.fixed_constant = to_bits(number, item.dtype);
    return add(std::move(item));
  }

  /// The result has the shape of the last operand.
  int apply(Primitive primitive, const std::vector<int>& operands) {
    Item item = step(Kind::Apply, items_[operands.back()].shape, operands);
    item.primitive = primitive;
    if (info(primitive).gives_bool) item.dtype = bool_;
    return add(std::move(item));
  }
  int with(Primitive primitive, int operand, double number) {
    return apply(primitive, {operand, constant(number, Shape(items_[operand].shape))});
  }

  int view(int source, Layout layout) {
    Item item = step(Kind::View, layout.shape, {source});
    item.dtype = items_[source].dtype;
    item.detail = std::make_shared<graph::Detail>(graph::Detail{.layout = std::move(layout)});
    return add(std::move(item));
  }

  /// One of the slices that together cover the reduction's input once.
  int slice(Layout layout) {
    const int number = view(whole_.inputs[0], std::move(layout));
    items_[number].continues_use = std::exchange(has_slice_, true);
    return number;
  }

  /// The reduction becomes the result of these steps, as a composite's is, so that a birth among them is its
  /// own.
  void finish(int last) {
    const bool gives_birth = is_floating(whole_.dtype) && info(whole_.primitive).gives_birth;
    if (whole_.role == Role::Plain && gives_birth) whole_.role = Role::Result;
    whole_.kind = Kind::Apply;
    whole_.primitive = Primitive::Cast;
    whole_.detail = nullptr;
    whole_.inputs = {last};
  }

 private:
  Items& items_;
  Item& whole_;
  bool has_slice_ = false;
};

void unroll(Items& items, Item& item) {
  Steps steps(items, item);
  const Rows rows = item.rows();
  Layout results = item.detail->layout;
  for (std::size_t axis = 0; axis < results.shape.size(); ++axis) {
    if ((item.detail->reduced_axes >> axis & 1U) != 0) results.shape[axis] = 1;
  }
  Item identity = steps.step(Kind::Constant, item.shape, {});
  identity.fixed_constant = identity_of(item.primitive, item.dtype);
  // A sum starts from +0, which matters if all that it adds is -0.
  int total = item.primitive == Primitive::Add ? steps.add(std::move(identity)) : -1;
  for (std::int64_t position = 0; position < rows.length(); ++position) {
    results.offset = rows.element_of(0, position);
    const int term = steps.slice(results);
    total = total < 0 ? term : steps.add(steps.step(Kind::Apply, item.shape, {total, term}));
  }
  steps.finish(total);
}

void keep_apart(Items& items, Item& item, const Capabilities& capabilities) {
  Steps steps(items, item);
  const Rows rows = item.rows();
  graph::Detail each;
  for (const Rows::Run& run : rows.runs()) {
    each.reduced_axes |= run.reduced ? 1U << each.layout.shape.size() : 0;
    each.layout.shape.push_back(run.extent);
  }
  Layout slice = Layout::row_major(each.layout.shape);
  const std::int64_t count = std::exchange(slice.shape.back(), 1);
  each.layout = Layout::row_major(slice.shape);
  const Shape shape = {rows.count() / count, 1};

  // The partial reductions come side by side, where they can share a kernel.
  Items totals;
  for (; slice.offset < count; ++slice.offset) {
    Item& total = totals.emplace_back(steps.step(Kind::Reduce, shape, {steps.slice(slice)}));
    total.detail = std::make_shared<graph::Detail>(each);
    split(items, total, capabilities);
  }
  std::vector<int> numbers;
  for (Item& total : totals) numbers.push_back(steps.add(std::move(total)));
  int joined = -1;
  for (std::int64_t index = 0; index < count; ++index) {
    Item next = steps.step(Kind::Extend, item.shape, {numbers[index]});
    if (joined >= 0) next.inputs.insert(next.inputs.begin(), joined);
    next.become(joined < 0 ? Kind::Extend : Kind::Overlay, {{shape[0], count}, shape, {0, index}});
    joined = steps.add(std::move(next));
  }
  steps.finish(joined);
}

/// The sum of a part may overflow though no running total does, and may then be twice the largest number. So
/// it joins the running total in two steps: itself and nothing, or if it is not finite, two halves of what
/// its terms give when they are scaled down. `totals` and `scaled` are [parts, rows], and this is [parts, 2,
/// rows].
int in_two_steps(Items& items, Steps& steps, int totals, int scaled) {
  const std::int64_t rows = items[totals].shape[1];
  const Shape shape = {items[totals].shape[0], 2, rows};
  const double largest = largest_finite(items[totals].dtype);
  const int total = steps.view(totals, {shape, {rows, 0, 1}});
  const int small = steps.view(scaled, {shape, {rows, 0, 1}});
  int half = steps.with(Primitive::Multiply, small, 0.5 / overflow_scale);
  // Two parts that overflow in opposite directions must not make a NaN.
  half = steps.with(Primitive::Maximum, steps.with(Primitive::Minimum, half, largest), -largest);
  half = steps.apply(Primitive::Select, {steps.apply(Primitive::IsFinite, {small}), half, small});
  const int step = steps.view(steps.add(steps.step(Kind::Iota, {2}, {})), {shape, {0, 1, 0}});
  const int whole = steps.apply(Primitive::Select,
                                {steps.with(Primitive::Equal, step, 0), total, steps.constant(0, shape)});
  return steps.apply(Primitive::Select, {steps.apply(Primitive::IsFinite, {total}), whole, half});
}

}  // namespace

std::vector<bool> nested_reductions(const graph::Graph& graph) {
  std::vector<std::optional<Rows>> feeds(graph.size());
  std::vector<bool> nested(graph.size(), false);
  for (int number = graph.size(); number-- > 0;) {
    const graph::Value& value = graph[number];
    if (value.kind == Kind::Reduce) {
      const Rows rows(value.detail->layout.shape, value.detail->reduced_axes);
      nested[number] = feeds[number] && feeds[number] != rows;
      feeds[number] = rows;
    } else if (value.kind != Kind::Apply && value.kind != Kind::View) {
      continue;
    }
    for (const int operand : graph.operands_of(number)) {
      if (feeds[number]) feeds[operand] = feeds[number];
    }
  }
  return nested;
}

void reshape_reduction(Items& items, Item& item, bool is_nested, bool fuses,
                       const Capabilities& capabilities) {
  const Rows rows = item.rows();
  const std::vector<Rows::Run>& runs = rows.runs();
  if (fuses && is_nested && rows.length() <= longest_unrolled && rows.count() >= fewest_unrolled)
    return unroll(items, item);
  if (fuses && runs.size() > 1 && !runs.back().reduced && runs.back().extent <= longest_kept_apart &&
      runs[runs.size() - 2].extent >= shortest_row_apart)
    return keep_apart(items, item, capabilities);
  split(items, item, capabilities);
}

void split_scan(Items& items, Item& item, const Capabilities& capabilities) {
  const Rows rows = item.rows();
  item.parts = scans_in_order(item) ? 1 : rows.scanned_parts(capabilities);
  if (item.parts == 1) return;
  Steps steps(items, item);
  const std::int64_t inner = rows.element_of(0, 1);
  const std::int64_t part = rows.scanned_part(capabilities);
  const Shape parts = {item.parts - 1, rows.count() / inner, part, inner};
  const Shape ends = {parts[0], rows.count()};
  const auto over = [](const Shape& shape, int axis) {
    return std::make_shared<graph::Detail>(
        graph::Detail{.layout = Layout::row_major(shape), .reduced_axes = 1U << axis});
  };
  const Layout terms = {parts, {part * inner, rows.length() * inner, inner, 1}};
  const auto total_of = [&](int values) {
    Item totals = steps.step(Kind::Reduce, ends, {values});
    totals.detail = over(parts, 2);
    split(items, totals, capabilities);
    return totals;
  };
  Item totals = total_of(steps.slice(terms));
  int addends = 0;
  if (steps_for_each_part(item) == 1) {
    addends = steps.add(std::move(totals));
  } else {
    Item scaled = total_of(steps.with(Primitive::Multiply, steps.slice(terms), overflow_scale));
    const int plain = steps.add(std::move(totals));
    addends = in_two_steps(items, steps, plain, steps.add(std::move(scaled)));
    // A team can only scan a row that is one line.
    items[addends].root = rows.count() == 1;
  }
  Item running = steps.step(Kind::Scan, {ends[0] * steps_for_each_part(item), ends[1]}, {addends});
  running.detail = over(running.shape, 0);
  split_scan(items, running, capabilities);
  item.inputs.push_back(steps.add(std::move(running)));
}

}  // namespace pellucid::schedule
