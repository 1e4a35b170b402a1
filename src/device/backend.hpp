// The one interface that every device implements. It knows nothing of graphs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/capabilities.hpp"
#include "core/operation.hpp"
#include "pellucid/device_state.hpp"

namespace pellucid::ir {
struct Kernel;
}

namespace pellucid::device {

/// A place in device memory. Adding a number of bytes gives another.
using Address = std::uint64_t;

/// A kernel that is ready to launch.
class Program {
 public:
  virtual ~Program() = default;
  bool from_disk_cache = false;
};

/// Work that has been recorded, with its addresses and scalars.
class Replay {
 public:
  virtual ~Replay() = default;
  virtual void start() const = 0;
};

struct Launch {
  std::int64_t groups = 1;
  /// The kernel's buffers as addresses, then its scalars, each in the low bytes of its word.
  std::span<const std::uint64_t> arguments;
  /// Roughly how many scalar operations the whole launch does, to judge whether threads pay.
  std::int64_t work = 0;
  /// On a device whose groups are single threads, run them one after another, in order.
  bool in_order = false;
};

/// One operand of a product. Strides count elements. One of the two matrix strides is 1, and the other is at
/// least the extent of that dense axis. The batch stride may be 0.
struct Matrix {
  Address address = 0;
  bool transposed = false;   ///< The dense axis is the rows' index, not the columns'.
  std::int64_t leading = 0;  ///< The stride of the other axis.
  std::int64_t batch_stride = 0;
};

/// How a library reads a [batch, rows, columns] layout, if it can. The address is left for the caller.
std::optional<Matrix> as_matrix(const Layout& layout);

/// `result[batch, m, n] = a[batch, m, k] @ b[batch, k, n]`, with `result` dense and row-major and no extent
/// zero. Half types accumulate in float32 and round once; float32 is never narrowed.
struct Product {
  DType dtype = float32;
  std::int64_t batch = 1, m = 1, n = 1, k = 1;
  Matrix a, b;
  Address result = 0;
  bool is_wide = false;                        ///< The result is float32, though the operands are halves.
  std::optional<Address> bias = std::nullopt;  ///< Of `n` halves, which are added to each row.

  DType result_dtype() const { return is_wide ? float32 : dtype; }
};

/// What follows the operands and the scratch memory of an attention.
enum SignArgument : std::uint8_t {
  SignWord,    ///< The address of the word for its `Sign`s, or 0 if nothing is checked.
  AlarmWord,   ///< That of one which it clears with any of them.
  IsThorough,  ///< It is to give a sign even for scores that a finite mask leaves without any weight.
  SignArguments
};

struct OwnKernels;

/// A device's own version of one Call.
struct Routine {
  /// Takes the buffers of the operands, then any scratch memory, and the result's. Empty if the device has
  /// none.
  std::function<void(std::span<const Address> operands, Address result)> run = nullptr;
  bool is_on_host = false;  ///< It waits for the device, and cannot be recorded.
  std::size_t scratch_bytes = 0;
  // A device is asked for far more routines than run, so only a plan has their kernels compiled.
  std::shared_ptr<OwnKernels> kernels = nullptr;  ///< Those in the IR, which the plan compiles with its own.
  /// Has the device's next `compile` make the others too.
  std::function<void()> expect = nullptr;
};

/// Work runs in the order in which it is given. The caller makes one call at a time, from any thread, except
/// that `release` may come at any moment. Failures are thrown as `Error`.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The full name, such as "cuda:0".
  virtual std::string name() const = 0;
  virtual const Capabilities& capabilities() const = 0;

  /// Aligned to at least 64 bytes. Gives 0 when memory has run out.
  virtual Address allocate(std::size_t bytes) = 0;
  /// Likewise, filled with zeros. The host takes up no memory for them until they are written.
  virtual Address allocate_zeros(std::size_t bytes);
  /// Safe while earlier work still uses the memory.
  virtual void release(Address address, std::size_t bytes) noexcept = 0;

  /// `source` may be reused once this returns.
  virtual void upload(Address destination, const void* source, std::size_t bytes) = 0;
  /// Waits for earlier work, and for the copy.
  virtual void download(void* destination, Address source, std::size_t bytes) = 0;
  virtual void copy(Address destination, Address source, std::size_t bytes) = 0;
  virtual void fill(Address destination, std::uint8_t byte, std::size_t bytes) = 0;

  /// One program for each kernel, in order. A plan's kernels come together so they can be built together.
  virtual std::vector<std::shared_ptr<Program>> compile(std::span<const ir::Kernel* const> kernels) = 0;
  virtual void launch(const Program& program, const Launch& launch) = 0;
  /// Accepts or declines a Call, which then runs as its decomposition. Any thread may ask at any moment, and
  /// the answer is always the same. A back end with more libraries overrides this, and leaves the rest to it.
  virtual Routine routine_for(const CallSignature& call);
  /// The vendor's matrix product, for the dtypes in `capabilities().product_dtypes`.
  virtual void multiply(const Product& product) = 0;
  /// As `Routine::expect`. The addresses are offsets in buffers.
  virtual void expect(const Product& /*product*/) {}
  virtual void wait() = 0;

  /// Records the launches, products, copies and fills of `work` and runs none of them. Null if it cannot.
  /// `is_only_thread`: no other library can use the device meanwhile.
  virtual std::shared_ptr<Replay> record(const std::function<void()>& /*work*/, bool /*is_only_thread*/) {
    return nullptr;
  }

  virtual ValidationStatus validation() const { return {}; }
  /// It may come at any moment, and does not wait for the device.
  virtual QueueState state() const { return {}; }

  /// The queue that other libraries can order their work against, or 0.
  virtual std::uintptr_t native_stream() const { return 0; }
  /// Waits for the work that other libraries have queued on this device. Like `release`, it may come at any
  /// moment.
  virtual void wait_for_others() noexcept {}
};

}  // namespace pellucid::device
