// The public functions that run pending work and report on it.
#include <algorithm>

#include "base/text.hpp"
#include "graph/window.hpp"
#include "pellucid/runtime.hpp"
#include "runtime/counters.hpp"
#include "runtime/observers.hpp"
#include "runtime/transfer.hpp"

namespace pellucid {
namespace {

using runtime::Engine;

std::vector<Device> devices_of(const std::vector<Array>& arrays) {
  std::vector<Device> distinct;
  for (const Array& array : arrays) {
    if (std::find(distinct.begin(), distinct.end(), array.device()) == distinct.end())
      distinct.push_back(array.device());
  }
  return distinct;
}

template <class Action>
void for_each_engine(const std::vector<Device>& devices, Action action) {
  for (const Device& device : devices) {
    Engine& engine = runtime::engine_of(device);
    const auto held = engine.lock();
    action(engine);
  }
}

}  // namespace

void eval(const std::vector<Array>& arrays) {
  if (graph::current_recording() != 0) return;  // Nothing can start yet, and nothing is being read.
  for_each_engine(devices_of(arrays), [&](Engine& engine) {
    std::vector<graph::NodeRef> wanted;
    for (const Array& array : arrays) {
      if (&runtime::engine_of(array.device()) == &engine) wanted.push_back(array.window().cell->value);
    }
    engine.evaluate(std::move(wanted));
  });
}

void synchronize() {
  runtime::before_wait();
  const std::vector<Device> open = runtime::open_devices();
  for_each_engine(open, [](Engine& engine) { engine.run_pending(); });
  for_each_engine(open, [](Engine& engine) { engine.wait(); });
  for_each_engine(open, [](Engine& engine) { engine.raise_faults(); });
}

Report inspect(const std::vector<NamedArray>& outputs) {
  std::vector<Array> arrays;
  arrays.reserve(outputs.size());
  for (const NamedArray& output : outputs) arrays.push_back(output.array);
  eval(arrays);
  runtime::before_wait();
  for (const auto& [name, array] : outputs) runtime::examine(array, text("output \"{}\"", printable(name)));
  Report report;
  for_each_engine(arrays.empty() ? std::vector<Device>(1) : devices_of(arrays), [&](Engine& engine) {
    const Report part = engine.ledger().take_report();
    if (report.device.empty()) report.device = part.device;
    report.faults.insert(report.faults.end(), part.faults.begin(), part.faults.end());
    report.notes.insert(report.notes.end(), part.notes.begin(), part.notes.end());
  });
  return report;
}

std::vector<Finding> notes() {
  runtime::before_wait();
  std::vector<Finding> all;
  for_each_engine(runtime::open_devices(), [&](Engine& engine) {
    engine.run_pending();
    engine.wait();
    for (Finding& note : engine.ledger().notes()) all.push_back(std::move(note));
  });
  return all;
}

void clear_notes() {
  for_each_engine(runtime::open_devices(), [](Engine& engine) {
    engine.wait();
    engine.ledger().clear_notes();
  });
}

Stats stats() {
  const runtime::Counters& counters = runtime::counters;
  return {counters.launches, counters.compiles, counters.cache_hits, counters.plans};
}

MemoryUsage memory_usage(const Device& device) { return runtime::engine_of(device).pool().usage(); }
void reset_peak_memory(const Device& device) { runtime::engine_of(device).pool().reset_peak(); }

WholeGraph::WholeGraph() { ++runtime::whole_graph_depth(); }
WholeGraph::~WholeGraph() { --runtime::whole_graph_depth(); }

}  // namespace pellucid
