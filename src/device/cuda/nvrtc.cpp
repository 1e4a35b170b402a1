#include "device/cuda/nvrtc.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "pellucid/error.hpp"
#include "support/shared_library.hpp"
#include "support/spelling.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace {

/// The number that stands before `words` in what ptxas says of a kernel.
std::int64_t count_of(std::string_view words, std::string_view log) {
  const std::size_t end = log.find(words);
  if (end == std::string_view::npos) return 0;
  log = log.substr(0, end);
  return whole_number(log.substr(log.rfind(' ') + 1)).value_or(0);
}

/// A thread is given registers in steps. With the fewest, as many threads are resident as ever can be.
constexpr std::int64_t register_step = 8;
constexpr std::int64_t fewest_registers = 32;

std::int64_t registers_given(std::string_view log) {
  return (count_of(" registers", log) + register_step - 1) / register_step * register_step;
}

std::int64_t spilled_words(std::string_view log) { return count_of(" bytes spill stores", log) / 4; }

/// The more registers a thread has, the fewer are resident, and the more it costs to give up another block.
bool spills_little(std::string_view log) {
  const std::int64_t registers = registers_given(log);
  return registers >= 80 || spilled_words(log) <= (registers >= 64 ? 16 : 4);
}

/// What the user can do to get an NVRTC, up to the major version `newest`, for `architecture`.
std::string remedy(int architecture, int newest) {
  constexpr int first_in_cuda12 = 50;
  constexpr int first_in_cuda13 = 75;
  if (architecture < first_in_cuda12) return text("CUDA {} begins at sm_{}", oldest_toolkit, first_in_cuda12);
  return text("install Pellucid's cuda{0} extra or a CUDA {0} toolkit, or set CUDA_HOME",
              architecture < first_in_cuda13 ? oldest_toolkit : newest);
}

}  // namespace

Nvrtc::Nvrtc(int architecture, int newest) : architecture_(architecture) {
  newest = std::min(newest, newest_toolkit);
  if (newest < oldest_toolkit)
    throw Error(ErrorKind::Device, text("the driver is older than CUDA {}", oldest_toolkit));
  std::vector<std::string> reasons;
  for (int major = newest; major >= oldest_toolkit; --major) {
    const SharedLibrary library = first_that_serves(toolkit_candidates("nvrtc", major),
                                                    [this](SharedLibrary& each) { return adopt(each); });
    if (library.usable()) return;
    reasons.push_back(library.failure());
  }
  throw Error(ErrorKind::Device, text("no usable NVRTC was found for sm_{}; {} ({})", architecture,
                                      remedy(architecture, newest), join(reasons, "; ")));
}

std::string Nvrtc::adopt(SharedLibrary& library) {
  int (*get_version)(int*, int*) = nullptr;
  int (*count_architectures)(int*) = nullptr;
  int (*list_architectures)(int*) = nullptr;
  library.bind(get_version, "nvrtcVersion");
  library.bind(count_architectures, "nvrtcGetNumSupportedArchs");
  library.bind(list_architectures, "nvrtcGetSupportedArchs");
  library.bind(error_text_, "nvrtcGetErrorString");
  library.bind(create_, "nvrtcCreateProgram");
  library.bind(destroy_, "nvrtcDestroyProgram");
  library.bind(compile_, "nvrtcCompileProgram");
  library.bind(log_size_, "nvrtcGetProgramLogSize");
  library.bind(get_log_, "nvrtcGetProgramLog");
  library.bind(cubin_size_, "nvrtcGetCUBINSize");
  library.bind(get_cubin_, "nvrtcGetCUBIN");
  if (!library.usable()) return library.failure();

  path_ = library.path();
  get_version(&major_, &minor_);
  int count = 0;
  count_architectures(&count);
  std::vector<int> architectures(count);
  list_architectures(architectures.data());
  if (std::ranges::find(architectures, architecture_) == architectures.end()) {
    return text("NVRTC {} at {} does not compile for sm_{}", version(), path_, architecture_);
  }
  // NVRTC opens this by name, which fails when its folder is off the loader's path unless it is loaded
  // already.
  const SharedLibrary builtins(
      {text("{}/libnvrtc-builtins.so.{}", path_.substr(0, path_.rfind('/')), version())});
  return {};
}

std::string Nvrtc::version() const { return text("{}.{}", major_, minor_); }

std::vector<std::string> Nvrtc::flags() const {
  std::vector<std::string> words = {text("--gpu-architecture=sm_{}", architecture_),
                                    "--std=c++17",
                                    "--fmad=false",
                                    "--ftz=false",
                                    "--prec-div=true",
                                    "--prec-sqrt=true",
                                    "--ptxas-options=-v",
                                    "--disable-warnings"};
  // From 12.9 NVRTC has a cache of its own, and says nothing of a kernel that it finds there.
  if (major_ > 12 || minor_ >= 9) words.emplace_back("--no-cache");
  return words;
}

std::string Nvrtc::identity() const {
  // The size tells apart the patch releases, which NVRTC does not report.
  struct stat status = {};
  stat(path_.c_str(), &status);
  return text("NVRTC {} {} {}", version(), status.st_size, join(flags(), " "));
}

std::string Nvrtc::compile(const std::string& source, int group_size) const {
  const auto build_within = [&](std::int64_t registers) {
    constexpr std::int64_t register_file = 65536;
    std::vector<std::string> words = flags();
    words.push_back(text("--ptxas-options=--minnctapersm={}",
                         std::clamp<std::int64_t>(register_file / registers / group_size, 1, 16)));
    return build(source, words);
  };
  Build first = build(source, flags());
  const std::int64_t registers = registers_given(first.log);
  // Left to itself, ptxas weighs a check's cold path like any other code. Told to, it often fits that into a
  // step fewer, or into as many with less spilled. That matters most to the smallest kernels.
  const bool has_cold_path = source.find("__noinline__") != std::string::npos;
  const bool is_good_enough = spills_little(first.log);
  const std::int64_t tighter = is_good_enough ? registers - register_step : registers;
  if (has_cold_path && tighter >= fewest_registers && registers <= fewest_registers + 2 * register_step) {
    if (Build second = build_within(tighter); spills_little(second.log)) return std::move(second.cubin);
  }
  if (is_good_enough) return std::move(first.cubin);
  // ptxas spills to fit one more block on a multiprocessor, which costs a kernel that memory limits far more
  // than it gains.
  return build_within(registers + (spilled_words(first.log) > register_step ? 2 : 1) * register_step).cubin;
}

std::string Nvrtc::compile_as_written(const std::string& source, bool is_specific) const {
  std::vector<std::string> words = flags();
  if (is_specific) words.front() += 'a';
  return build(source, words).cubin;
}

Nvrtc::Build Nvrtc::build(const std::string& source, const std::vector<std::string>& words) const {
  Unit unit = nullptr;
  int status = create_(&unit, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (status != 0) throw Error(ErrorKind::Device, text("NVRTC did not start: {}", error_text_(status)));
  const std::unique_ptr<Unit, int (*)(Unit*)> owner(&unit, destroy_);
  const auto fetch = [unit](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(unit, &size);
    std::string bytes(size, '\0');
    get(unit, bytes.data());
    return bytes;
  };

  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  status = compile_(unit, static_cast<int>(pointers.size()), pointers.data());
  if (status == 0) return {fetch(cubin_size_, get_cubin_), fetch(log_size_, get_log_)};
  throw Error(ErrorKind::Device, text("NVRTC could not compile a kernel ({}):\n{}", error_text_(status),
                                      fetch(log_size_, get_log_).c_str()));
}

}  // namespace pellucid::device::cuda
