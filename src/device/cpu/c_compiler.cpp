#include "device/cpu/c_compiler.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "device/cpu/process.hpp"
#include "device/cpu/zig.hpp"
#include "pellucid/error.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/shared_library.hpp"
#include "support/text.hpp"

namespace pellucid::device {
namespace {

/// A private folder for the files of one compile.
class Workspace {
 public:
  Workspace() {
    for (const std::string& parent : {environment_variable("TMPDIR").value_or("/tmp"), std::string("/tmp")}) {
      // The compiler must not take a relative path for an option.
      folder_ = (parent.starts_with('/') ? "" : "./") + parent + "/pellucid-XXXXXX";
      if (mkdtemp(folder_.data()) != nullptr) return;
    }
    throw Error(ErrorKind::Device,
                "cannot make a folder in TMPDIR or /tmp to compile in: " + system_reason());
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    unlink(source().c_str());
    unlink(binary().c_str());
    rmdir(folder_.c_str());
  }

  std::string source() const { return folder_ + "/kernels.c"; }
  std::string binary() const { return folder_ + "/kernels.so"; }

 private:
  std::string folder_;
};

std::vector<std::string> flags_for(const codegen::CTarget& target) {
  std::vector<std::string> flags = {"-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing",
                                    "-fwrapv"};
  if (target.avx2) flags.insert(flags.end(), {"-mavx2", "-mfma", "-mf16c"});
  if (target.avx512) flags.insert(flags.end(), {"-mavx512vl", "-mavx512dq", "-mavx512bw"});
  // Without start files and the C library it links sooner, and with two segments it takes fewer mappings.
  flags.insert(flags.end(), {"-w", "-pipe", "-fPIC", "-fno-plt", "-fno-stack-protector", "-shared",
                             "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-z,noexecstack"});
  if (target.libmvec) flags.emplace_back("-l:libmvec.so.1");
  flags.insert(flags.end(), {"-l:libm.so.6", "-lgcc"});
  return flags;
}

/// The size and date of the file behind any links stand for the compiler's version.
std::string identity_of(const std::string& path, const std::vector<std::string>& flags) {
  struct stat status = {};
  stat(path.c_str(), &status);
  utsname system = {};
  uname(&system);
  std::array<char, 64> c_library = {};
  confstr(_CS_GNU_LIBC_VERSION, c_library.data(), c_library.size());
  return text("{} {} {}.{} {} {} {}", path, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
              &system.machine[0], c_library.data(), join(flags, " "));
}

}  // namespace

codegen::CTarget host_target() {
  codegen::CTarget target;
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  target.avx2 = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  target.avx512 = target.avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw");
  const SharedLibrary libmvec({"libmvec.so.1"});
  target.libmvec = target.avx2 && libmvec.usable();
  target.old_libmvec = target.libmvec && libmvec.find("_ZGVdN8v_erff") == nullptr;
#endif
  return target;
}

CCompiler::CCompiler(std::string path, const codegen::CTarget& target)
    : path_(std::move(path)),
      target_(target),
      flags_(flags_for(target)),
      identity_(identity_of(path_, flags_)) {}

std::string CCompiler::compile(std::string_view source) const {
  const Workspace workspace;
  // gcc would give the file's path to the assembler, with any quotes in it unescaped.
  const std::string named = text("#line 1 \"kernels.c\"\n{}{}", source, is_zig(path_) ? zig_runtime() : "");
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC;
  if (!Descriptor(open(workspace.source().c_str(), flags, S_IRUSR | S_IWUSR)).write_all(named)) {
    throw Error(ErrorKind::Device, text("cannot write {}: {}", workspace.source(), system_reason()));
  }
  std::vector<std::string> command = {path_, workspace.source(), "-o", workspace.binary()};
  command.insert(command.end(), flags_.begin(), flags_.end());
  const Outcome outcome = is_zig(path_)
                              ? compile_with_zig(path_, workspace.source(), workspace.binary(), flags_)
                              : run_program(command);
  auto binary = file_contents(workspace.binary());
  if (outcome.succeeded && binary) return std::move(*binary);
  constexpr std::size_t longest_message = 4000;
  throw Error(ErrorKind::Device,
              text("{} could not compile a kernel: {}", printable(path_),
                   outcome.output.empty() ? "it wrote no file" : outcome.output.substr(0, longest_message)));
}

}  // namespace pellucid::device
