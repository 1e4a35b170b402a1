// One run of a plan on a device. It can pause between two steps, and go on after any other work.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/engine.hpp"

namespace pellucid::runtime {

/// Its engine's lock guards it.
class Execution {
 public:
  /// Allocates all its memory, and fills in `results`, by value, for what the plan keeps.
  Execution(Engine& engine, std::shared_ptr<const Executable> plan, graph::Graph graph,
            std::span<const Storage> inputs, const Session& session, Results& results, bool is_replay);

  /// Launches the steps that are left, or a time slice of them if the embedding program checks for signals.
  void advance();
  /// Runs a checked plan to its end while no other is in flight, and hands over what it recorded.
  FaultLog::Entry finish_apart();
  bool is_finished() const { return slots_.empty(); }

 private:
  device::Address address(int item) const { return slots_[plan_->slot_of[item]]->address(); }

  void run_step(std::size_t number, device::Address records);
  /// Runs all steps through a recording, if the plan has run with this memory and these scalars before.
  bool replay(device::Address records);
  void launch(std::size_t step, device::Address records);
  void call(std::size_t step, device::Address records);

  Engine& engine_;
  device::Backend& backend_;
  std::shared_ptr<const Executable> plan_;
  graph::Graph graph_;
  std::vector<std::shared_ptr<device::Buffer>> slots_;
  bool replays_;
  /// Another library may change an input once it has run, and a second run would need that.
  bool settles_at_once_ = false;
  /// Present if there is anything to check, except while the fault log has it.
  std::optional<FaultLog::Entry> checks_;
  std::size_t next_step_ = 0;
  std::vector<std::uint64_t> arguments_;
};

}  // namespace pellucid::runtime
