#include "profile/host_events.hpp"

#include <array>
#include <utility>

#include "pellucid/fault.hpp"
#include "profile/nvtx.hpp"

namespace pellucid::profile {
namespace {

struct OpenSpans {
  /// A scope that was entered before the trace began has 0, and so opens with the trace. Deeper ones than
  /// these are left out.
  std::array<Nanoseconds, 64> scopes = {};
  std::size_t depth = 0;
  Nanoseconds operation = 0;
};

thread_local OpenSpans open_spans;

}  // namespace

void enter_scope(const std::string& name) {
  nvtx::push(name.c_str());
  if (open_spans.depth < open_spans.scopes.size())
    open_spans.scopes[open_spans.depth] = switches.tracing ? now() : 0;
  ++open_spans.depth;
}

void leave_scope(const ScopeFrame* frame) {
  if (open_spans.depth == 0) return;  // Python may close a scope on another thread than opened it.
  nvtx::pop();
  if (--open_spans.depth < open_spans.scopes.size() && switches.tracing && frame != nullptr)
    record({"user_annotation", frame->name, this_thread_track(), open_spans.scopes[open_spans.depth], now()});
}

void begin_operation() { open_spans.operation = now(); }

void end_operation(const Site& site) {
  if (site.op == nullptr) return;
  Fields place;
  place.add("node", site.node).add("file", site.where.file).add("function", site.where.function);
  if (site.where.file != nullptr) place.add_integer("line", site.where.line);
  record({"cpu_op", site.op, this_thread_track(), std::exchange(open_spans.operation, 0), now()}, place);
}

void record_fault(const Finding& finding) {
  if (!switches.tracing) return;
  Fields details;
  details.add("kind", name_of(finding.kind))
      .add("op", finding.op)
      .add("node", finding.node)
      .add("file", finding.file);
  if (!finding.file.empty()) details.add_integer("line", finding.line);
  const std::string name = "fault: " + finding.headline();
  record({"fault", name, this_thread_track(), now(), 0, Event::Phase::Instant},
         details.add("report", finding.text()));
  // A fault that nothing catches ends a C++ program with no chance to finish the trace.
  static std::atomic<std::int64_t> flushed_for = 0;
  if (flushed_for.exchange(recording_number()) != recording_number()) flush_trace();
}

}  // namespace pellucid::profile
