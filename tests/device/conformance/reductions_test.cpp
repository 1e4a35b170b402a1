// Reductions, scans and products, at the shapes that choose each kind of kernel.
#include <cmath>

#include "device/conformance/conformance.hpp"

namespace pellucid::test {
namespace {

TEST_P(Conformance, ReductionsOverEachSetOfAxes) {
  conforms([](Results& results) {
    const Array x = whole_numbers({5, 19, 37}, float32, -9, 9);
    for (int mask = 1; mask < 8; ++mask) {
      std::vector<int> axes;
      for (int axis = 0; axis < 3; ++axis) {
        if ((mask >> axis & 1) != 0) axes.push_back(axis);
      }
      results.push_back({text("sum over the axes in mask {}", mask), sum(x, axes)});
      results.push_back({text("max over the axes in mask {}", mask), max(x - 20, axes)});
    }
    results.push_back({"sum of a transposed view", sum(transpose(x[{all_of_axis, Slice{1, {}, 2}}]), 0)});
    results.push_back({"sum of nothing", sum(zeros({3, 0}, float32), 1)});
  });
}

TEST_P(Conformance, ReductionsOfEveryDtype) {
  conforms([](Results& results) {
    for (const DType dtype : every_dtype()) {
      const Array x =
          whole_numbers({3, 71}, dtype, is_unsigned_integer(dtype) || dtype == bool_ ? 0 : -50, 50);
      const Array signs = astype(where(x > 3, 1, -1), dtype);
      for (Result result : Results{{"sum", sum(x, 1)},
                                   {"prod", prod(signs, 1)},
                                   {"min", min(x, 1)},
                                   {"max", max(x, 1)},
                                   {"all", all(x, 1)},
                                   {"any", any(x > 49, 1)}}) {
        result.name += text(" of {}", name_of(dtype));
        results.push_back(result);
      }
    }
  });
}

TEST_P(Conformance, LongShortAndSplitReductions) {
  conforms([](Results& results) {
    const std::vector<std::pair<Shape, int>> cases = {{{1, 150001}, 1}, {{3, 20011}, 1}, {{20011, 3}, 0},
                                                      {{9, 1024}, 1},   {{700, 3}, 1},   {{300, 64}, 0},
                                                      {{33, 1}, 1}};
    for (const auto& [shape, axis] : cases) {
      const Array x = whole_numbers(shape, float32, -50, 50);
      results.push_back({"sum of " + to_string(shape), sum(x, axis)});
      results.push_back({"argmax of " + to_string(shape), argmax(x, axis)});
    }
  });
}

TEST_P(Conformance, ReductionsKeepANanOrAnInfFromAnyPosition) {
  conforms([](Results& results) {
    constexpr int side = 67;
    for (const double special : {std::nan(""), -HUGE_VAL}) {
      std::vector<double> values(side * side, 1);
      for (int row = 0; row < side; ++row) values[row * side + row] = special;
      const Array x = array_of(values, float32, Shape{side, side});
      for (const int axis : {0, 1}) {
        const std::string name = text(" with {} over axis {}", special, axis);
        results.insert(results.end(), {{"sum" + name, sum(x, axis)},
                                       {"min" + name, min(x, axis)},
                                       {"max" + name, max(x, axis)},
                                       {"argmin" + name, argmin(x, axis)}});
      }
    }
  });
}

TEST_P(Conformance, RowsThatAreReducedAndThenMapped) {
  conforms([](Results& results) {
    const std::vector<std::pair<Shape, DType>> cases = {{{7, 5}, float32},    {{3, 384}, float32},
                                                        {{2, 5003}, float32}, {{5, 129}, float16},
                                                        {{5, 64}, bfloat16},  {{4, 33}, float64}};
    for (const auto& [shape, dtype] : cases) {
      const Array x = real_numbers(shape, dtype);
      const double error = few_roundings(dtype).relative * (is_half(dtype) ? 1 : 10);
      const std::string name = to_string(dtype, shape);
      results.push_back({"softmax of " + name, softmax(x), Tolerance{error, 0}});
      results.push_back({"layer norm of " + name, layer_norm(x, x[0], x[1]), Tolerance{error, error}});
    }
    results.push_back(
        {"softmax of columns", softmax(real_numbers({21, 45}, float32), 0), Tolerance{1e-5, 0}});
  });
}

TEST_P(Conformance, Scans) {
  conforms([](Results& results) {
    const Array x = real_numbers({4, 9, 35}, float32);
    for (const int axis : {0, 1}) results.push_back({text("cumsum along {}", axis), cumsum(x, axis)});
    // A GPU adds along the last axis in another order, as it does in a sum.
    results.push_back({"cumsum along 2", cumsum(whole_numbers({4, 9, 35}, float32, -99, 99), 2)});
    results.push_back({"cumprod", cumprod(real_numbers({3, 20}, float64), 1)});
    results.push_back({"cumsum of float16", cumsum(real_numbers({300}, float16))});
    results.push_back({"cumsum of reversed int8", cumsum(flip(whole_numbers({5001}, int8, -100, 100)))});
  });
}

TEST_P(Conformance, ScansInParts) {
  conforms([](Results& results) {
    const Array x = whole_numbers({1700, 5}, float32, -99, 99);
    results.push_back({"cumsum of columns", cumsum(x, 0)});
    results.push_back({"cummax of columns", cummax(x, 0)});
    results.push_back({"cummin of a row", cummin(x)});
    results.push_back({"cumsum of a middle axis", cumsum(whole_numbers({2, 130, 3}, int32, -99, 99), 1)});
  });
}

TEST_P(Conformance, RunningSumsOverflowOnlyWhereTheTotalDoes) {
  conforms([](Results& results) {
    for (const auto& [dtype, huge] : {std::pair(float32, 0x1p127), std::pair(float64, 0x1p1023)}) {
      // The total goes between -huge, 0 and huge, and any two neighbours of one sign overflow.
      const auto swinging = [&](std::int64_t length) {
        return astype(where((arange(length) + 1) % 4 < 2, huge, -huge), dtype);
      };
      const Array row = swinging(dtype == float32 ? 25'003 : 1'500);
      results.push_back({"a row", cumsum(row)});
      results.push_back({"columns", cumsum(tile(expand_dims(swinging(203), 1), {1, 4}), 0)});
      const Array steps = zeros({300, 2}, dtype);
      for (const auto& [place, sign] : {std::pair(5, -1), {40, 1}, {41, 1}, {100, -1}, {120, -1}})
        steps[place] = sign * huge;
      results.push_back({"parts whose sums overflow", cumsum(steps, 0)});
      steps[200] = std::numeric_limits<double>::infinity();
      results.push_back({"with an Inf", cumsum(copy(transpose(steps)), 1)});
      const double tiny = dtype == float32 ? 0x1p-149 : 0x1p-1074;
      results.push_back({"subnormals", cumsum(full({300, 2}, tiny, dtype), 0)});
    }
  });
}

TEST_P(Conformance, VeryManyShortRows) {
  conforms([](Results& results) {
    const Array gaps = abs(whole_numbers({65'537, 1}, float32, -9, 9) - whole_numbers({9}, float32, -9, 9));
    results.push_back({"argmin of what meets a short list", argmin(gaps, 1)});
    results.push_back({"sum", sum(whole_numbers({65'537, 9}, int32, -9, 9), 1)});
    const Array points = whole_numbers({65'537, 3}, float32, -9, 9);
    results.push_back({"less the greatest", points - max(points, 1, true)});
  });
}

TEST_P(Conformance, MatrixProducts) {
  conforms([](Results& results) {
    for (const DType dtype : {float16, bfloat16, float32, float64, int32}) {
      const Array a = whole_numbers({2, 3, 9, 17}, dtype, -3, 3);
      const Array b = whole_numbers({3, 17, 11}, dtype, -3, 3, 2);
      const std::string name = text(" of {}", name_of(dtype));
      results.push_back({"broadcast batches" + name, matmul(a, b)});
      results.push_back({"transposed" + name, matmul(matrix_transpose(b), matrix_transpose(a[1]))});
      if (dtype != float16 && dtype != float32) continue;
      results.push_back(
          {"odd offsets" + name, matmul(a[{1, 1, Slice{1, {}}, Slice{1, {}}}], b[{2, Slice{1, {}}}])});
      results.push_back({"steps" + name, matmul(a[{0, 0, all_of_axis, Slice{{}, {}, -2}}], a[{1, 2}])});
      results.push_back({"by a vector" + name, matmul(a, a[{0, 0, 0}]) + 1});
    }
  });
}

}  // namespace
}  // namespace pellucid::test
