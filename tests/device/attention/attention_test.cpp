// A merged attention with no GPU: what its Call says, how a second run explains its signs, and that its CUDA
// text compiles. tests/python/test_attention.py runs the kernels themselves.
#include "core/attention.hpp"

#include <cmath>
#include <filesystem>

#include "device/cuda/attention.hpp"
#include "device/reference/reference_backend.hpp"
#include "harness/harness.hpp"
#include "pellucid/pellucid.hpp"
#include "runtime/engine.hpp"

namespace pellucid::device {
namespace {

constexpr double minus_inf = -std::numeric_limits<double>::infinity();

/// Follows an `AttentionForm` one element at a time.
class AttentionByLoops {
 public:
  AttentionByLoops(const CallSignature& call, std::span<const Address> operands)
      : call_(call), form_(*call.attention), operands_(operands) {}

  void run(Address result) {
    const std::int64_t queries = *(form_.result.shape.end() - 2);
    const std::int64_t width = form_.result.shape.back();
    for (std::int64_t row = 0; row < form_.result.size() / width; ++row) {
      const std::vector<double> weights = weights_of(row, row / queries);
      for (std::int64_t column = 0; column < width; ++column) {
        double sum = 0;
        for (std::int64_t key = 0; key < keys_; ++key)
          sum += weights[key] * element(AttentionForm::Values, row / queries * keys_ + key, column);
        store_bits(host_pointer(result + 2 * form_.result.position(row * width + column)), call_.dtype,
                   to_bits(sum, call_.dtype));
        if (!std::isfinite(sum)) give(Sign::InResult);
      }
    }
  }

 private:
  Bits load(int operand, std::int64_t at) const {
    const auto& [dtype, layout] = call_.operands[operand];
    return load_bits(host_pointer(operands_[operand] + size_of(dtype) * layout.position(at)), dtype);
  }

  double element(int matrix, std::int64_t row, std::int64_t column) const {
    const std::int64_t at = row * call_.operands[matrix].layout.shape.back() + column;
    const auto& [bias, factor] = form_.prologues[matrix];
    Bits bits = load(matrix, at);
    if (bias >= 0) bits = evaluate(Primitive::Add, call_.dtype, bits, load(bias, at));
    if (factor) bits = evaluate(Primitive::Multiply, call_.dtype, bits, *factor);
    return real_value(bits, call_.dtype);
  }

  void give(Sign sign) const {
    const std::span<const Address> more = operands_.last(SignArguments);
    if (more[SignWord] == 0) return;
    *host_pointer<std::uint64_t>(more[SignWord]) &= ~static_cast<std::uint64_t>(sign);
    *host_pointer<std::uint64_t>(more[AlarmWord]) = 0;
  }

  double rounded(double score, DType dtype) const {
    score = real_value(to_bits(score, dtype), dtype);
    if (!std::isfinite(score)) give(Sign::InScores);
    return score;
  }

  std::vector<Bits> terms_at(std::int64_t at, double score) const {
    using enum AttentionForm::Term::Kind;
    std::vector<Bits> all;
    for (const AttentionForm::Term& term : form_.terms) {
      const std::vector<int>& of = term.terms;
      all.push_back(term.kind == Score                    ? to_bits(score, term.dtype)
                    : term.kind == Constant               ? term.bits
                    : term.kind == Load                   ? load(term.operand, at)
                    : term.kind == Position               ? static_cast<Bits>(term.layout.position(at))
                    : term.primitive == Primitive::Select ? all[of[all[of[0]] != 0 ? 1 : 2]]
                    : term.primitive == Primitive::Cast
                        ? convert(all[of[0]], form_.terms[of[0]].dtype, term.dtype)
                        : evaluate(term.primitive, form_.terms[of[0]].dtype, all[of[0]], all[of.back()]));
    }
    return all;
  }

  std::vector<double> weights_of(std::int64_t row, std::int64_t batch) const {
    std::vector<double> weights;
    double total = 0;
    for (std::int64_t key = 0; key < keys_; ++key) {
      double score = 0;
      for (std::int64_t at = 0; at < call_.operands[0].layout.shape.back(); ++at)
        score +=
            element(AttentionForm::Queries, row, at) * element(AttentionForm::Keys, batch * keys_ + key, at);
      score = rounded(score, form_.product_dtype);
      for (const auto& [primitive, dtype, number] : form_.scalings) {
        if (primitive == Primitive::Multiply) score *= number;
        if (primitive == Primitive::Divide) score /= number;
        score = rounded(primitive == Primitive::Tanh ? std::tanh(score) : score, dtype);
      }
      const Bits masked = terms_at(row * keys_ + key, score)[form_.masked];
      total += weights.emplace_back(std::exp(real_value(masked, form_.terms[form_.masked].dtype)));
    }
    const bool is_zeroed = form_.zeroes_nans && !(total > 0 && std::isfinite(total));
    if (is_zeroed) give(Sign::InWeights);
    for (double& weight : weights) weight = is_zeroed ? 0 : weight / total;
    return weights;
  }

  const CallSignature& call_;
  const AttentionForm& form_;
  std::span<const Address> operands_;
  std::int64_t keys_ = *(call_.operands[AttentionForm::Keys].layout.shape.end() - 2);
};

class AttendingBackend : public ReferenceBackend {
 public:
  explicit AttendingBackend(std::vector<CallSignature>& calls)
      : ReferenceBackend(plain_capabilities(), "attending"), calls_(calls) {}

  Routine routine_for(const CallSignature& call) override {
    if (!call.attention) return ReferenceBackend::routine_for(call);
    return {[this, call](std::span<const Address> operands, Address result) {
      AttentionByLoops(calls_.emplace_back(call), operands).run(result);
    }};
  }

 private:
  std::vector<CallSignature>& calls_;
};

class MergedAttention : public test::OnReference {
 protected:
  /// [1, heads, rows, 8], of small numbers but for one row.
  Array matrix(std::int64_t heads, std::int64_t rows, std::int64_t odd_row = -1, double odd_value = 0) {
    std::vector<double> values;
    for (std::int64_t at = 0; at < heads * rows * 8; ++at)
      values.push_back(at / 8 == odd_row ? odd_value : std::sin(static_cast<double>(at * at + rows)) / 8);
    return test::array_of(values, float16, Shape{1, heads, rows, 8}, attending);
  }

  /// With two heads to each of keys, and the heads joined.
  static Array attend(const Array& q, const Array& k, const Array& v, const Array& is_seen) {
    const Array scores = matmul(q * 2, matrix_transpose(repeat(k, 2, 1))) / 4;
    return reshape(swapaxes(matmul(softmax(where(is_seen, scores, minus_inf)), repeat(v, 2, 1)), 1, 2),
                   {q.shape()[2], -1});
  }

  Array causal(std::int64_t queries, std::int64_t keys) const {
    return arange(0, keys, 1, int64, attending) <= expand_dims(arange(0, queries, 1, int64, attending), 1);
  }

  /// Query 3 of the last head overflows with key `key`.
  Array overflowing(std::int64_t key) {
    return attend(matrix(4, 6, 21, 100), matrix(2, 7, 7 + key, 100), matrix(2, 7), causal(6, 7));
  }

  std::vector<CallSignature> calls;
  Device attending = runtime::make_device(std::make_unique<AttendingBackend>(calls));
};

TEST_F(MergedAttention, MeansWhatItsStepsDo) {
  const auto result = [&] { return attend(matrix(4, 6) * 8, matrix(2, 7) * 8, matrix(2, 7), causal(6, 7)); };
  debug().set("nan-check");
  const Array merged = result();
  eval({merged});
  ASSERT_EQ(calls.size(), 1U);
  EXPECT_EQ(calls[0].operands[AttentionForm::Keys].layout.strides[1], 0)
      << "the keys are not repeated in memory";
  debug().set("fusion=off");
  EXPECT_TRUE(test::all_close(merged, result(), {0, 3e-4}));
  EXPECT_TRUE(notes().empty());
}

TEST_F(MergedAttention, AnOverflowIsNamedAtItsScore) {
  debug().set("nan-check");
  const Report report = inspect({{"result", overflowing(2)}});
  ASSERT_TRUE(report.has_fault());
  EXPECT_EQ(report.faults[0].headline(), "matmul overflowed float16");
  EXPECT_EQ(report.faults[0].index, (Shape{0, 3, 3, 2}));
  EXPECT_EQ(calls.size(), 1U);
}

TEST_F(MergedAttention, AHarmlessOneIsANoteThatCostsOneSecondRun) {
  debug().set("nan-check");
  std::vector<std::int64_t> launches;
  for (int step = 0; step < 3; ++step) {
    const std::int64_t before = stats().launches;
    const Array result = overflowing(5);
    synchronize();
    launches.push_back(stats().launches - before);
  }
  ASSERT_EQ(notes().size(), 1U);
  EXPECT_EQ(notes()[0].index, (Shape{0, 3, 3, 5}));
  EXPECT_GT(launches[0], launches[1]);
  EXPECT_EQ(launches[1], launches[2]);
}

TEST_F(MergedAttention, ACacheIsWrittenInPlaceAfterIt) {
  debug().set("nan-check");
  const Array queries = matrix(4, 6, 21, 100);
  const Array cache = matrix(2, 7, 9, 100);
  const Array first = attend(queries, cache, cache, causal(6, 7));
  eval({first});
  cache[{0, 1, 2}] = 0;
  const Array second = attend(queries, cache, cache, causal(6, 7));
  EXPECT_FALSE(inspect({{"second", second}}).has_fault());
  EXPECT_EQ(calls.size(), 1U) << "as with no check, a graph that writes into its input is not merged";
  EXPECT_EQ(inspect({{"first", first}}).faults.at(0).index, (Shape{0, 3, 3, 2}));
}

TEST_F(MergedAttention, WithNoRoomForASecondRunTheVerdictIsUnknown) {
  debug().set("nan-check");
  const Array result = overflowing(2);
  eval({result});
  set_memory_limit(memory_usage(attending).live_bytes, attending);
  synchronize();
  set_memory_limit(0, attending);
  EXPECT_TRUE(test::contains(runtime::Session::current().take_report(attending.engine()).reason,
                             "could not be traced"));
}

TEST_F(MergedAttention, CompilesForBothKindsOfMatrixCore) {
  const auto wheels = cuda::in_wheels_beside(PELLUCID_SOURCE_DIR "/.venv/bin/pellucid", "libnvrtc.so.12");
  std::optional<test::Variable> home;
  if (!wheels.empty())
    home.emplace("CUDA_HOME", std::filesystem::path(wheels[0]).parent_path().parent_path());
  eval({attend(matrix(4, 6), matrix(2, 600), matrix(2, 600), causal(6, 600))});
  for (const int architecture : {cuda::oldest_for_attention, 90}) {
    std::optional<cuda::Nvrtc> nvrtc;
    try {
      nvrtc.emplace(architecture);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    cuda::AttentionKernels kernels(calls.at(0), architecture, 100);
    kernels.tiles.is_surveyed = true;
    const std::string cubin = nvrtc->compile_as_written(kernels.source(), kernels.has_warp_groups);
    for (const char* name : {"pellucid_survey", "pellucid_attend", "pellucid_combine"})
      EXPECT_NE(cubin.find(name), std::string::npos) << name;
  }
}

}  // namespace
}  // namespace pellucid::device
