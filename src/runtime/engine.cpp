// When work runs. execution.cpp has how.
#include "runtime/engine.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "runtime/execution.hpp"
#include "runtime/lazy/capture.hpp"
#include "runtime/lazy/tracer.hpp"
#include "runtime/tape.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace pellucid::runtime {
namespace {

using graph::Kind;
using lazy::NodeRef;

constexpr std::size_t most_pending_uploads = std::size_t{256} << 20;

/// Whether another library could change what `node` reads, or could see what it writes.
bool touches_shared_memory(const NodeRef& node) {
  return std::ranges::any_of(node->inputs, [](const NodeRef& input) {
    const Kind kind = input->recipe.kind;
    const bool is_part_of_it = kind == Kind::View || (kind == Kind::Claim && input->inputs.size() == 1);
    return is_part_of_it ? touches_shared_memory(input) : input->storage.is_shared();
  });
}

bool is_unfinished(const Storage& storage) { return storage.maker && !storage.maker->is_finished(); }

}  // namespace

Engine::Engine(std::unique_ptr<device::Backend> backend)
    : backend_(std::move(backend)),
      name_(backend_->name()),
      pool_(std::make_shared<device::Pool>(backend_)),
      plans_(*backend_),
      fault_log_(*this, *backend_, *pool_),
      timeline_(*backend_, *pool_) {}

Engine::Lock Engine::lock() {
  if (is_parents_) {
    fail(ErrorKind::Device,
         text("{} was opened before fork, and only the parent can use it; compute on the cpu, "
              "or start the process by spawn or exec",
              name_));
  }
  return Lock(mutex_);
}

void Engine::leave_to_parent() {
  is_parents_ = true;
  pool_->keep_all();
}

void Engine::add(const NodeRef& node, const Session& session) {
  for (std::size_t at = 0; retired_ && at < node->inputs.size(); ++at) {
    // The operation's own constants are not what the user has kept.
    if (node->inputs[at]->site.operation != node->site.operation) refuse_if_retired(*node->inputs[at]);
  }
  node->sequence = ++sequence_;
  const bool launches = node->recipe.kind == Kind::Launch;
  if ((node->inputs.empty() && !launches) || session.tracer() != nullptr || !runs_by_itself_) return;
  Backlog& backlog = backlogs_[session.id()];
  backlog.nodes.add(node);
  if (launches) backlog.launches.push_back(node);
}

void Engine::run_if_due(std::span<const NodeRef> added, const Session& session) {
  if (session.tracer() != nullptr || !runs_by_itself_) return;
  if (touches_shared_memory(added.front())) {
    evaluate({added.begin(), added.end()}, session);
    backend_->wait();
  }
  Pending& pending = backlogs_[session.id()].nodes;
  if (!pending.is_full() || attribution().whole_graph_depth > 0) return;
  std::vector<NodeRef> older = pending.take_older();
  if (!older.empty() && logs(LogLevel::Debug))
    log(LogLevel::Debug, text("{}: the pending graph has reached its bound, so its older part runs", name_));
  evaluate(std::move(older), session);
}

void Engine::finish(const Session& session, bool raises) {
  const auto held = lock();
  run_pending(session);
  wait();
  if (raises) raise_faults(session);
}

void Engine::note_upload(std::size_t bytes, const Session& session) {
  if (session.tracer() != nullptr) return;
  const std::size_t uploaded = backlogs_[session.id()].uploaded_bytes += bytes;
  if (uploaded <= most_pending_uploads || attribution().whole_graph_depth > 0) return;
  log(LogLevel::Debug, text("{}: {} bytes have been uploaded, so what is pending runs", name_, uploaded));
  run_pending(session);
}

void Engine::run_pending(const Session& session) {
  const auto backlog = backlogs_.find(session.id());
  if (backlog == backlogs_.end()) return;
  backlog->second.uploaded_bytes = 0;
  evaluate(backlog->second.nodes.take_all(), session);
}

std::vector<NodeRef> Engine::pending_launches(const Session& session) const {
  const auto backlog = backlogs_.find(session.id());
  return backlog == backlogs_.end() ? std::vector<NodeRef>() : backlog->second.launches;
}

void Engine::end(const Session& session) {
  auto backlog = backlogs_.extract(session.id());
  if (!backlog) return;
  std::vector<NodeRef> wanted = backlog.mapped().nodes.take_all();
  std::ranges::move(backlog.mapped().launches, std::back_inserter(wanted));
  evaluate(std::move(wanted), session);
}

void Engine::evaluate(std::vector<NodeRef> wanted, const Session& session) {
  if (const auto backlog = backlogs_.find(session.id()); backlog != backlogs_.end()) {
    for (NodeRef& launch : std::exchange(backlog->second.launches, {})) wanted.push_back(std::move(launch));
  }
  if (wanted.empty()) return;
  refuse_if_retired(*wanted.front());
  if (session.tracer() != nullptr) session.tracer()->note_read();
  while (const std::optional<Storage> awaited = start(wanted, session)) complete({&*awaited, 1});
  if (pacer_.is_due()) check_signals();
}

std::optional<Storage> Engine::start(std::vector<NodeRef>& wanted, const Session& session) {
  std::erase_if(wanted,
                [](const NodeRef& node) { return node->storage.buffer && !is_unfinished(node->storage); });
  if (wanted.empty()) return std::nullopt;
  const lazy::Capture capture(wanted);
  const std::vector<Storage> inputs = capture.inputs();
  for (const Storage& input : inputs) {
    if (is_unfinished(input)) return input;
    if (input.buffer) continue;
    fail(ErrorKind::Unsupported,
         "compile cannot record this: it needs the value of an array that depends on the arguments, "
         "which is not known while recording. Return the array and read it outside");
  }
  if (fault_log_.keeps_written(capture.graph, inputs)) {
    // The write is then in place, and the plan the same, as they would be with no check.
    wait();
    return Storage();
  }
  Results results = run(capture.graph, inputs, session);

  std::vector<std::vector<NodeRef>> spent;  // Freed only after the last use of the capture.
  std::optional<Storage> awaited;
  for (int value = capture.graph.input_count(); value < capture.graph.size(); ++value) {
    lazy::Node& node = **capture.nodes[value];
    Storage* const result = results.find(value);
    node.ran_before = result == nullptr && !node.inputs.empty();
    if (result == nullptr) continue;
    if (is_unfinished(*result)) awaited = *result;
    spent.push_back(node.store(std::move(*result)));
  }
  return awaited;
}

Results Engine::run(const graph::Graph& graph, std::span<const Storage> inputs, const Session& session,
                    std::shared_ptr<const Executable> plan) {
  complete(inputs);
  const bool is_replay = plan != nullptr;
  const auto is_weight = [](const Storage& input) { return input.derivatives != nullptr; };
  if (!plan)
    plan = plans_.find_or_build(graph, *session.options(), {},
                                !inputs.empty() && std::ranges::all_of(inputs, is_weight));
  Results results(graph.size());
  Tape* const tape = session.tape();
  std::optional<Tape::Run> taped;
  if (tape != nullptr) taped = tape->prepare(graph, inputs, *this);
  Execution execution(*this, std::move(plan), graph, inputs, session, results, is_replay);
  if (taped) tape->add_run(*std::move(taped), results);
  execution.advance();
  if (execution.is_finished()) return results;
  // Only its results hold it, so it is abandoned when they are.
  const auto paused = std::make_shared<Execution>(std::move(execution));
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    if (Storage* const result = results.find(value)) result->maker = paused;
  }
  return results;
}

void Engine::complete(std::span<const Storage> values) {
  for (const Storage& value : values) {
    while (is_unfinished(value)) {
      check_signals();
      value.maker->advance();
    }
  }
}

void Engine::check_signals() {
  const auto check = embedding().check_signals;
  if (check == nullptr) return;
  // The check may wait for a lock of the program's, whose owner may be waiting for this one.
  struct Released : Guard {
    explicit Released(Mutex& held) : mutex(held), holds(held.holds) {
      for (int k = 0; k < holds; ++k) mutex.unlock();
    }
    ~Released() {
      for (int k = 0; k < holds; ++k) mutex.lock();
    }
    Mutex& mutex;
    int holds;
  };
  const Released released(mutex_);
  std::this_thread::yield();
  check();
}

void Engine::wait() {
  timeline_.wait();
  pacer_.note_wait();
  prints_.drain();
  fault_log_.settle();
}

void Engine::wait_for(const blame::Ledger& ledger) {
  if (fault_log_.may_add_to(ledger)) wait();
}

void Engine::retire() {
  retired_ = true;
  backlogs_.clear();
}

void Engine::refuse_if_retired(const lazy::Node& node) const {
  if (!retired_) return;
  const std::string place = short_location(node.site.where);
  fail(ErrorKind::Device,
       text("the array made{} belongs to {} as it was before reset_device; make it again, on "
            "the device that reset_device gave",
            place.empty() ? "" : " at " + place, name_));
}

DeviceState Engine::state() {
  DeviceState state{name_, std::nullopt, pool_->snapshot(), backend_->state()};
  if (const auto held = try_lock()) {
    std::size_t pending = 0;
    for (const auto& [session, backlog] : backlogs_) pending += backlog.nodes.size();
    state.runtime = {static_cast<std::int64_t>(pending), static_cast<std::int64_t>(plans_.plan_count()),
                     static_cast<std::int64_t>(plans_.kernel_count())};
  }
  return state;
}

void Engine::raise_faults(const Session& session) const {
  if (session.ledger(*this)->has_faults()) throw Fault(session.take_report(*this));
}

}  // namespace pellucid::runtime
