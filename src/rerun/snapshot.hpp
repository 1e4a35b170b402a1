// The graph of some work, recorded and not run, from which changed copies are made and run without checks.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "graph/node.hpp"
#include "pellucid/runtime.hpp"

namespace pellucid::rerun {

using Work = std::function<std::vector<NamedArray>()>;
/// One flag for each entry of a snapshot.
using Marks = std::vector<bool>;

/// While it lives, this thread's operations are recorded and never become pending.
class Snapshot : Guard {
 public:
  struct Entry {
    graph::NodeRef node;
    std::vector<int> inputs;
  };
  struct Output {
    std::string name;
    int entry = 0;
    Shape shape;
  };

  /// `work` has an output. Those on another device than the first are left out.
  explicit Snapshot(const Work& work);

  /// In program order.
  const std::vector<Entry>& entries() const { return entries_; }
  int size() const { return static_cast<int>(entries_.size()); }
  const graph::Node& node(int entry) const { return *entries_[entry].node; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const Device& device() const { return *device_; }

  /// The entries of the operations on the line, or of the ONNX node, that `finding` blames.
  Marks blamed_by(const Finding& finding) const;
  /// These entries, and all that are computed from them.
  Marks downstream_of(Marks marks) const;
  /// `entry`, and all that it is computed from.
  Marks upstream_of(int entry) const;

  /// A new node with the recipe, shape and site of `entry`.
  graph::NodeRef copy(int entry, DType dtype, std::vector<graph::NodeRef> inputs) const;
  /// A new elementwise node with the shape of its last operand.
  graph::NodeRef apply(Primitive primitive, DType dtype, std::vector<graph::NodeRef> operands) const;
  graph::NodeRef cast(const graph::NodeRef& node, DType dtype) const;
  graph::NodeRef constant(Scalar value, DType dtype, const Shape& shape) const;

  /// Runs `numbers`, arrays of one element each, as one plan with every check off.
  std::vector<double> read(std::vector<Array> numbers) const;

 private:
  class Recording : Guard {
   public:
    Recording();
    ~Recording();
  };

  Recording recording_;
  std::optional<Device> device_;
  std::unique_lock<std::recursive_mutex> held_;
  std::vector<Entry> entries_;
  std::vector<Output> outputs_;
};

}  // namespace pellucid::rerun
