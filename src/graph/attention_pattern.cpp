#include "graph/attention_pattern.hpp"

#include <algorithm>
#include <cmath>

#include "core/attention.hpp"

namespace pellucid::graph {
namespace {

using Term = AttentionForm::Term;

constexpr std::size_t most_score_steps = 16;
constexpr int deepest_number = 8;
/// Past so many terms, what is left of a mask is read from memory.
constexpr std::size_t most_absorbed_terms = 32;
/// A smaller mask that has several users is made once.
constexpr std::int64_t smallest_repeated_mask = 256 * 256;

bool is_term_dtype(DType dtype) {
  return dtype == bool_ || dtype == int32 || dtype == int64 || dtype == float32 || is_half(dtype);
}

/// It neither overflows nor decides anything by a float.
bool is_harmless_cast(DType from, DType to) {
  if (from == to || from == bool_ || to == float32) return true;
  return is_integer(from) && (to == bool_ || to == int64);
}

class AttentionFinder {
 public:
  AttentionFinder(const Graph& graph, const Uses& uses, Assumptions& assumptions)
      : graph_(graph), uses_(uses), assumptions_(assumptions) {}

  std::optional<Candidate> find(int second) {
    const CallSignature& weighing = graph_[second].call()->signature;
    dtype_ = weighing.operands[0].dtype;
    const int weights = operand(second, 0);
    if (!weighing.operands[0].layout.is_identity(size(weights))) return std::nullopt;
    const int softmax = softmax_behind(weights);
    if (softmax < 0 || !find_scores(operand(softmax, 0))) return std::nullopt;
    const int first = steps_.front();
    const CallSignature& scoring = graph_[first].call()->signature;
    const std::int64_t keys = graph_[softmax].shape.back();
    if (scoring.operands[1].layout.shape[2] != keys || weighing.operands[0].layout.shape[2] != keys)
      return std::nullopt;
    choose_axes(softmax, operand(first, 1));

    form_.product_dtype = scoring.dtype;
    found_.operands.resize(3);
    found_.signature.operands.resize(3);
    const Layout& queries = scoring.operands[0].layout;
    Layout transposed = scoring.operands[1].layout;
    std::swap(transposed.shape[1], transposed.shape[2]);
    std::swap(transposed.strides[1], transposed.strides[2]);
    const bool is_whole =
        add_matrix(AttentionForm::Queries, operand(first, 0), queries.reshaped(rows_of(queries.shape[2]))) &&
        add_matrix(AttentionForm::Keys, operand(first, 1), for_each_head(transposed, queries.shape[1])) &&
        add_matrix(AttentionForm::Values, operand(second, 1),
                   for_each_head(weighing.operands[1].layout, weighing.operands[0].layout.shape[1])) &&
        add_steps() && add_row_condition() && add_result(second);
    if (!is_whole) return std::nullopt;
    found_.signature.id = OperationId::Attention;
    found_.signature.attention = std::make_shared<const AttentionForm>(std::move(form_));
    return std::move(found_);
  }

 private:
  /// Some elements of a value.
  struct Source {
    int value;
    Layout layout;
  };

  int operand(int value, std::size_t which) const { return graph_.operands_of(value)[which]; }
  std::int64_t size(int value) const { return element_count(graph_[value].shape); }
  bool is_private(int value) const { return uses_.only_user(value) >= 0; }
  bool is_view(int value) const { return graph_[value].kind == Kind::View; }
  bool is_reshape(int value) const {
    return is_view(value) && graph_[value].detail->layout.is_identity(size(operand(value, 0)));
  }
  bool is_score_cast(int value) const {
    return graph_[value].applies(Primitive::Cast) &&
           (graph_[value].dtype == dtype_ || graph_[value].dtype == float32);
  }
  int beneath_views(int value) const { return is_view(value) ? beneath_views(operand(value, 0)) : value; }

  /// As far as strides can say it.
  Source beneath_views(Source source) const {
    if (!is_view(source.value)) return source;
    std::optional<Layout> inner = compose(graph_[source.value].detail->layout, source.layout);
    return inner ? beneath_views({operand(source.value, 0), *std::move(inner)}) : source;
  }

  /// What all its elements are, if that follows from constants by exact steps that give birth to nothing.
  std::optional<Bits> number_of(int value, int depth = 0) {
    value = beneath_views(value);
    const Value& made = graph_[value];
    if (made.kind == Kind::Constant)
      return assumptions_.emplace_back(value, graph_.constants()[value]).second;
    if (made.kind != Kind::Apply || size(value) > 1 || depth == deepest_number || !is_floating(made.dtype) ||
        info(made.primitive).approximate || made.applies(Primitive::Select) ||
        made.applies(Primitive::Bitcast))
      return std::nullopt;
    std::vector<Bits> operands;
    for (const int each : graph_.operands_of(value)) {
      const std::optional<Bits> number = number_of(each, depth + 1);
      if (!number) return std::nullopt;
      operands.push_back(*number);
    }
    const Bits result = made.primitive == Primitive::Cast
                            ? convert(operands[0], graph_[operand(value, 0)].dtype, made.dtype)
                            : evaluate(made.primitive, made.dtype, operands.front(), operands.back());
    return std::isfinite(real_value(result, made.dtype)) ? std::optional(result) : std::nullopt;
  }

  bool is_zero(int value) { return number_of(value) == Bits{0}; }

  int softmax_behind(int value) {
    if (!is_private(value)) return -1;
    if (graph_[value].applies(Primitive::Select) && !form_.zeroes_nans && row_condition_ < 0) {
      const int condition = operand(value, 0);
      const int kept = operand(value, 2);
      if (graph_[condition].applies(Primitive::IsNan) && operand(condition, 0) == kept) {
        form_.zeroes_nans = true;
        const bool is_guard = is_private(condition) && uses_.count(kept) == 2 && !uses_.is_seen(kept);
        return is_guard && is_zero(operand(value, 1)) ? softmax_at(kept) : -1;
      }
      row_condition_ = condition;
      const int softmax = softmax_behind(operand(value, 1));
      return softmax >= 0 && is_zero(kept) ? softmax : -1;
    }
    return softmax_at(value);
  }

  /// Likewise, once its users have been judged.
  int softmax_at(int value) {
    if (is_reshape(value) || is_score_cast(value)) return softmax_behind(operand(value, 0));
    const Call* const call = graph_[value].call();
    if (call == nullptr || call->signature.id != OperationId::Softmax) return -1;
    const auto last_axis = static_cast<double>(graph_[value].shape.size()) - 1;
    return call->signature.attributes == std::vector{last_axis} ? value : -1;
  }

  /// Fills `steps_`, from the first product to `value`.
  bool find_scores(int value, std::size_t depth = 0) {
    const Value& made = graph_[value];
    if (depth == most_score_steps || !is_private(value) || (made.dtype != dtype_ && made.dtype != float32))
      return false;
    const auto through = [&](std::size_t which) { return find_scores(operand(value, which), depth + 1); };
    bool is_found = false;
    if (is_library_product(made)) {
      is_found = made.call()->signature.operands[0].dtype == dtype_;
    } else if (is_reshape(value) || is_score_cast(value) || made.applies(Primitive::Tanh) ||
               made.applies(Primitive::Divide)) {
      is_found = through(0);
    } else if (made.applies(Primitive::Add) || made.applies(Primitive::Multiply)) {
      is_found = through(0) || through(1);
    } else if (made.applies(Primitive::Select)) {
      is_found = through(1) || through(2);
    }
    if (is_found) steps_.push_back(value);
    return is_found;
  }

  /// The batch axes are those of the scores, with heads that share their keys on an axis of their own.
  void choose_axes(int softmax, int keys) {
    Shape shape = graph_[softmax].shape;
    for (const int step : steps_) {
      const Shape& other = graph_[step].shape;
      if (other.size() > shape.size() && other.back() == shape.back()) shape = other;
    }
    if (shape.size() == 1) shape.insert(shape.begin(), 1);
    std::ranges::copy_if(shape.begin(), shape.end() - 2, std::back_inserter(scores_),
                         [](std::int64_t extent) { return extent > 1; });
    if (scores_.empty()) scores_.push_back(1);
    if (const std::int64_t copies = copies_in(keys);
        copies > 1 && scores_.back() > copies && scores_.back() % copies == 0) {
      scores_.back() /= copies;
      scores_.push_back(copies);
    }
    scores_.insert(scores_.end(), shape.end() - 2, shape.end());
  }

  /// How often a view on the way to `value` repeats each matrix.
  std::int64_t copies_in(int value) const {
    if (graph_[value].applies(Primitive::Multiply)) return copies_in(operand(value, 0));
    if (!is_view(value)) return 1;
    const Layout layout = graph_[value].detail->layout.coalesced();
    for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
      if (layout.strides[axis] == 0) return layout.shape[axis];
    }
    return copies_in(operand(value, 0));
  }

  std::int64_t query_count() const { return scores_[scores_.size() - 2]; }

  /// [batch axes..., queries, width].
  Shape rows_of(std::int64_t width) const {
    Shape shape = scores_;
    shape.back() = width;
    return shape;
  }

  /// [batch, keys, width] over the batch axes. A product takes the heads that share a matrix as more `rows`.
  std::optional<Layout> for_each_head(Layout stack, std::int64_t rows) const {
    if (rows % query_count() != 0) return std::nullopt;
    Shape shape = rows_of(stack.shape[2]);
    shape[shape.size() - 2] = stack.shape[1];
    stack.shape.insert(stack.shape.begin() + 1, rows / query_count());
    stack.strides.insert(stack.strides.begin() + 1, 0);
    return stack.reshaped(shape);
  }

  int add_operand(const Source& source) {
    found_.operands.push_back(source.value);
    found_.signature.operands.push_back({graph_[source.value].dtype, source.layout});
    return static_cast<int>(found_.operands.size()) - 1;
  }

  struct Reading {
    Source source;
    std::optional<Bits> factor = std::nullopt;
    std::optional<Source> bias = std::nullopt;
  };

  /// The same matrix, from one step further back.
  std::optional<Reading> further_back(Reading reading) {
    const auto [value, layout] = reading.source;
    if (is_view(value)) {
      std::optional<Layout> inner = compose(graph_[value].detail->layout, layout);
      if (!inner) return std::nullopt;
      reading.source = {operand(value, 0), *std::move(inner)};
      return reading;
    }
    if (reading.bias || uses_.is_seen(value)) return std::nullopt;
    for (const std::size_t own : {0, 1}) {
      if (graph_[value].applies(Primitive::Multiply) && !reading.factor) {
        reading.factor = number_of(operand(value, 1 - own));
        reading.source.value = operand(value, own);
        if (reading.factor) return reading;
      }
      if (graph_[value].applies(Primitive::Add) &&
          is_library_product(graph_[beneath_views(operand(value, own))])) {
        reading.bias = beneath_views({operand(value, 1 - own), layout});
        reading.source.value = operand(value, own);
        if (reading.bias->layout.strides[layout.shape.size() - 2] == 0) return reading;
      }
    }
    return std::nullopt;
  }

  bool add_matrix(AttentionForm::Matrix which, int value, const std::optional<Layout>& layout) {
    if (!layout) return false;
    Reading best{{value, *layout}};
    const auto has_dense_rows = [](const Reading& reading) {
      return reading.source.layout.strides.back() == 1;
    };
    for (auto reading = further_back(best); reading; reading = further_back(*reading)) {
      if (has_dense_rows(*reading) || !has_dense_rows(best)) best = *reading;
    }
    found_.operands[which] = best.source.value;
    found_.signature.operands[which] = {dtype_, best.source.layout};
    form_.prologues[which] = {best.bias ? add_operand(*best.bias) : -1, best.factor};
    return true;
  }

  int add_term(Term term) {
    const auto same = std::ranges::find_if(form_.terms, [&](const Term& other) {
      return term.kind == other.kind && term.dtype == other.dtype && term.primitive == other.primitive &&
             term.terms == other.terms && term.bits == other.bits && term.operand == other.operand &&
             term.layout == other.layout;
    });
    if (same != form_.terms.end()) return static_cast<int>(same - form_.terms.begin());
    form_.terms.push_back(std::move(term));
    return static_cast<int>(form_.terms.size()) - 1;
  }

  /// It is one of a few constants, so no fault is decided by comparing it.
  bool is_chosen_constant(int value) const {
    value = beneath_views(value);
    return graph_[value].kind == Kind::Constant ||
           (graph_[value].applies(Primitive::Select) && is_chosen_constant(operand(value, 1)) &&
            is_chosen_constant(operand(value, 2)));
  }

  /// Whether the attention is to compute this part of a mask for itself.
  bool absorbs(const Source& source) const {
    const Value& made = graph_[source.value];
    if (made.kind != Kind::Apply || form_.terms.size() >= most_absorbed_terms) return false;
    const DType taken = graph_[graph_.operands_of(source.value).back()].dtype;
    if (!is_term_dtype(taken)) return false;
    const Strides& strides = source.layout.strides;
    const bool is_square = strides.back() != 0 && strides[strides.size() - 2] != 0;
    const bool is_worth_it = is_square && size(source.value) >= smallest_repeated_mask;
    using enum Primitive;
    switch (made.primitive) {
      case Select: return is_worth_it || is_private(source.value);
      case Cast: return is_harmless_cast(taken, made.dtype) && (is_worth_it || is_private(source.value));
      case And:
      case Or:
      case Not: return is_worth_it && taken == bool_;
      case Add:
      case Subtract:
      case Multiply: return is_worth_it;
      case Equal:
      case NotEqual:
      case Less:
      case LessEqual:
        return is_worth_it && (!is_floating(taken) || (is_chosen_constant(operand(source.value, 0)) &&
                                                       is_chosen_constant(operand(source.value, 1))));
      default: return false;
    }
  }

  int term_for(const Source& whole) {
    const Source source = beneath_views(whole);
    const Value& made = graph_[source.value];
    Term term{Term::Kind::Apply, made.dtype};
    if (const std::optional<Bits> number = number_of(source.value)) {
      term.kind = Term::Kind::Constant;
      term.bits = *number;
    } else if (absorbs(source)) {
      term.primitive = made.primitive;
      for (const int each : graph_.operands_of(source.value))
        term.terms.push_back(term_for({each, source.layout}));
    } else {
      term.kind = made.kind == Kind::Iota ? Term::Kind::Position : Term::Kind::Load;
      term.layout = source.layout;
      if (term.kind == Term::Kind::Load) term.operand = add_operand(source);
    }
    return add_term(std::move(term));
  }

  bool add_scaling(int step, int score) {
    const Value& made = graph_[step];
    AttentionForm::Scaling scaling{made.primitive, made.dtype};
    if (info(made.primitive).arity == 2) {
      const std::optional<Bits> number = number_of(operand(step, operand(step, 0) == score ? 1 : 0));
      if (!number) return false;
      scaling.number = real_value(*number, made.dtype);
      const double inverse = real_value(to_bits(1 / scaling.number, made.dtype), made.dtype);
      if (made.primitive == Primitive::Divide && inverse * scaling.number == 1)
        scaling = {Primitive::Multiply, made.dtype, inverse};
    }
    form_.scalings.push_back(scaling);
    form_.terms[0].dtype = made.dtype;
    return true;
  }

  bool add_steps() {
    form_.terms = {{Term::Kind::Score, form_.product_dtype}};
    for (std::size_t at = 1; at < steps_.size(); ++at) {
      const int step = steps_[at];
      const int score = steps_[at - 1];
      const Value& made = graph_[step];
      if (is_view(step)) continue;
      const bool masks = made.primitive == Primitive::Add || made.primitive == Primitive::Select;
      if (!masks && form_.masked == 0) {
        if (!add_scaling(step, score)) return false;
        continue;
      }
      if (!masks && !(made.primitive == Primitive::Cast && is_harmless_cast(graph_[score].dtype, made.dtype)))
        return false;
      Term term{Term::Kind::Apply, made.dtype, made.primitive};
      for (const int each : graph_.operands_of(step))
        term.terms.push_back(each == score ? form_.masked : term_for({each, Layout::row_major(scores_)}));
      form_.masked = add_term(std::move(term));
    }
    return true;
  }

  bool add_row_condition() {
    if (row_condition_ < 0) return true;
    const Source source = beneath_views({row_condition_, Layout::row_major(scores_)});
    if (source.layout.strides.back() != 0) return false;
    form_.row_is_kept = term_for(source);
    return true;
  }

  /// Where `view` puts each element of the result, if it only reorders whole rows.
  static std::optional<Layout> reordered(const Layout& view, const Layout& result) {
    if (view.size() != result.size() || view.repeats()) return std::nullopt;
    Layout moved = result;
    for (std::size_t axis = 0; axis < moved.shape.size(); ++axis) {
      const std::optional<std::int64_t> element = view.element_at(result.strides[axis]);
      if (moved.shape[axis] > 1 && !element) return std::nullopt;
      if (moved.shape[axis] > 1) moved.strides[axis] = *element;
    }
    if (moved.strides.back() != 1 || moved.highest() >= view.size()) return std::nullopt;
    const std::optional<Layout> back = compose(view, moved);
    return back && back->coalesced() == result.coalesced() ? std::optional(moved) : std::nullopt;
  }

  bool add_result(int product) {
    int last = product;
    form_.result = Layout::row_major(rows_of(graph_[product].call()->signature.operands[1].layout.shape[2]));
    for (int user = uses_.only_user(last); user >= 0; user = uses_.only_user(last)) {
      if (is_view(user)) {
        std::optional<Layout> moved = reordered(graph_[user].detail->layout, form_.result);
        if (!moved) break;
        form_.result = *std::move(moved);
      } else if (!graph_[user].applies(Primitive::Cast) || graph_[user].dtype != dtype_) {
        break;
      }
      last = user;
    }
    found_.value = last;
    found_.signature.dtype = dtype_;
    found_.signature.shape = graph_[last].shape;
    return graph_[last].dtype == dtype_;
  }

  const Graph& graph_;
  const Uses& uses_;
  Assumptions& assumptions_;
  DType dtype_ = float16;
  std::vector<int> steps_;
  int row_condition_ = -1;
  Shape scores_;  ///< [batch axes..., queries, keys]
  AttentionForm form_;
  Candidate found_;
};

}  // namespace

std::optional<Candidate> attention_ending_at(const Graph& graph, const Uses& uses, int product,
                                             Assumptions& assumptions) {
  return AttentionFinder(graph, uses, assumptions).find(product);
}

}  // namespace pellucid::graph
