// The lazy graph. What a node means never changes; evaluating it only swaps its recipe for its elements.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/layout.hpp"
#include "base/scalar_math.hpp"
#include "base/site.hpp"
#include "device/backend.hpp"
#include "graph/build.hpp"

namespace pellucid::device {
class Buffer;
}
namespace pellucid::diagnose {
struct History;
}

namespace pellucid::graph {

struct Launch;

/// Every value is a row-major run of elements. Only `Uninitialized` and `Data` can have none.
enum class Kind : std::uint8_t {
  Data,           ///< Its elements are in `storage`.
  Placeholder,    ///< An argument of a function that is being compiled.
  Uninitialized,  ///< Memory that nothing has written.
  Constant,       ///< `bits` everywhere.
  Iota,
  Apply,    ///< `primitive` on inputs of as many elements as its own.
  Require,  ///< (value, holes, allocation): value, where a hole is a fault. See shadow.hpp.
  View,     ///< (source) through `layout`.
  Gather,   ///< (table, indices...) through `layout` and `axes`.
  Reduce,   ///< (x) combined by `primitive` over `reduced_axes` of the shape `layout.shape`.
  Scan,     ///< Likewise, keeping every partial result.
  Update,   ///< (base, value): base, with value written through `layout`.
  Scatter,  ///< (base, values, indices...): likewise, through `layout` and `axes`.
  Product,  ///< (a, b), read as [batch, rows, columns] through `layout` and `second_layout`.
  Host,     ///< `function` on its inputs, which have `input_shapes`.
  Claim,    ///< (base, [launch]): base in memory of its own, for a launch to write or once it has.
  Launch,   ///< A user's kernel, which writes to the claims among its inputs. See launch.hpp.
};

/// What few nodes need.
struct Detail {
  struct Axis {
    std::int64_t extent = 0;
    std::int64_t stride = 0;
  };

  Layout layout = {};
  Layout second_layout = {};
  std::vector<Axis> axes = {};
  std::uint32_t reduced_axes = 0;  ///< One bit for each.
  bool combines = false;           ///< A scatter combines by `primitive` and does not replace.
  HostFunction function = nullptr;
  std::vector<Shape> input_shapes = {};
  std::shared_ptr<const Launch> launch = nullptr;
};

/// A node's part in a composite operation.
enum class Role : std::uint8_t { Plain, Inner, Result };

/// Everything about a node that decides how it is computed, apart from its inputs.
struct Recipe {
  Kind kind = Kind::Data;
  Primitive primitive = Primitive::Add;
  Role role = Role::Plain;
  std::shared_ptr<const Detail> detail;
};

struct Storage {
  std::shared_ptr<device::Buffer> buffer;
  /// Where its NaNs and Infs came from. Null if none is known.
  std::shared_ptr<diagnose::History> history;

  /// Something else can see its memory.
  bool is_on_loan() const;
};

struct Node;
using NodeRef = std::shared_ptr<Node>;

struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  DType dtype = float32;
  Shape shape;
  Site site;
  /// Its memory has been lent to another library, or borrowed from one, so it may change under us.
  std::atomic<bool> shared = false;

  // Once the node is recorded, the rest is its executor's, and is touched only under that one's lock.
  Recipe recipe;
  std::vector<NodeRef> inputs;
  Bits bits = 0;
  Storage storage;
  std::uint64_t sequence = 0;  ///< Rises in program order.
  bool ran_before = false;     ///< A kernel has computed it without storing it.
  int scratch = -1;            ///< For whoever is walking the graph; -1 between walks.
};

/// How the library reads a [batch, rows, columns] layout, if it can. The address is left for the caller.
std::optional<device::Matrix> as_matrix(const Layout& layout);

}  // namespace pellucid::graph
