// What one value of a graph is, apart from its type and its operands.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/extension.hpp"
#include "core/layout.hpp"
#include "core/primitive.hpp"

namespace pellucid::graph {

struct Call;
struct Launch;

/// Every value is a row-major run of elements. Only `Uninitialized` and `Input` can have none.
enum class Kind : std::uint8_t {
  Input,          ///< Its elements are given to the graph.
  Uninitialized,  ///< Memory that nothing has written.
  Constant,       ///< One number everywhere.
  Iota,
  Apply,    ///< `primitive` on operands of as many elements as its own.
  Require,  ///< (value, holes, allocation): value, where a hole is a fault. See runtime/lazy/shadow.hpp.
  View,     ///< (source) through `layout`.
  Extend,   ///< (source) through `extension`.
  Overlay,  ///< (base, piece): the piece where `extension` has it, else the base. Only the scheduler makes
            ///< one.
  Gather,   ///< (table, indices...) through `layout` and `axes`.
  Reduce,   ///< (x) combined by `primitive` over `reduced_axes` of the shape `layout.shape`.
  Scan,     ///< Likewise, keeping every partial result.
  Update,   ///< (base, value): base, with value written through `layout`.
  Scatter,  ///< (base, values, indices...): likewise, through `layout` and `axes`.
  Call,     ///< See call.hpp.
  Claim,    ///< (base, [launch]): base in memory of its own, for a launch to write or once it has.
  Launch,   ///< A user's kernel, which writes to the claims among its operands. See launch.hpp.
};

/// What few values need.
struct Detail {
  struct Axis {
    std::int64_t extent = 0;
    std::int64_t stride = 0;
  };

  Layout layout = {};
  std::vector<Axis> axes = {};
  std::uint32_t reduced_axes = 0;  ///< One bit for each.
  bool combines = false;           ///< A scatter combines by `primitive` and does not replace.
  std::shared_ptr<const Extension> extension = nullptr;
  std::shared_ptr<const Call> call = nullptr;
  std::shared_ptr<const Launch> launch = nullptr;
};

/// A value's part in a composite operation.
enum class Role : std::uint8_t { Plain, Inner, Result };

struct Recipe {
  Kind kind = Kind::Input;
  Primitive primitive = Primitive::Add;
  Role role = Role::Plain;
  std::shared_ptr<const Detail> detail;
  /// It is an image of the program's with its second axis moved to the end. See channels_last.hpp.
  bool has_channels_moved = false;

  /// Null unless it is one.
  const Call* call() const { return kind == Kind::Call ? detail->call.get() : nullptr; }
  bool applies(Primitive which) const { return kind == Kind::Apply && primitive == which; }
  bool is_write() const { return kind == Kind::Update || kind == Kind::Scatter; }
  /// It takes over the memory of its first operand, or else a copy.
  bool succeeds_base() const { return is_write() || kind == Kind::Claim; }
};

}  // namespace pellucid::graph
