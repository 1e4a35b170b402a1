// What the graph needs from the runtime of a device.
#pragma once

#include <string>

#include "base/capabilities.hpp"
#include "graph/node.hpp"

namespace pellucid::graph {

class Executor {
 public:
  virtual ~Executor() = default;

  virtual const std::string& name() const = 0;
  virtual const Capabilities& capabilities() const = 0;
  /// Takes note of a new node. This may run pending work.
  virtual void record(const NodeRef& node) = 0;
  /// Runs what is pending and waits. With `raises`, throws a `Fault` if a check has fired.
  virtual void finish(bool raises) = 0;
};

/// Under `device-sync-mode`, those on which this thread's open operation has recorded something.
std::vector<Device>& devices_to_finish();

}  // namespace pellucid::graph
