#include "device/cpu/cpu_backend.hpp"

#include <mutex>
#include <utility>

#include "device/cpu/coded_product.hpp"
#include "device/cpu/direct_convolution.hpp"
#include "device/cpu/ordering.hpp"
#include "device/cpu/value_sort.hpp"
#include "device/reference/interpreter.hpp"
#include "pellucid/error.hpp"
#include "support/log.hpp"
#include "support/spelling.hpp"
#include "support/text.hpp"

namespace pellucid::device {
namespace {

/// Scalar operations below which handing work to other threads costs more than it saves.
constexpr std::int64_t least_parallel_work = 1 << 17;

std::string processor_name() {
  const std::string listing = file_contents("/proc/cpuinfo").value_or("");
  for (const std::string_view line : split(listing, '\n')) {
    if (line.starts_with("model name")) return std::string(trimmed(line.substr(line.find(':') + 1)));
  }
  return "this processor";
}

/// One launch of a native kernel. The first thread that comes to a cold path has it compiled.
class NativeLaunch {
 public:
  NativeLaunch(NativeBuilder& builder, const NativeProgram& program) : builder_(builder), program_(program) {}

  void run(const std::uint64_t* arguments, std::int64_t first, std::int64_t end) {
    Caller caller{is_compiled_ ? reinterpret_cast<ColdPaths*>(program_.cold_paths.address) : stand_in, this};
    reinterpret_cast<Kernel*>(program_.kernel.address)(arguments, first, end, &caller);
  }

  /// Without its cold paths the launch has left no evidence, so it must not pass for a healthy one.
  void raise_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Caller;
  using Kernel = void(const std::uint64_t* arguments, std::int64_t first, std::int64_t end, Caller* caller);
  using ColdPaths = void(Caller* caller, int path, const std::uint64_t* arguments, const void* borrowed);
  struct Caller {
    ColdPaths* function;
    NativeLaunch* launch;
  };

  static void stand_in(Caller* caller, int path, const std::uint64_t* arguments,
                       const void* borrowed) noexcept {
    if (!caller->launch->compile()) return;
    caller->function = reinterpret_cast<ColdPaths*>(caller->launch->program_.cold_paths.address);
    caller->function(caller, path, arguments, borrowed);
  }

  bool compile() {
    const std::lock_guard held(mutex_);
    try {
      if (program_.cold_source && !failure_) builder_.build_cold_paths(program_);
    } catch (...) {  // Generated code cannot be unwound.
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  NativeBuilder& builder_;
  const NativeProgram& program_;
  const bool is_compiled_ = program_.cold_source == nullptr;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace

CpuBackend::CpuBackend(const codegen::CTarget& target) : pool_(configured_threads()) {
  const KernelCache cache = KernelCache::from_environment();
  try {
    builder_ = NativeBuilder::find(target, cache, pool_);
    if (target.avx2) capabilities_.vector_bytes = 32;
  } catch (const Error& error) {
    if (error.error_kind() != ErrorKind::Device) throw;
    why_interpreted_ = error.message();
  }
  if (target.avx2) capabilities_.filter_block = direct_filter_block;
  if (blas_.usable()) {
    capabilities_.add_product(float32);
    capabilities_.add_product(float64);
  }
}

std::string CpuBackend::description() const {
  std::string kernels = text("no C compiler, so kernels are interpreted ({})", why_interpreted_);
  if (builder_) {
    const CCompiler& compiler = builder_->compiler();
    kernels = text("kernels by {}{}{}", printable(compiler.path()),
                   compiler.target().avx512 ? " with AVX-512"
                   : compiler.target().avx2 ? " with AVX2"
                                            : "",
                   compiler.target().libmvec ? " and libmvec" : "");
  }
  return text("{}, {} thread{}; {}; {}", processor_name(), pool_.threads(), pool_.threads() == 1 ? "" : "s",
              kernels, blas_.description());
}

std::vector<std::shared_ptr<Program>> CpuBackend::compile(std::span<const ir::Kernel* const> kernels) {
  if (builder_) {
    std::vector<codegen::Source> sources;
    for (const ir::Kernel* kernel : kernels)
      sources.push_back(codegen::to_c(*kernel, builder_->compiler().target()));
    return builder_->build(sources);
  }
  if (!std::exchange(gave_notice_, true)) {
    log(LogLevel::Warning,
        text("the CPU is interpreting kernels, which is slow, because {}. Install clang or gcc 12 or later, "
             "or name a C compiler in PELLUCID_CC.",
             why_interpreted_));
  }
  return HostBackend::compile(kernels);
}

Artifact CpuBackend::source_of(const ir::Kernel& kernel) const {
  if (!builder_) return {};
  const codegen::Source source = codegen::to_c(kernel, builder_->compiler().target());
  return {"c", source.cold_paths ? source.text + source.cold_paths->text : source.text};
}

Artifact CpuBackend::binary_of(const ir::Kernel& kernel) const {
  return builder_ ? Artifact{"so", builder_->compiler().compile(source_of(kernel).bytes)} : Artifact();
}

void CpuBackend::launch(const Program& program, const Launch& launch) {
  std::optional<NativeLaunch> native;
  if (builder_) native.emplace(*builder_, static_cast<const NativeProgram&>(program));
  const auto run = [&](std::int64_t first, std::int64_t end) {
    if (native) {
      native->run(launch.arguments.data(), first, end);
    } else {
      static_cast<const InterpretedProgram&>(program).run(launch.arguments.data(), first, end);
    }
  };
  if (launch.in_order || launch.work < least_parallel_work) {
    run(0, launch.groups);
  } else {
    pool_.run(launch.groups, run);
  }
  if (native) native->raise_failure();
}

Routine CpuBackend::routine_for(const CallSignature& call) {
  if (capabilities_.filter_block == direct_filter_block) {
    if (call.id == OperationId::Sort) return value_sort(call, pool_);
    if (call.id == OperationId::CodedMatmul) return coded_product(call, pool_);
    if (Routine direct = is_convolution(call.id) ? direct_convolution(call, pool_) : Routine(); direct.run)
      return direct;
  }
  return info(call.id).family == Family::Ordering ? threaded_ordering(call, pool_)
                                                  : HostBackend::routine_for(call);
}

void CpuBackend::multiply(const Product& product) {
  if (capabilities_.multiplies(product.dtype) && OpenBlas::takes(product)) {
    blas_.multiply(product, pool_);
  } else {
    HostBackend::multiply(product);
  }
}

}  // namespace pellucid::device
