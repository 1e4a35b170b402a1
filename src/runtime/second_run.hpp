// How a NaN or an Inf is traced through kernels that keep no evidence, and only give a sign that they met
// one. The run's inputs have been kept, so at the wait the graph runs again with kernels that leave the
// evidence. No result of the first run changes.
#pragma once

#include <vector>

#include "runtime/fault_log.hpp"

namespace pellucid::runtime {

class Engine;

/// Whether a fused kernel gave a sign. Those of a network begin so on a GPU, since their cold paths take
/// several times as long to compile as all the rest.
bool lacks_evidence(const FaultLog::Entry& entry);
/// Gives `entry` the plan and the records that it would have had with those cold paths, which later runs then
/// have too. No other run is in flight.
void gather_evidence(FaultLog::Entry& entry, Engine& engine);

/// For the signs of merged attentions, which are spelled out for it.
class SecondRun {
 public:
  /// Looks at the signs that the run of `entry` gave.
  explicit SecondRun(const FaultLog::Entry& entry);

  /// It is not for a sign that can make only a note, if the ledger has had that from the same place.
  bool is_needed() const { return !left_apart_.empty(); }
  /// Takes the place of `blame::diagnose_run`. No other run is in flight.
  void diagnose(const FaultLog::Entry& entry, Engine& engine) const;

 private:
  FaultLog::Entry run(const FaultLog::Entry& entry, Engine& engine) const;

  std::vector<int> left_apart_;
  std::vector<graph::MergedAttention> spoiled_;  ///< Those with a NaN or an Inf in their results.
};

}  // namespace pellucid::runtime
