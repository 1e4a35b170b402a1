// What an Array is: an index map onto a cell that it shares with its views. A write puts a new node in the
// cell.
#pragma once

#include <cstdint>
#include <memory>

#include "graph/node.hpp"
#include "pellucid/array.hpp"

namespace pellucid::graph {

struct Shadow;

struct Cell {
  NodeRef value;
  Device device;
  std::uint64_t recording = 0;  ///< The `current_recording` in which it was made.
  std::shared_ptr<Shadow> shadow = nullptr;
};

struct Window {
  std::shared_ptr<Cell> cell;
  Layout layout;
};

/// Numbers the call of a compiled function that this thread is recording; 0 outside one.
std::uint64_t& current_recording();

/// A node that is not yet recorded, with the site and the role that this thread's guards give it.
NodeRef new_node(Kind kind, DType dtype, Shape shape);
NodeRef record(NodeRef node, const Device& device);

/// A new array that holds `node`, under `shape` or else the node's own.
Array wrap(NodeRef node, const Device& device);
Array wrap(NodeRef node, const Device& device, Shape shape);

/// A node with the elements of `x`, stretched to `shape`, in row-major order. Its own shape may differ.
NodeRef elements_of(const Array& x, const Shape& shape);
inline NodeRef elements_of(const Array& x) { return elements_of(x, x.shape()); }

/// The cast that ends a composite operation.
Array finish_composite(const Array& x, DType dtype);

/// Throws if `target` repeats elements, or is from outside the function that is being compiled.
void check_writable(const Array& target);

/// Throws unless the two are on one device.
void check_same_device(const Array& a, const Array& b);

}  // namespace pellucid::graph
