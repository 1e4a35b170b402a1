// Records a function on placeholders, once for each signature, and replays its plan.
#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "graph/window.hpp"
#include "pellucid/profiler.hpp"
#include "pellucid/runtime.hpp"
#include "runtime/observers.hpp"
#include "runtime/transfer.hpp"

namespace pellucid {
namespace {

using graph::NodeRef;
using runtime::Engine;

constexpr int absent = -1;

/// Values are named by their capture entries.
struct Recording {
  struct Argument {
    int before = absent;  ///< Absent if the function does not use it.
    int after = absent;   ///< Absent if the function does not write to it.
  };
  struct Result {
    int entry;
    DType dtype;
    Shape shape;
  };

  Device device;
  std::shared_ptr<const runtime::Executable> executable;
  runtime::Bindings bindings;
  std::vector<Argument> arguments = {};
  std::vector<Result> results = {};
  /// The last results are not the caller's: there is one for each of these.
  std::vector<runtime::ArrayObserver> observers = {};
};

class RecordingGuard : Guard {
 public:
  RecordingGuard() { graph::current_recording() = next_operation(); }
  ~RecordingGuard() {
    graph::current_recording() = 0;
    runtime::recorded_observations().clear();
  }
};

Recording record(const Compiled::Function& function, const std::vector<Array>& arguments,
                 const Options& options) {
  const RecordingGuard guard;
  std::vector<Array> stand_ins;
  // Weak, so that an argument which is overwritten has no holder, and can be written in place.
  std::vector<std::weak_ptr<graph::Node>> placeholders;
  for (const Array& argument : arguments) {
    stand_ins.push_back(graph::wrap(
        graph::new_node(graph::Kind::Placeholder, argument.dtype(), argument.shape()), argument.device()));
    placeholders.push_back(stand_ins.back().window().cell->value);
  }
  std::vector<Array> outputs = function(stand_ins);
  std::vector<runtime::ArrayObserver> observers;
  for (runtime::Observation& observation : runtime::recorded_observations()) {
    outputs.push_back(std::move(observation.copy));
    observers.push_back(std::move(observation.observer));
  }
  const Device device = !arguments.empty() ? arguments.front().device()
                        : !outputs.empty() ? outputs.front().device()
                                           : Device();

  std::vector<NodeRef> wanted;
  for (const Array& output : outputs) {
    if (output.device() != device)
      fail(ErrorKind::Unsupported, "a compiled function must stay on one device");
    wanted.push_back(graph::elements_of(output));
  }
  for (const Array& stand_in : stand_ins) wanted.push_back(stand_in.window().cell->value);

  Engine& engine = runtime::engine_of(device);
  const auto held = engine.lock();
  // Data that the function refers to is needed by every replay. Holding it keeps the plan from reusing it.
  std::vector<graph::Storage> constants;
  for (const schedule::Capture::Entry& entry : schedule::Capture(wanted).entries)
    constants.push_back(entry.node->storage);
  const schedule::Capture capture(wanted);
  std::unordered_map<const graph::Node*, int> entry_of;
  for (const schedule::Capture::Entry& entry : capture.entries) entry_of.emplace(entry.node, entry_of.size());

  const auto executable = engine.plans().find_or_build(capture, options);
  Recording recording{device, executable, runtime::Bindings(capture, *executable)};
  recording.observers = std::move(observers);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    recording.results.push_back({entry_of.at(wanted[k].get()), outputs[k].dtype(), outputs[k].shape()});
  }
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const NodeRef before = placeholders[k].lock();
    const NodeRef& after = wanted[outputs.size() + k];
    const auto used = entry_of.find(before.get());
    recording.arguments.push_back({used == entry_of.end() ? absent : used->second,
                                   after == before ? absent : entry_of.at(after.get())});
  }
  for (const schedule::Capture::Entry& entry : capture.entries) {
    const auto is_this = [&](const std::weak_ptr<graph::Node>& own) {
      return own.lock().get() == entry.node;
    };
    if (entry.node->recipe.kind == graph::Kind::Placeholder &&
        std::none_of(placeholders.begin(), placeholders.end(), is_this)) {
      fail(ErrorKind::Unsupported,
           "the function uses an array that was made while another was being compiled");
    }
  }
  return recording;
}

/// Whether nothing but `argument`'s own cell can see the memory of `node`, one reference to which is the
/// caller's.
bool is_exclusive(const NodeRef& node, const Array& argument) {
  return node.use_count() == (node == argument.window().cell->value ? 2 : 1) && !node->storage.is_on_loan();
}

void check_aliasing(const Recording& recording, const std::vector<Array>& arguments) {
  for (std::size_t written = 0; written < arguments.size(); ++written) {
    for (std::size_t other = 0; recording.arguments[written].after != absent && other < arguments.size();
         ++other) {
      if (other == written || !may_share_memory(arguments[written], arguments[other])) continue;
      fail(ErrorKind::Unsupported,
           text("the compiled function writes to argument {}, which overlaps argument {}", written, other));
    }
  }
}

std::vector<Array> replay(const Recording& recording, const std::vector<Array>& arguments) {
  check_aliasing(recording, arguments);
  Engine& engine = runtime::engine_of(recording.device);
  const auto held = engine.lock();
  std::vector<NodeRef> nodes;
  nodes.reserve(arguments.size());
  for (const Array& argument : arguments) nodes.push_back(graph::elements_of(argument));
  engine.evaluate(nodes);

  runtime::Bindings bindings = recording.bindings;
  bool reads_shared_memory = false;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const auto [before, after] = recording.arguments[k];
    if (before == absent) continue;
    const bool needs_copy = after != absent && !is_exclusive(nodes[k], arguments[k]);
    graph::Storage& storage = bindings.data[before] = nodes[k]->storage;
    reads_shared_memory = reads_shared_memory || nodes[k]->shared;
    if (!needs_copy) continue;
    storage.buffer = engine.pool().allocate(arguments[k].nbytes());
    engine.backend().copy(storage.buffer->address(), nodes[k]->storage.buffer->address(),
                          arguments[k].nbytes());
  }
  std::vector<graph::Storage> stored = engine.run(recording.executable, bindings);
  if (reads_shared_memory) engine.backend().wait();

  std::vector<Array> results;
  results.reserve(recording.results.size());
  for (const Recording::Result& result : recording.results) {
    results.push_back(
        runtime::array_over(stored[result.entry], result.dtype, result.shape, recording.device));
  }
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    const int after = recording.arguments[k].after;
    if (after == absent) continue;
    graph::write(arguments[k], runtime::array_over(stored[after], arguments[k].dtype(), arguments[k].shape(),
                                                   recording.device));
  }
  return results;
}

}  // namespace

struct Compiled::State {
  Function function;
  std::mutex mutex;
  std::unordered_map<Hash, std::shared_ptr<const Recording>, Hash::Bucket> recordings;
};

Compiled::Compiled(Function function) : state_(std::make_shared<State>()) {
  state_->function = std::move(function);
}

std::vector<Array> Compiled::operator()(const std::vector<Array>& arguments) const {
  if (graph::current_recording() != 0) return state_->function(arguments);
  const ProfilerStep step;
  const std::shared_ptr<const Options> options = current_options();
  Hasher signature;
  runtime::add_options(signature, *options);
  signature.add(attribution().allow_depth > 0, options->source_tracebacks, switches.watches_launches.load(),
                options->print_style == PrintStyle::None);
  for (const Array& argument : arguments) {
    graph::check_same_device(arguments.front(), argument);
    signature.add(argument.dtype(), reinterpret_cast<std::uintptr_t>(&argument.device().executor()));
    signature.add_list(argument.shape());
  }
  const Hash key = signature.finish();

  std::unique_lock lock(state_->mutex);
  std::shared_ptr<const Recording> recording = state_->recordings[key];
  lock.unlock();  // The function is the user's, and may take other locks.
  if (!recording) {
    recording = std::make_shared<Recording>(record(state_->function, arguments, *options));
    lock.lock();
    state_->recordings[key] = recording;
    lock.unlock();
  }
  std::vector<Array> results = replay(*recording, arguments);
  const std::size_t returned = results.size() - recording->observers.size();
  for (std::size_t k = returned; k < results.size(); ++k) recording->observers[k - returned](results[k]);
  results.resize(returned);
  if (options->device_sync_mode) recording->device.executor().finish(std::uncaught_exceptions() == 0);
  return results;
}

}  // namespace pellucid
