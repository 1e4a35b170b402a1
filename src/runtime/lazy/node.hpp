// Work that has been recorded. What a node means never changes; evaluating it only swaps its recipe for its
// elements, which makes it an input.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "blame/lineage.hpp"
#include "device/pool.hpp"
#include "graph/graph.hpp"

namespace pellucid::blame {
struct DataFlaw;
}

namespace pellucid::runtime {

class Execution;
struct Derivatives;

/// Which value on a tape some elements are. See tape.hpp.
struct TapeMark {
  std::uint64_t tape = 0;
  int run = 0;
  int value = 0;
};

struct Storage {
  std::shared_ptr<device::Buffer> buffer;
  /// Where its NaNs and Infs came from. Null if none is known.
  std::shared_ptr<blame::History> history = nullptr;
  /// Alive for as long as another library can read and write the memory.
  std::weak_ptr<void> loan = {};
  /// The run that makes its elements, if that was ever paused.
  std::shared_ptr<Execution> maker = nullptr;
  /// What was wrong with it as it came in, if it is a weight or an input.
  std::shared_ptr<const blame::DataFlaw> flaw = nullptr;
  /// If it was folded from one float by casts and views, that float as the program wrote it.
  std::optional<double> folded_from = std::nullopt;
  TapeMark mark = {};
  /// The thread that ran the operation which made it, and that operation's number; 0 for data.
  std::thread::id thread = {};
  std::uint64_t operation = 0;
  /// If it is a weight, or was folded from weights: what `lazy::computed_once` has made from it.
  std::shared_ptr<Derivatives> derivatives = nullptr;

  bool is_shared() const { return !loan.expired(); }
  /// Something else can see its memory.
  bool has_other_users() const { return buffer && (buffer.use_count() > 1 || buffer->is_borrowed()); }
};

}  // namespace pellucid::runtime

namespace pellucid::lazy {

using graph::Detail;
using graph::Kind;
using graph::Role;

struct Node;
using NodeRef = std::shared_ptr<Node>;

struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  bool is_input() const { return recipe.kind == Kind::Input; }
  /// Gives its former inputs, which the caller may need to keep alive for a while.
  std::vector<NodeRef> store(runtime::Storage elements);

  DType dtype = float32;
  Shape shape;
  Site site;
  /// Its storage is or was shared. Unlike the storage, this can be read without the lock.
  std::atomic<bool> may_be_shared = false;

  // Once the node is recorded, the rest is its engine's, and is touched only under that one's lock.
  graph::Recipe recipe;
  std::vector<NodeRef> inputs;
  Bits bits = 0;
  runtime::Storage storage;    ///< Of an input. A placeholder is an input with no buffer.
  std::uint64_t sequence = 0;  ///< Rises in program order.
  bool ran_before = false;     ///< A kernel has computed it without storing it.
  int scratch = -1;            ///< For whoever is walking the nodes; -1 between walks.
};

}  // namespace pellucid::lazy
