// What a device can do. The scheduler and the passes branch on these, never on a device's name.
#pragma once

#include <cstdint>

#include "pellucid/dtype.hpp"

namespace pellucid {

struct Capabilities {
  /// Threads in a group of a fused kernel. 1 means that a thread is a loop on a processor core.
  int group_size = 1;
  /// Threads that can reduce a value among themselves without shared memory.
  int subgroup_size = 1;
  /// The widest access to memory, or 0 to work one element at a time.
  int vector_bytes = 0;
  /// Device addresses are host pointers, and work has finished when `launch` returns.
  bool host_memory = true;
  /// float16 and bfloat16 add, subtract and multiply natively, in pairs.
  bool paired_halves = false;
  /// Bit `dtype` is set if `Backend::multiply` takes that dtype.
  std::uint32_t product_dtypes = 0;
  /// `Backend::multiply` can give a product of halves as float32.
  bool wide_products = false;
  /// It can add a bias to a product of halves before it rounds.
  bool biased_products = false;
  /// It has a kernel for attention on halves.
  bool attends = false;
  /// `Backend::record` works.
  bool replays = false;
  /// The limits on one group of a user's kernel.
  int most_threads = 1024;
  int shared_bytes = 48 << 10;
  /// Kernels run on the interpreter, one thread at a time, so it can see their races.
  bool interprets = false;
  /// A multiply-add that rounds once is quicker than a product and a sum.
  bool fuses_products = false;
  /// Its convolutions of float32 and of bytes want the weights of so many outputs side by side.
  int filter_block = 1;

  /// Neighbouring threads run in step and should touch neighbouring, aligned addresses.
  bool is_gpu() const { return group_size > 1; }
  bool multiplies(DType dtype) const { return ((product_dtypes >> static_cast<int>(dtype)) & 1U) != 0; }
  void add_product(DType dtype) { product_dtypes |= 1U << static_cast<int>(dtype); }
};

}  // namespace pellucid
