// IR to source text.
#pragma once

#include <memory>
#include <string>

namespace pellucid::ir {
struct Kernel;
}

namespace pellucid::codegen {

/// Text that needs no header. The symbol is made from a hash of the code, and the texts of different kernels
/// may be joined into one file.
struct Source {
  std::string symbol;
  std::string text;
  std::shared_ptr<const Source> cold_paths = nullptr;  ///< See `to_c`.
};

struct CTarget {
  /// AVX2, FMA and F16C are there. Kernels with more than one lane need them.
  bool avx2 = false;
  /// So is AVX-512. Vectors stay at 32 bytes, with the same bits, but gain its registers and instructions.
  bool avx512 = false;
  /// Call glibc's libmvec, for single values too, so that every path gives the same bits.
  bool libmvec = false;
  /// It is from before glibc 2.35, and has only exp, log, pow, sin and cos.
  bool old_libmvec = false;
};

/// GNU C: `void symbol(const uint64_t* arguments, int64_t first_group, int64_t end_group, void* caller)`.
/// If it has cold paths, `caller` points to the address of their function, or of one that stands in for it:
/// `void symbol(void* caller, int path, const uint64_t* arguments, const void* borrowed)`.
/// Compile with -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv, and link libm (and libmvec).
Source to_c(const ir::Kernel& kernel, const CTarget& target);

/// CUDA C++: an `extern "C"` kernel with one parameter for each buffer and then each scalar, for blocks of
/// `kernel.group_size` threads on a one-dimensional grid. Compile with --fmad=false.
Source to_cuda(const ir::Kernel& kernel);

}  // namespace pellucid::codegen
