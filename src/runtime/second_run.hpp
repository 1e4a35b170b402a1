// How a NaN or an Inf is traced through a merged attention. Its kernel keeps no evidence, and only gives a
// sign that it met one. The run's inputs have been kept, so at the wait the graph runs again with that
// attention spelled out, and the ordinary kernels leave the evidence. No result of the first run changes.
#pragma once

#include <vector>

#include "runtime/fault_log.hpp"

namespace pellucid::runtime {

class Engine;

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
