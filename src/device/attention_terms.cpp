#include "device/attention_terms.hpp"

#include "core/site.hpp"
#include "support/text.hpp"

namespace pellucid::device {
namespace {

std::string rounded_pair(DType dtype, const std::string& pair) {
  return is_half(dtype) ? text("rounded_{}({})", name_of(dtype), pair) : pair;
}

std::string scaling_statements(const AttentionTiles& tiles) {
  const AttentionForm& form = tiles.form();
  // The usual scale is applied to both halves at once, while they are still packed from their rounding.
  const bool starts_packed = is_half(form.product_dtype) && !form.scalings.empty() &&
                             form.scalings[0].primitive == Primitive::Multiply;
  std::string lines = starts_packed ? text("score = rounded_product(score, REAL({}));\n",
                                           AttentionTiles::number_of_scaling(0))
                                    : text("score = {};\n", rounded_pair(form.product_dtype, "score"));
  for (int number = starts_packed ? 1 : 0; number < std::ssize(form.scalings); ++number) {
    const AttentionForm::Scaling& step = form.scalings[number];
    std::string pair = "score";
    if (step.primitive == Primitive::Tanh) {
      lines += "see(score, seen);\n";
      pair = "pair_of(tanh_of(score.x), tanh_of(score.y))";
    } else if (step.primitive != Primitive::Cast) {
      pair = text("pair_of(score.x * REAL({0}), score.y * REAL({0}))",
                  AttentionTiles::number_of_scaling(number));
    }
    lines += text("score = {};\n", rounded_pair(step.dtype, pair));
  }
  return lines + "see(score, seen);\n";
}

/// Each term is two variables, for two neighbouring keys, since halves are rounded in pairs.
class TermPrinter {
 public:
  explicit TermPrinter(const AttentionTiles& tiles) : tiles_(tiles), terms_(tiles.form().terms) {}

  /// A compiler drops those that `last` does not need.
  std::string up_to(int last) const {
    std::string lines;
    for (int term = 0; term <= last; ++term) lines += statements(term);
    return lines;
  }

  std::string element(int term, int side) const {
    return is_floating(terms_[term].dtype) ? text("t{}.{}", term, "xy"[side])
                                           : text("t{}{}", term, "xy"[side]);
  }

 private:
  using Kind = AttentionForm::Term::Kind;

  static const char* type_of(DType dtype) {
    return is_floating(dtype) ? "float" : dtype == int64 ? "Wide" : dtype == int32 ? "int" : "bool";
  }

  std::string statements(int number) const {
    const AttentionForm::Term& term = terms_[number];
    if (!is_floating(term.dtype)) {
      return text("{} {} = {}, {} = {};\n", type_of(term.dtype), element(number, 0), value(number, 0),
                  element(number, 1), value(number, 1));
    }
    const std::string pair = text("pair_of({}, {})", value(number, 0), value(number, 1));
    if (term.kind != Kind::Apply || info(term.primitive).ring_operator == 0)
      return text("Pair t{} = {};\n", number, pair);
    return text("Pair t{0} = {1};\nsee_birth(t{0}, t{2}, t{3}, seen);\n", number,
                rounded_pair(term.dtype, pair), term.terms[0], term.terms[1]);
  }

  std::string value(int number, int side) const {
    const AttentionForm::Term& term = terms_[number];
    if (term.kind == Kind::Score) return text("score.{}", "xy"[side]);
    if (term.kind == Kind::Apply) return applied(term, side);
    if (term.kind == Kind::Constant) {
      const int place = tiles_.number_of_term(number);
      return is_floating(term.dtype) ? text("REAL({})", place)
                                     : text("{}(NUMBER({}))", type_of(term.dtype), place);
    }
    // Strides that the compiler knows let it load once for both rows, and from one address for all keys.
    const int array = tiles_.array_of(number);
    const AttentionTiles::Strided& strided = tiles_.arrays[array];
    const std::int64_t stride = strided.layout.strides.back();
    const std::string step =
        stride == 0 || stride == 1 ? text("{}", stride) : text("COLUMN_STRIDE({})", array);
    const std::string start =
        text("ROW_START({}, row, {}) + Wide(key) * {}", array, strided.row_stride() != 0, step);
    const std::string further = text("(ahead + {}) * {}", side, step);
    if (term.kind == Kind::Position)
      return text("{}(BASE({}) + {} + {})", type_of(term.dtype), array, start, further);
    const bool has_pairs = strided.has_runs_of(2);
    return text("load_{}(BASE({}), {}, {}, {}, ahead + {} < KEY_COUNT - key)", name_of(term.dtype), array,
                start, further, has_pairs, has_pairs ? 0 : side);
  }

  std::string applied(const AttentionForm::Term& term, int side) const {
    const auto operand = [&](std::size_t which) { return element(term.terms[which], side); };
    const auto binary = [&](const char* sign) { return text("({} {} {})", operand(0), sign, operand(1)); };
    using enum Primitive;
    switch (term.primitive) {
      case Select: return text("({} ? {} : {})", operand(0), operand(1), operand(2));
      case Cast: return text("{}({})", type_of(term.dtype), operand(0));
      case Not: return "!" + operand(0);
      case And: return binary("&&");
      case Or: return binary("||");
      case Equal: return binary("==");
      case NotEqual: return binary("!=");
      case Less: return text("(ordered({}) < ordered({}))", operand(0), operand(1));
      case LessEqual: return text("(ordered({}) <= ordered({}))", operand(0), operand(1));
      default: break;
    }
    const char sign = info(term.primitive).ring_operator;
    if (sign == 0) internal_error(text("attention cannot apply {}", info(term.primitive).name));
    if (is_floating(term.dtype)) return text("({} {} {})", operand(0), sign, operand(1));
    return text("{}(wrapping({}) {} wrapping({}))", type_of(term.dtype), operand(0), sign, operand(1));
  }

  const AttentionTiles& tiles_;
  const std::vector<AttentionForm::Term>& terms_;
};

}  // namespace

std::string attention_macros(const AttentionTiles& tiles) {
  const AttentionForm& form = tiles.form();
  std::string lines;
  const auto define = [&](std::string_view name, std::int64_t value) {
    lines += text("#define {} {}\n", name, value);
  };
  define("IS_BFLOAT16", tiles.call.dtype == bfloat16);
  define("AXES", tiles.axes);
  define("ARRAYS", std::ssize(tiles.arrays));
  define("NUMBERS", std::ssize(tiles.numbers));
  define("RESULT", tiles.result_array());
  define("WIDTH", tiles.width);
  define("VALUE_WIDTH", tiles.value_width);
  define("TILE_ROWS", tiles.tile_rows);
  define("TILE_KEYS", tiles.tile_keys);
  define("PACKS_HEADS", tiles.packs_heads);
  define("IS_SURVEYED", tiles.is_surveyed);
  define("IS_SPLIT", tiles.parts > 1);
  define("IS_MASKED", form.masked != 0);
  define("ZEROES_NANS", form.zeroes_nans);
  define("SCORES_ARE_FLOAT16", form.terms[form.masked].dtype == float16);
  define("RESULT_HAS_RUNS", tiles.arrays[tiles.result_array()].has_runs_of(8));
  for (const auto& [name, sign] : {std::pair("IN_RESULT", Sign::InResult),
                                   {"IN_SCORES", Sign::InScores},
                                   {"IN_MASKS", Sign::InMasks},
                                   {"IN_WEIGHTS", Sign::InWeights}})
    define(name, static_cast<int>(sign));
  for (int matrix = 0; const char* name : {"QUERIES", "KEYS", "VALUES"}) {
    const auto& [bias, factor] = form.prologues[matrix];
    define(name, matrix);
    define(text("{}_BIAS", name), bias);
    define(text("{}_HAVE_FACTOR", name), factor.has_value());
    define(text("{}_HAVE_RUNS", name),
           tiles.arrays[matrix].has_runs_of(8) && (bias < 0 || tiles.arrays[bias].has_runs_of(8)));
    ++matrix;
  }
  return lines;
}

AttentionBodies attention_bodies(const AttentionTiles& tiles) {
  const TermPrinter printer(tiles);
  const AttentionForm& form = tiles.form();
  return {scaling_statements(tiles), text("{}score = t{};\n", printer.up_to(form.masked), form.masked),
          form.row_is_kept < 0 ? "return true;\n"
                               : text("{}return {};\n", printer.up_to(form.row_is_kept),
                                      printer.element(form.row_is_kept, 0))};
}

}  // namespace pellucid::device
