// The kernel IR: a flat list of typed instructions in SSA form, with structured control flow and typed
// buffers. A kernel runs as a one-dimensional grid of groups of `group_size` threads.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/primitive.hpp"
#include "pellucid/dtype.hpp"
#include "support/hash.hpp"

namespace pellucid::ir {

/// The position of the instruction that defines a value. It is visible until its block ends.
using Value = std::int32_t;
inline constexpr Value none = -1;

/// All vectors in a kernel have the same number of lanes.
struct Type {
  DType dtype = bool_;
  int lanes = 1;
  friend bool operator==(const Type&, const Type&) = default;
};

/// Operands are listed in order; one in brackets may be `none`.
enum class Op : std::uint8_t {
  Constant,   ///< The bits in `immediate`.
  Parameter,  ///< The scalar parameter numbered `immediate`.
  GroupId,
  ThreadId,  ///< Within the group.
  Apply,     ///< `primitive` on each lane of its operands.
  /// (flag, value): `flag + value * 0`, which is NaN once any value was not finite. A scalar flag takes in
  /// every lane. For paired halves it is a uint32, in which a NaN sets some of `paired_nan_bits`.
  Probe,
  MultiplyAdd,  ///< (a, b, c): rounded once. No pass may introduce it.

  Splat,        ///< (scalar)
  Ramp,         ///< (start, step): a lane is `start + offset * step`. See `Kernel::offset_of`.
  Lane,         ///< (vector, lane)
  ReduceLanes,  ///< (vector), combined by `primitive` in a fixed order.

  Variable,  ///< (initial value)
  Get,       ///< (variable)
  Set,       ///< (variable, value)

  // These use the buffer numbered `immediate`. A lane is at `index + offset * stride`, or at its lane of an
  // `index` that is a vector. With `count`, only the lanes whose offsets are less touch memory.
  /// (index, [stride], [count], [straight]). The last is a hint, and a `Ramp`: whenever its step is 0 or 1,
  /// it equals the vector `index`.
  Load,
  Store,  ///< (index, [stride], [count], value)
  /// (index, value, [expected]): combines a scalar into memory by `primitive`. `Select` replaces what is
  /// there, or with `expected`, does so if the bits are equal. With `Fetches`, its value is what was there.
  Atomic,

  Barrier,         ///< All threads of the group meet, and see each other's writes to shared memory.
  ReduceSubgroup,  ///< (scalar), combined by `primitive` over each run of `immediate` threads.

  /// (condition). With `immediate`, it has no `Else` and takes only scalars from outside, and a dialect may
  /// make a function of it, which is compiled once for all the blocks that are alike.
  If,
  Else,
  For,    ///< (start, end, step): its value is the counter. The step is positive, or the constant 0.
  Break,  ///< Leaves the innermost `For`.
  End,

  // Marks for the checks. passes/instrument turns them into code or drops them.
  /// (key, [key step], [count]): opens a straight run of instructions that computes one element in each lane,
  /// closed by `EndElement`. Its stores come last. The key is the element's number in fault records.
  Element,
  EndElement,
  /// (value, [leads], [position]): it leaves its element by another way than a store, such as into a
  /// reduction. Into a maximum along a row, `leads` says that these lanes begin the row. A scatter writes or
  /// overwrites it at `position`, or nowhere if that is -1.
  Escape,
  CheckIndex,  ///< (signed index, limit): whether `-limit <= index < limit`.

  // Marks in a user's kernel. See user_kernel.hpp.
  List,     ///< (value, [earlier list]): the indices of an access, or the arguments of a message.
  Message,  ///< ([condition], [list]): the print or the assertion that its site describes.
  /// (index): from here on the interpreter writes the races among instructions that have sites into the
  /// buffer numbered `immediate`, as passes/user_records.hpp lays them out. Other devices ignore it.
  WatchRaces,
};

enum Flag : std::uint8_t {
  Aligned = 1,    ///< Load, Store: a run's lanes are adjacent, and if all are active, aligned to their size.
                  ///< Atomic: an `Or` of 64 bits, which neighbouring threads are likely to make on one word.
  Unlikely = 2,   ///< If: rarely taken. For: not worth unrolling.
  Inner = 4,      ///< A step inside a composite operation.
  Watched = 8,    ///< A NaN or an Inf here may have been born unseen, in a library or a composite.
                  ///< Escape: into a sum or a product, which must know of an intended Inf too.
                  ///< CheckIndex: whatever the assertion level.
                  ///< If: an element's cold path. It has no `Else`, and sets no variable from outside.
  Gathered = 16,  ///< Load: its index depends on data.
  Fetches = 32,   ///< Atomic: its value is used. Barrier: it orders writes to global memory too.
                  ///< Load: it should see the atomics of other groups.
  Exact = 64,     ///< Add, Subtract, Multiply: the integer result is known to fit.
  Unchanging = 128,  ///< Load: its memory is not written before the same load is made again.
};

inline constexpr int no_site = -1;
inline constexpr std::uint32_t paired_nan_bits = 0x7fff7fff;

struct Instruction {
  Op op = Op::Constant;
  Type type;
  std::array<Value, 4> operands = {none, none, none, none};
  std::uint64_t immediate = 0;
  Primitive primitive = Primitive::Add;
  std::uint8_t flags = 0;
  /// A small number that the kernel's maker can map back to the user's operation. It stays out of the text.
  int site = no_site;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool is_subroutine() const { return op == Op::If && immediate != 0; }
};

struct Buffer {
  enum class Space : std::uint8_t {
    Global,   ///< A parameter.
    Shared,   ///< One for each group.
    Private,  ///< One for each thread.
    Table,    ///< Constant, and part of the kernel.
  };

  DType dtype = float32;
  Space space = Space::Global;
  int size = 0;                              ///< In elements; not known for a parameter.
  std::vector<std::uint32_t> contents = {};  ///< Of a table, whose dtype has 32 bits.
};

struct Kernel {
  int group_size = 1;
  /// Those in global memory are the first arguments of a launch, in order.
  std::vector<Buffer> buffers;
  std::vector<DType> scalars;
  std::vector<Instruction> code;
  /// If not 0, lanes come in runs of `run_lanes`, whose offsets begin this far apart. No run is partly
  /// active.
  int run_spacing = 0;
  int run_lanes = 1;

  const Instruction& operator[](Value value) const { return code[static_cast<std::size_t>(value)]; }
  Value size() const { return static_cast<Value>(code.size()); }
  /// The lanes of its vectors, or 1.
  int lanes() const;
  /// How many strides a lane lies from the first.
  int offset_of(int lane) const {
    return run_spacing == 0 ? lane : lane / run_lanes * run_spacing + lane % run_lanes;
  }
};

/// Whether an instruction defines a value that others can use.
bool has_result(Op op);
/// It has no operands, and a thread gets the same value from it wherever it stands.
bool is_leaf(Op op);
/// Its value depends on nothing but its operands.
bool is_pure(Op op);

bool opens_block(Op op);
/// The `Else` or the `End` that closes the innermost branch in which `position` lies, or the kernel's end.
Value end_of_branch(const Kernel& kernel, Value position);
/// The `End` of the block that `opening` begins.
Value end_of_block(const Kernel& kernel, Value opening);

/// Equal for kernels that are the same in every respect.
Hash fingerprint(const Kernel& kernel);

/// A listing, one instruction to a line.
std::string to_string(const Kernel& kernel);

/// Throws an internal error, with the listing, if the kernel is malformed.
void verify(const Kernel& kernel);

}  // namespace pellucid::ir
