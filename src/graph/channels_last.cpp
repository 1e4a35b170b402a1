#include "graph/channels_last.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "graph/passes.hpp"

namespace pellucid::graph {
namespace {

/// With the entry of the channels moved to the end.
Shape channels_moved(Shape list) {
  std::rotate(list.begin() + 1, list.begin() + 2, list.end());
  return list;
}

Layout channels_moved(const Layout& layout) {
  return {channels_moved(layout.shape), channels_moved(layout.strides), layout.offset};
}

/// An image of `shape`, in memory that has its channels last.
Layout lying_channels_last(const Shape& shape) {
  Strides strides = Layout::row_major(channels_moved(shape)).strides;
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return {shape, strides};
}

/// Whether the two orders differ.
bool is_image(const Shape& shape) {
  return shape.size() > 2 && shape[1] > 1 && element_count(shape) > shape[0] * shape[1];
}

class Reorderer {
 public:
  Reorderer(const Inlined& inlined, bool is_for_gpu)
      : is_for_gpu_(is_for_gpu),
        inlined_(inlined),
        graph_(inlined.graph),
        is_last_(graph_.size()),
        is_seen_(graph_.size()),
        in_chain_(graph_.size()),
        users_(graph_.size()),
        reads_(graph_.size()),
        build_(graph_.size()) {}

  Inlined run() && {
    for (const int output : graph_.outputs()) is_seen_[output] = true;
    for (int value = 0; value < graph_.size(); ++value) {
      is_seen_[value] = is_seen_[value] || graph_[value].held || graph_[value].ran_before;
      for (const int operand : graph_.operands_of(value)) ++users_[operand];
    }
    for (int value = 0; value < graph_.size(); ++value) is_last_[value] = comes_last(value);
    for (int value = graph_.size(); value-- > 0;) count_reads(value);

    std::vector<int> origin;
    for (int value = 0; value < graph_.size(); ++value) {
      made_.push_back(add(value));
      origin.resize(build_.size(), inlined_.origin[value]);
    }
    // A run may keep any value that stands for one of the program's, and a link has its elements in another
    // order.
    std::vector<int> result;
    for (const int value : inlined_.result) result.push_back(is_continued_[value] ? -1 : made_[value]);
    return {std::move(build_).finish(made_of(graph_.outputs())), std::move(origin), std::move(result)};
  }

 private:
  std::vector<int> made_of(std::span<const int> values) const {
    std::vector<int> found;
    for (const int value : values) found.push_back(made_[value]);
    return found;
  }

  bool is_last_as(int value, const Shape& shape) const {
    return is_last_[value] && graph_[value].shape == shape;
  }

  /// Whether it is quickest to go through its elements with the channels innermost.
  bool comes_last(int number) {
    const Value& value = graph_[number];
    const std::span<const int> operands = graph_.operands_of(number);
    if (!is_image(value.shape)) return false;
    if (value.kind == Kind::View) {
      const Layout& layout = value.detail->layout;
      const std::int64_t dense =
          is_last_[operands[0]] ? Layout::row_major(graph_[operands[0]].shape).strides[1] : 1;
      return layout.shape == value.shape && layout.strides[1] == dense && !layout.repeats();
    }
    if (is_seen_[number]) return false;
    if (value.kind == Kind::Extend) return is_last_as(operands[0], value.detail->extension->source);
    if (value.kind == Kind::Update) return ends_chain(number);
    return value.kind == Kind::Apply &&
           std::ranges::any_of(operands, [&](int operand) { return is_last_as(operand, value.shape); });
  }

  bool writes_box(const Value& value) const {
    if (value.kind != Kind::Update || value.detail->layout.shape.size() != value.shape.size()) return false;
    const Layout& layout = value.detail->layout;
    const Shape corner = unravel(layout.offset, value.shape);
    for (std::size_t axis = 0; axis < corner.size(); ++axis) {
      if (corner[axis] + layout.shape[axis] > value.shape[axis]) return false;
    }
    return layout.strides == Layout::row_major(value.shape).strides;
  }

  /// Marks the writes that make a join or a padded array, and their blank base, if a piece has its channels
  /// last.
  bool ends_chain(int last) {
    const Shape& shape = graph_[last].shape;
    std::vector<int> chain;
    bool gains = false;
    int link = last;
    for (; writes_box(graph_[link]) && !in_chain_[link]; link = graph_.operands_of(link)[0]) {
      chain.push_back(link);
      gains = gains || is_last_as(graph_.operands_of(link)[1], graph_[link].detail->layout.shape);
      const int base = graph_.operands_of(link)[0];
      if (users_[base] > 1 || is_seen_[base] || graph_[base].shape != shape) return false;
    }
    const Value& base = graph_[link];
    const bool is_blank =
        base.kind == Kind::Uninitialized || base.kind == Kind::Constant ||
        (base.kind == Kind::View && element_count(graph_[graph_.operands_of(link)[0]].shape) == 1);
    if (chain.empty() || !(in_chain_[link] || (gains && is_blank))) return false;
    chain.push_back(link);
    for (const int member : chain) {
      in_chain_[member] = true;
      is_continued_[member] = member != last;
    }
    return true;
  }

  /// The scheduler stores what lies beneath such a value, and not the value.
  bool only_passes(int number) const {
    const Value& value = graph_[number];
    return value.kind == Kind::View || value.kind == Kind::Extend || value.kind == Kind::Update ||
           (value.applies(Primitive::Cast) && value.role != Role::Result && value.dtype == float32 &&
            is_half(graph_[graph_.operands_of(number)[0]].dtype));
  }

  void count_reads(int number) {
    const Value& value = graph_[number];
    const std::span<const int> operands = graph_.operands_of(number);
    const bool overlaps =
        value.kind == Kind::View && element_count(value.shape) > element_count(graph_[operands[0]].shape);
    for (const int operand : operands)
      reads_[operand] = std::min(reads_[operand] + (overlaps              ? 2
                                                    : only_passes(number) ? reads_[number]
                                                                          : 1),
                                 2);
  }

  int view(int source, Layout layout, int like) {
    Value value{{Kind::View, Primitive::Add, role_of(like)}, build_[source].dtype, layout.shape};
    value.detail = std::make_shared<Detail>(Detail{.layout = std::move(layout)});
    return build_.add(std::move(value), std::array{source}, graph_.site(like));
  }

  Role role_of(int like) const { return graph_[like].role == Role::Inner ? Role::Inner : Role::Plain; }

  int moved(int source, const Shape& shape, int like) {
    return view(source, channels_moved(Layout::row_major(shape)), like);
  }

  /// `stored`, which has its channels last, as the image `like`.
  int turned_back(int stored, int like) {
    const int image = view(stored, lying_channels_last(graph_[like].shape), like);
    stored_[image] = stored;
    return image;
  }

  int add_link(int number, std::vector<int> operands) {
    Value value = graph_[number];
    const Shape shape = std::exchange(value.shape, channels_moved(value.shape));
    value.has_channels_moved = true;
    if (value.kind == Kind::View)
      value.detail = std::make_shared<Detail>(Detail{.layout = channels_moved(value.detail->layout)});
    if (value.kind != Kind::Update)
      return build_.add(std::move(value), operands, graph_.site(number), graph_.constants()[number]);

    const Layout& box = graph_[number].detail->layout;
    const Layout written{box.shape, lying_channels_last(shape).strides,
                         lying_channels_last(shape).position(box.offset)};
    value.detail = std::make_shared<Detail>(Detail{.layout = channels_moved(written)});
    operands[1] = moved(operands[1], box.shape, number);
    const int updated = build_.add(std::move(value), operands, graph_.site(number));
    return is_continued_[number] ? updated : turned_back(updated, number);
  }

  /// Its results stay in their order if the channels, or else all the axes after them, are reduced.
  bool may_turn(const Value& value, int operand) const {
    if (value.kind != Kind::Reduce || !is_last_as(operand, value.detail->layout.shape)) return false;
    const std::uint32_t places = (1U << value.detail->layout.shape.size()) - 4;
    if ((value.detail->reduced_axes & 2U) != 0) return true;
    // A small image is in a GPU's cache, and needs the many threads that share a row to hide the waits.
    constexpr std::int64_t largest_small = 1 << 19;
    return (value.detail->reduced_axes & places) == places &&
           (!is_for_gpu_ || element_count(value.detail->layout.shape) > largest_small);
  }

  int add_turned(int number, int operand) {
    Value value = graph_[number];
    const Shape& shape = graph_[number].detail->layout.shape;
    const std::uint32_t axes = value.detail->reduced_axes;
    value.detail = std::make_shared<Detail>(
        Detail{.layout = Layout::row_major(channels_moved(shape)),
               .reduced_axes = (axes & 1U) | axes >> 2U << 1U | (axes >> 1U & 1U) << (shape.size() - 1)});
    return build_.add(std::move(value), std::array{moved(operand, shape, number)}, graph_.site(number));
  }

  int add(int number) {
    const Value& value = graph_[number];
    std::vector<int> operands = made_of(graph_.operands_of(number));
    if (in_chain_[number]) return add_link(number, std::move(operands));
    if (!operands.empty() && may_turn(value, graph_.operands_of(number)[0]))
      return add_turned(number, operands[0]);
    // Each convolution would otherwise have a copy of its own, and the scheduler would not store the first.
    if (value.kind == Kind::View && !is_seen_[number] && stored_.contains(operands[0])) {
      const int stored = stored_.at(operands[0]);
      const std::optional<Layout> both = compose(build_[operands[0]].detail->layout, value.detail->layout);
      if (both && both->is_identity(element_count(build_[stored].shape))) return stored;
    }
    const int own = build_.copy(graph_, number, operands);
    if (!is_last_[number] || only_passes(number) || reads_[number] < 2) return own;
    Value turned{{Kind::Apply, Primitive::Cast, role_of(number)}, value.dtype, channels_moved(value.shape)};
    turned.has_channels_moved = true;
    const int copy =
        build_.add(std::move(turned), std::array{moved(own, value.shape, number)}, graph_.site(number));
    return turned_back(copy, number);
  }

  bool is_for_gpu_;
  const Inlined& inlined_;
  const Graph& graph_;
  Marks is_last_;
  Marks is_seen_;  ///< The program may ask for it, in its own order.
  Marks in_chain_;
  Marks is_continued_ = Marks(graph_.size());  ///< Only the next write of its chain uses it.
  std::vector<int> users_;
  std::vector<int> reads_;  ///< Of each element: 0, 1, or 2 for more.
  Builder build_;
  std::vector<int> made_;
  std::map<int, int> stored_;  ///< By the new values that `turned_back` gave.
};

}  // namespace

Inlined with_channels_last(Inlined inlined, const Graph& whole, bool is_for_gpu) {
  for (int value = 0; value < whole.size(); ++value) {
    if (const Call* call = whole[value].call(); call != nullptr && is_convolution(call->signature.id))
      return Reorderer(inlined, is_for_gpu).run();
  }
  return inlined;
}

}  // namespace pellucid::graph
