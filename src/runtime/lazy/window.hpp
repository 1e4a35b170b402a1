// What an Array is: an index map onto a cell that it shares with its views. A write puts a new node in the
// cell.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "pellucid/array.hpp"
#include "runtime/lazy/build.hpp"
#include "runtime/lazy/node.hpp"

namespace pellucid::lazy {

struct Shadow;

/// See alias.hpp.
struct Alias {
  Array source;
  std::weak_ptr<Node> seen = {};  ///< The source's value when the alias's was made.
  std::uint64_t operation = 0;    ///< In which that was.
};

/// A cell's node. Threads that share an array may look at it under no lock while another replaces it. One
/// that makes the new node from the old holds the device's lock from the look on, or it could undo a write.
class LatestNode {
 public:
  LatestNode(NodeRef node) : node_(std::move(node)), dtype_(node_->dtype) {}  // NOLINT(*-explicit-*)
  LatestNode(const LatestNode& other) : LatestNode(other.load()) {}
  LatestNode(LatestNode&& other) noexcept : LatestNode(std::move(other.node_)) {}
  LatestNode& operator=(const LatestNode&) = delete;

  NodeRef load() const {
    lock();
    NodeRef node = node_;
    unlock();
    return node;
  }
  void store(NodeRef node) {
    lock();
    node_.swap(node);
    unlock();
  }
  /// The node counts as held until the end of the statement, so work that runs in that cannot write over it.
  NodeRef operator->() const { return load(); }
  /// That of every node that the cell will have.
  DType dtype() const { return dtype_; }

 private:
  void lock() const {
    while (is_locked_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() const { is_locked_.store(false, std::memory_order_release); }

  NodeRef node_;
  DType dtype_;
  mutable std::atomic<bool> is_locked_ = false;
};

struct Cell {
  LatestNode value;
  Device device;
  std::uint64_t tracer = 0;  ///< The id of the one under which it was made, if any.
  std::shared_ptr<Shadow> shadow = nullptr;
  std::shared_ptr<Alias> alias = nullptr;
  /// Where each stored element is said to lie, if that is elsewhere. See order.hpp.
  std::shared_ptr<const Layout> order = nullptr;
};

struct Window {
  std::shared_ptr<Cell> cell;
  Layout layout;
  bool is_read_only = false;
};

/// The cell whose value an operation on `x` reads or replaces. For an array from outside a function that is
/// being traced, that is a stand-in.
Cell& cell_of(const Array& x);

/// A node that is not yet recorded, with the site and the role that this thread's guards give it.
NodeRef new_node(Kind kind, DType dtype, Shape shape);
/// This may run pending work.
NodeRef record(NodeRef node, const Device& device);
/// For a node that must not run before the next ones have been recorded.
NodeRef record_part(NodeRef node, const Device& device);
/// Under `device-sync-mode`, those on which this thread's open operation has recorded something.
std::vector<Device>& devices_to_finish();

/// A new array that holds `node`, under `shape` or else the node's own.
Array wrap(NodeRef node, const Device& device);
Array wrap(NodeRef node, const Device& device, Shape shape);

/// A node with the elements of `x`, stretched to `shape`, in row-major order. Its own shape may differ.
NodeRef elements_of(const Array& x, const Shape& shape);
inline NodeRef elements_of(const Array& x) { return elements_of(x, x.shape()); }

/// A copy that has a node of its own, even if the dtype is the same.
Array distinct_copy(const Array& x);

/// A copy that the checks treat as a result of the open operation, however deep inside composites it is.
Array watched(const Array& x);

/// The cast that ends a composite operation.
Array finish_composite(const Array& x, DType dtype);

/// Throws if `target` is read-only or repeats elements, or is fixed to the function that is being traced.
void check_writable(const Array& target);

/// For after a write. Another library can read its memory at any time, so to write there is to be read.
void examine_if_shared(const Array& target);

/// Throws unless the two are on one device.
void check_same_device(const Array& a, const Array& b);

}  // namespace pellucid::lazy
