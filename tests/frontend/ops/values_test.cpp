// The operations against plain loops and worked examples. The Python tests compare far more with NumPy.
#include <cmath>
#include <numeric>

#include "harness/harness.hpp"
#include "pellucid/pellucid.hpp"

namespace pellucid::test {
namespace {

using Operations = OnDevice;
PELLUCID_ON_DEVICES(Operations, "reference", simulated_gpu, "cpu", "cuda");

std::vector<double> wave(int count) {
  std::vector<double> values;
  values.reserve(count);
  for (int index = 0; index < count; ++index) values.push_back(std::round(9 * std::sin(1.7 * index)));
  return values;
}

TEST_P(Operations, NumbersTakeTheDtypeOfTheArray) {
  const Array bytes = array<std::uint8_t>({250, 3});
  EXPECT_TRUE(same_bits(bytes + 10, array<std::uint8_t>({4, 13})));
  EXPECT_TRUE(same_bits(bytes * 0.5, array<double>({125, 1.5})));
  EXPECT_TRUE(has_values(bytes < 300, {1, 1}));
  EXPECT_EQ((ones({2}, float16) * 2.5).dtype(), float16);
  EXPECT_EQ((bytes + ones({}, int8)).dtype(), int16);
}

TEST_P(Operations, DivisionRoundsDown) {
  const Array a = array<int>({7, -7, 7, -7, 5});
  const Array b = array<int>({2, 2, -2, -2, 0});
  EXPECT_TRUE(has_values(floor_divide(a, b), {3, -4, -4, 3, 0}));
  EXPECT_TRUE(has_values(a % b, {1, 1, -1, -1, 0}));
  EXPECT_TRUE(has_values(floor_divide(array<double>({1, -1}), 0.1), {9, -10}));
}

TEST_P(Operations, HalvesAccumulateInFloat32) {
  // A float16 accumulator would stop at 2048.
  EXPECT_TRUE(same_bits(sum(ones({4096}, float16)), full({}, 4096, float16)));
  EXPECT_TRUE(same_bits(mean(full({8}, 60000, float16)), full({}, 60000, float16)));
}

TEST_P(Operations, ArgmaxTakesTheFirstExtremeOrNan) {
  const Array x = array_of({1, 5, 5, 2, NAN, 9}, float32, Shape{2, 3});
  EXPECT_TRUE(has_values(argmax(x, 1), {1, 1}));
  EXPECT_TRUE(has_values(argmin(x, 0), {0, 1, 0}));
}

TEST_P(Operations, RunningSumsMatchALoop) {
  const std::vector<double> values = wave(3001);
  std::vector<double> expected(values.size());
  std::partial_sum(values.begin(), values.end(), expected.begin());
  EXPECT_TRUE(has_values(cumsum(array_of(values)), expected));
}

TEST_P(Operations, TheRunningSumsOfAFewLongRowsAreWhole) {
  for (const Shape& shape : {Shape{33'001}, Shape{1100, 2}}) {
    const Array x = array_of(wave(static_cast<int>(element_count(shape))), int32, shape);
    const auto shifted_sums = [](const Array& terms) { return cumsum(terms[Slice{1, {}}], 0, int32) + 1; };
    EXPECT_TRUE(same_bits(shifted_sums(x), shifted_sums(x.to("reference")))) << to_string(shape);
  }
}

TEST_P(Operations, AScatterCombinesEachLaneInTurn) {
  for (const int each : {29, 601}) {
    const Array places = arange(0, 7 * each, 1) % 7;
    const Array totals = ones({7}, float32);
    set(totals, {places}, astype(places, float32), Combine::Add);
    EXPECT_TRUE(has_values((totals - 1) / each, {0, 1, 2, 3, 4, 5, 6}));
  }
}

TEST_P(Operations, BatchedProductsMatchALoop) {
  const std::vector<double> a = wave(2 * 3 * 4);
  const std::vector<double> b = wave(4 * 5);
  std::vector<double> expected(2 * 3 * 5);
  for (int row = 0; row < 6; ++row) {
    for (int column = 0; column < 5; ++column) {
      for (int k = 0; k < 4; ++k) expected[row * 5 + column] += a[row * 4 + k] * b[k * 5 + column];
    }
  }
  for (const DType dtype : {int32, float16, float32}) {
    const Array left = array_of(a, dtype, Shape{2, 3, 4});
    const Array right = array_of(b, dtype, Shape{4, 5});
    EXPECT_TRUE(has_values(matmul(left, right), expected)) << name_of(dtype);
    EXPECT_TRUE(has_values(einsum("bik,kj", {left, right}), expected)) << name_of(dtype);
  }
}

TEST_P(Operations, SoftmaxAndLayerNormMatchALoop) {
  const std::vector<double> row = {1000, 1001, 1003, 1004};
  const double total = std::exp(-4) + std::exp(-3) + std::exp(-1) + 1;
  std::vector<double> probabilities;
  std::vector<double> normalised;
  for (const double value : row) {
    probabilities.push_back(std::exp(value - 1004) / total);
    normalised.push_back((value - 1002) / std::sqrt(2.5 + 1e-5) * 3 + 1);
  }
  EXPECT_TRUE(has_values(softmax(array_of(row)), probabilities, {1e-5, 0}));
  EXPECT_TRUE(has_values(layer_norm(array_of(row), full({4}, 3, float32), ones({4}, float32)), normalised,
                         {1e-5, 0}));
}

TEST_P(Operations, ViewsWriteThrough) {
  const Array x = reshape(arange(6), {2, 3});
  transpose(x)[0] += 10;
  diagonal(x, 1) = -1;
  EXPECT_TRUE(has_values(x, {10, -1, 2, 13, 4, -1}));
}

TEST_P(Operations, IndexArraysAndMasks) {
  const Array x = reshape(arange(6), {2, 3});
  EXPECT_TRUE(has_values(get(x, {all_of_axis, IndexList{{-1, 0}}}), {2, 0, 5, 3}));
  EXPECT_TRUE(has_values(get(x, {x % 2 == 1}), {1, 3, 5}));
  set(x, {x > 3}, 0);
  set(x, {0, IndexList{{1, 1}}}, array<int>({7, 8}));
  set(x, {1, IndexList{{2, 2}}}, array<int>({7, 8}), Combine::Add);
  EXPECT_TRUE(has_values(x, {0, 8, 2, 3, 0, 15}));
}

TEST_P(Operations, JoiningRollingAndPadding) {
  const Array x = array<int>({1, 2, 3});
  EXPECT_TRUE(has_values(concat({x, array<double>({0.5})}), {1, 2, 3, 0.5}));
  EXPECT_TRUE(has_values(roll(x, -4), {2, 3, 1}));
  EXPECT_TRUE(has_values(pad(x, {{3, 1}}, PadMode::Reflect), {2, 3, 2, 1, 2, 3, 2}));
}

TEST_P(Operations, SortsAreStable) {
  const Array x = array_of({2, NAN, -0.0, 2, 0.0, -HUGE_VAL});
  EXPECT_TRUE(has_values(argsort(x), {5, 2, 4, 0, 3, 1}));
  EXPECT_TRUE(has_values(argsort(x, 0, true), {1, 0, 3, 2, 4, 5}));
  EXPECT_TRUE(has_values(unique_all(x).counts, {1, 2, 2, 1}));
}

TEST_P(Operations, RandomNumbersArePhilox) {
  // Random123's known answer for a zero counter and key begins 6627e8d5 e169c58d.
  const double expected = std::ldexp(static_cast<double>(0x6627e8d5e169c58dULL >> 11), -53);
  EXPECT_EQ(Generator(0).random({}).item<double>(), expected);
}

using Printing = OnReference;

// The expected texts are what NumPy 2.4 prints.
TEST_F(Printing, FollowsNumPy) {
  EXPECT_EQ(to_string(array<double>({1, -2.5, NAN, 1.0 / 3})),
            "[ 1.         -2.5                nan  0.33333333]");
  EXPECT_EQ(to_string(array<float>({1e-5F, 0.1F, 123.5F})), "[1.000e-05 1.000e-01 1.235e+02]");
  EXPECT_EQ(to_string(arange(2) == 0), "[ True False]");
  EXPECT_EQ(to_string(reshape(arange(4), {2, 1, 2})), "[[[0 1]]\n\n [[2 3]]]");
  EXPECT_EQ(to_string(arange(2000)), "[   0    1    2 ... 1997 1998 1999]");
  EXPECT_EQ(to_string(arange(27)),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25 26]");
  EXPECT_EQ(to_string(full({}, 0.1, float16)), "0.1");
  EXPECT_EQ(to_string(full({}, 1e20)), "1e+20");
  EXPECT_EQ(to_string(zeros({0, 2})), "[]");
}

}  // namespace
}  // namespace pellucid::test
