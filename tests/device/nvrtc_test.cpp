// Which NVRTC is taken, what is said when none will do, and kernels for the oldest GPUs. None needs a GPU.
#include "device/cuda/nvrtc.hpp"

#include <cstdlib>
#include <filesystem>

#include "compiler/codegen/codegen.hpp"
#include "device/cpu/process.hpp"
#include "device/cuda/cuda_backend.hpp"
#include "device/reference/reference_backend.hpp"
#include "harness/harness.hpp"
#include "pellucid/pellucid.hpp"
#include "runtime/engine.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace {

bool is_left_out() { return std::getenv("PELLUCID_TEST_NO_NVRTC") != nullptr; }
constexpr const char* left_out = "PELLUCID_TEST_NO_NVRTC is set: an NVRTC that is tried and unloaded leaks";

class NvrtcSearch : public testing::Test {
 protected:
  void SetUp() override {
    if (is_left_out()) GTEST_SKIP() << left_out;
    if (!find_program("cc")) GTEST_SKIP() << "there is no C compiler to build a stand-in for NVRTC";
  }

  /// Puts a stand-in for NVRTC 12.`minor`, which knows one architecture, in a folder of CUDA_HOME.
  void install(const std::string& folder, int minor, int architecture) const {
    std::string source = text(R"(
      int nvrtcVersion(int* major, int* minor) {{ *major = 12; *minor = {}; return 0; }}
      int nvrtcGetNumSupportedArchs(int* count) {{ *count = 1; return 0; }}
      int nvrtcGetSupportedArchs(int* list) {{ *list = {}; return 0; }})",
                              minor, architecture);
    for (const char* unused : {"GetErrorString", "CreateProgram", "DestroyProgram", "CompileProgram",
                               "GetProgramLogSize", "GetProgramLog", "GetCUBINSize", "GetCUBIN"})
      source += text("void nvrtc{}(void) {{}}", unused);
    make_private_folders(home.path() + "/" + folder);
    const Outcome built = run_program({*find_program("cc"), "-shared", "-fPIC", home.write("nvrtc.c", source),
                                       "-o", text("{}/{}/libnvrtc.so.12", home.path(), folder)});
    ASSERT_TRUE(built.succeeded) << built.output;
  }

  test::TemporaryFolder home;
  test::Variable variable{"CUDA_HOME", home.path()};
};

TEST_F(NvrtcSearch, AnOldOneHidesNoOther) {
  install("lib64", 0, 90);
  install("lib", 8, 777);
  EXPECT_EQ(Nvrtc(777).version(), "12.8");
  EXPECT_EQ(Nvrtc(90, 12).version(), "12.0");
  const std::string message = test::error_from([] { Nvrtc(999); });
  EXPECT_TRUE(test::contains(message, "NVRTC 12.0 at") && test::contains(message, "NVRTC 12.8 at"))
      << message;
}

TEST(NvrtcAdvice, NamesAToolkitThatKnowsTheGpu) {
  if (is_left_out()) GTEST_SKIP() << left_out;
  // No NVRTC has these architectures, so each search fails whatever is installed.
  const auto advice = [](int architecture, int driver) {
    return test::error_from([&] { Nvrtc(architecture, driver); });
  };
  EXPECT_TRUE(test::contains(advice(63, 13), "cuda12 extra"));
  EXPECT_TRUE(test::contains(advice(74, 13), "cuda12 extra"));
  EXPECT_TRUE(test::contains(advice(76, 13), "cuda13 extra"));
  EXPECT_TRUE(test::contains(advice(76, 12), "cuda12 extra"));
  EXPECT_TRUE(test::contains(advice(35, 12), "CUDA 12 begins at sm_50"));
}

/// Interprets the kernels that an old GPU would get, once NVRTC has built them.
class OldGpu : public ReferenceBackend {
 public:
  OldGpu(const Capabilities& capabilities, Nvrtc nvrtc)
      : ReferenceBackend(capabilities, "old_gpu"), nvrtc_(std::move(nvrtc)) {}

  std::vector<std::shared_ptr<Program>> compile(std::span<const ir::Kernel* const> kernels) override {
    for (const ir::Kernel* kernel : kernels) {
      const codegen::Source source = codegen::to_cuda(*kernel);
      EXPECT_NE(nvrtc_.compile(source.text, kernel->group_size).find(source.symbol), std::string::npos);
    }
    return ReferenceBackend::compile(kernels);
  }

 private:
  Nvrtc nvrtc_;
};

class OldArchitecture : public test::OnReference, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Nvrtc, OldArchitecture, testing::Values(52, 60, 75));

TEST_P(OldArchitecture, CompilesScattersAndCheckedArithmetic) {
  if (is_left_out()) GTEST_SKIP() << left_out;
  // ./dev installs the wheel of NVRTC 12, the last that knows the first two.
  const auto wheels = in_wheels_beside(PELLUCID_SOURCE_DIR "/.venv/bin/pellucid", "libnvrtc.so.12");
  std::optional<test::Variable> home;
  if (!wheels.empty())
    home.emplace("CUDA_HOME", std::filesystem::path(wheels[0]).parent_path().parent_path());
  std::optional<Nvrtc> nvrtc;
  try {
    nvrtc.emplace(GetParam());
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  Capabilities capabilities = capabilities_for(GetParam());
  capabilities.host_memory = true;
  capabilities.replays = false;
  const Device gpu = runtime::make_device(std::make_unique<OldGpu>(capabilities, *nvrtc));
  for (const DType dtype : {float64, float32, float16, bfloat16, int64, int8}) {
    debug().set("nan-check=off");
    const Array x = test::array_of({1, 2, 3, 4}, dtype, {}, gpu);
    const Array totals = zeros({2}, dtype, gpu);
    put_along_axis(totals, test::array_of({0, 1, 1, 1}, int64, {}, gpu), x, 0, Combine::Add);
    EXPECT_TRUE(test::has_values(totals, {1, 9})) << name_of(dtype);
    debug().set("nan-check");
    EXPECT_TRUE(test::has_values(max(x * x + x), {20})) << name_of(dtype);
  }
}

}  // namespace
}  // namespace pellucid::device::cuda
