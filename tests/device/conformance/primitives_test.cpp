// Every scalar primitive and cast, on every pair of special values of every dtype.
#include "device/conformance/conformance.hpp"
#include "runtime/lazy/build.hpp"

namespace pellucid::test {
namespace {

/// Those whose last bits are the maths library's choice.
bool is_approximate(Primitive primitive, DType dtype) {
  return is_floating(dtype) &&
         (primitive == Primitive::Power || (primitive >= Primitive::Exp && primitive <= Primitive::Erf));
}

void apply_every_primitive(DType dtype, Results& results) {
  const std::vector<Scalar> values = special_values(dtype);
  std::vector<Scalar> firsts;
  std::vector<Scalar> seconds;
  for (const Scalar& first : values) {
    firsts.insert(firsts.end(), values.size(), first);
    seconds.insert(seconds.end(), values.begin(), values.end());
  }
  const Array a = array_from(firsts, dtype);
  const Array b = array_from(seconds, dtype);

  const Operation operation("conformance", {});
  for (int number = 0; number < static_cast<int>(Primitive::Select); ++number) {
    const auto primitive = static_cast<Primitive>(number);
    const PrimitiveInfo& row = info(primitive);
    if (!row.takes(dtype) ||
        (primitive == Primitive::MultiplyHigh && (is_signed_integer(dtype) || dtype == uint8)))
      continue;
    results.push_back({text("{} of {}", row.name, name_of(dtype)),
                       row.arity == 1 ? lazy::apply(primitive, {b}) : lazy::apply(primitive, {a, b})});
    if (is_approximate(primitive, dtype)) results.back().tolerance = few_roundings(dtype);
  }
  const Array condition = whole_numbers(a.shape(), bool_, 0, 1);
  results.push_back(
      {text("select of {}", name_of(dtype)), lazy::apply(Primitive::Select, {condition, a, b})});
}

TEST_P(Conformance, PrimitivesOfFloats) {
  conforms([](Results& results) {
    for (const DType dtype : floating_dtypes) apply_every_primitive(dtype, results);
  });
}

TEST_P(Conformance, PrimitivesOfIntegersAndBool) {
  conforms([](Results& results) {
    for (const DType dtype : every_dtype()) {
      if (!is_floating(dtype)) apply_every_primitive(dtype, results);
    }
  });
}

TEST_P(Conformance, Casts) {
  conforms([](Results& results) {
    std::int64_t count = 50;
    for (const DType from : every_dtype()) {
      // Long enough for whole vectors, and of its own length so that each dtype has its own kernel.
      std::vector<Scalar> values = special_values(from);
      for (std::size_t at = 0; std::ssize(values) < count; ++at) values.push_back(values[at]);
      count += 2;
      const Array x = array_from(values, from);
      for (const DType to : every_dtype()) {
        results.push_back({text("{} to {}", name_of(from), name_of(to)), astype(x, to)});
        if (size_of(from) == size_of(to) && from != to && from != bool_ && to != bool_) {
          results.push_back({text("the bits of {} as {}", name_of(from), name_of(to)), bitcast(x, to)});
        }
      }
    }
  });
}

TEST_P(Conformance, NothingIsFoldedOrContracted) {
  conforms([](Results& results) {
    for (const DType dtype : floating_dtypes) {
      const Array special = array_from(special_values(dtype), dtype);
      const Array x = real_numbers({101}, dtype);
      const Array y = real_numbers({101}, dtype, 2);
      const std::string name(name_of(dtype));
      results.push_back({"x * 0 in " + name, special * 0.0});
      results.push_back({"x - x in " + name, subtract(special, special)});
      results.push_back({"x + 0 in " + name, special + 0.0});
      results.push_back({"x / 3 in " + name, x / 3.0});
      results.push_back({"x * y + x in " + name, x * y + x});
    }
  });
}

TEST_P(Conformance, ScalarArgumentsOfEveryDtype) {
  conforms([](Results& results) {
    for (const DType dtype : every_dtype()) {
      const Scalar value = is_floating(dtype) ? Scalar(-1.3) : Scalar(dtype == bool_ ? 1 : 101);
      results.push_back(
          {text("full of {}", name_of(dtype)), maximum(full({37}, value, dtype), zeros({37}, dtype))});
    }
    results.push_back({"a wide integer", arange(37) + std::int64_t{-0x123456789abcdef}});
    results.push_back({"random bits", Generator(7).random({37}, float32)});
  });
}

}  // namespace
}  // namespace pellucid::test
