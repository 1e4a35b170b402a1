// What is explained is what runs; and the dumps of how it was compiled.
#include <filesystem>
#include <map>

#include "harness/arrays.hpp"

namespace pellucid::test {
namespace {

using Explain = OnReference;

std::string last_reason(const Array& x) { return explain({x}).kernels.back().boundaries.at(0).reason; }

TEST_F(Explain, AKernelHasItsLinesExpressionInputsAndScalars) {
  const Array grid = varied({6, 8});
  const Array inner = grid[{Slice{1, -1}, Slice{1, -1}}];
  const Array square = inner * inner;
  const Array result = square + square * 2.0;
  const Stats before = stats();
  const Explanation explanation = explain({result});
  EXPECT_EQ(stats().launches, before.launches);
  EXPECT_EQ(stats().compiles, before.compiles);

  ASSERT_EQ(explanation.kernels.size(), 1U);
  const KernelExplanation& kernel = explanation.kernels[0];
  EXPECT_EQ(kernel.label, "add(mul(in0, in0), mul(mul(in0, in0), 2.0f))");
  EXPECT_EQ(kernel.expression,
            (std::vector<std::string>{"x0 = mul(in0, in0)", "out0 = add(x0, mul(x0, 2.0f))"}));
  ASSERT_EQ(kernel.statements.size(), 2U);
  EXPECT_EQ(kernel.statements[1].line, kernel.statements[0].line + 1);
  EXPECT_EQ(kernel.statements[1].ops, (std::vector<std::string>{"multiply", "add"}));
  EXPECT_EQ(kernel.scalars, std::vector<std::string>{"2.0f"});
  EXPECT_EQ(kernel.bytes_moved, 2 * 24 * 4);
  EXPECT_TRUE(contains(explanation.text(), "float32[4, 6] of [6, 8], from element 9"));
}

TEST_F(Explain, EachBoundaryHasItsReason) {
  const Array x = varied({8, 8});
  EXPECT_TRUE(contains(last_reason(matmul(x + 1.0, x)), "a library reads"));
  EXPECT_TRUE(contains(last_reason(matmul(x, x) + 1.0), "made by a library"));
  EXPECT_TRUE(contains(last_reason(sum(varied({70'000}))), "split"));
  EXPECT_TRUE(contains(last_reason(sum(x - sum(x, 0), 1)), "does not run along the rows"));
  EXPECT_TRUE(contains(last_reason(take(x + 1.0, array_of({2, 0}, int64), 0)), "a gather"));
  const Array waves = sin(exp(x));
  EXPECT_TRUE(contains(last_reason(waves + transpose(waves)), "at other elements"));
  const Array written = copy(x);
  written[0] = 1.0;
  EXPECT_TRUE(contains(last_reason(written + 1.0), "a write to part"));
  debug().set("fusion", "off");
  EXPECT_EQ(last_reason(x * 2.0 + 1.0), "fusion is off");
}

TEST_F(Explain, FewerOperationsThanTheThresholdAreNotFused) {
  const Array x = array_of({1, 2});
  EXPECT_EQ(launches_of({x * 2.0 + 1.0}), 1);
  debug().set("fusion-min-ops", "3");
  EXPECT_TRUE(contains(last_reason(x * 2.0 + 1.0), "fusion-min-ops"));
  EXPECT_EQ(launches_of({x * 2.0 + 1.0}), 2);
  EXPECT_EQ(launches_of({x * 2.0 + 1.0 - x}), 1);
  EXPECT_TRUE(has_values(x * 2.0 + 1.0, {3, 5}));
}

TEST_F(Explain, LifetimesShowEachFreeAndReuse) {
  const Array x = varied({8, 8});
  const Array result = matmul(matmul(matmul(x, x) + 1.0, x), x);
  const Lifetimes lifetimes = show_lifetimes({result});
  ASSERT_EQ(lifetimes.steps.size(), 4U);
  EXPECT_EQ(lifetimes.steps[1].makes.at(0), "t1 float32[8, 8] (in place of t0)");
  EXPECT_EQ(lifetimes.steps[2].frees, std::vector<std::string>{"t1"});
  EXPECT_EQ(lifetimes.steps[3].makes.at(0), "t3 float32[8, 8] (reuses t1, kept)");
  EXPECT_EQ(lifetimes.peak_bytes, 3 * 256);
}

TEST_F(Explain, APlaceholderPlansForADeviceThatIsNotThere) {
  const Array x = placeholder({1 << 20, 1 << 16}, float32, "cuda");
  const Array y = softmax(x);
  const Explanation explanation = explain({y});
  EXPECT_EQ(explanation.kernels.at(0).group_size, 1024);
  EXPECT_EQ(explanation.lifetimes.peak_bytes, std::int64_t{1} << 39);
  EXPECT_NO_THROW(synchronize());
  EXPECT_TRUE(contains(error_from([&] { eval(y); }), "stand-in for cuda"));
}

TEST_F(Explain, FusionDebugPrintsEachPlanAndLaunch) {
  const auto printed = [] {
    testing::internal::CaptureStderr();
    eval(array_of({1, 2}) * 3.0 + 1.0);
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(printed(), "");
  debug().set("fusion-debug");
  const std::string first = printed();
  EXPECT_TRUE(contains(first, "out0 = add(mul(in0, 3.0f), 1.0f)"));
  EXPECT_TRUE(contains(printed(), "add(mul(in0, 3.0f), 1.0f)"));
}

TEST_F(Explain, AFaultCarriesItsLaunchsLabel) {
  debug().set("nan-check");
  EXPECT_EQ(cause_of_reading(sqrt(array_of({-1, 1}) * 2.0)).label, "sqrt(mul(in0, 2.0f))");
}

std::map<std::string, std::string> files_in(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    files[entry.path().filename()] = read_file(entry.path());
  return files;
}

using Dumps = OnDevice;
PELLUCID_ON_EVERY_DEVICE(Dumps);

TEST_P(Dumps, HoldEveryStageOfCachedKernelsTooAndRepeatExactly) {
  const auto dumped = [](bool on) {
    const TemporaryFolder folder;
    if (on) debug().set("ir-output-dir", folder.path());
    const Array y = exp(array_of({1, 2})) - 7.0;
    eval(y);
    debug().reset();
    return files_in(folder.path());
  };
  EXPECT_TRUE(dumped(false).empty());
  const auto files = dumped(true);
  EXPECT_EQ(files.size(), GetParam() == "reference" ? 5U : 7U);
  EXPECT_TRUE(contains(files.begin()->second, "= exp %"));
  EXPECT_TRUE(contains(files.rbegin()->second, "apply.exp"));
  EXPECT_EQ(dumped(true), files);
}

}  // namespace
}  // namespace pellucid::test
