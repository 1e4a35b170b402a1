// The fault buffers of the runs in flight, which lie one after another in one block of device memory, and
// their evidence log. Any record clears a word in that, so when nothing is wrong, a wait reads it and resets
// nothing.
#pragma once

#include <cstddef>
#include <vector>

#include "blame/run.hpp"
#include "device/pool.hpp"
#include "runtime/evidence_store.hpp"

namespace pellucid::runtime {

class Engine;
struct Executable;
struct Storage;

class FaultLog {
 public:
  struct Entry {
    blame::Run run;
    std::shared_ptr<blame::Ledger> ledger;
    std::vector<blame::Recorded> parts = {};  ///< What it recorded before it paused.
    // For a second run, if it may need one.
    std::vector<std::shared_ptr<device::Buffer>> inputs = {};
    std::shared_ptr<const Executable> plan = nullptr;
  };

  FaultLog(Engine& engine, device::Backend& backend, const device::Pool& pool)
      : engine_(engine), backend_(backend), pool_(pool), evidence_(backend) {}
  FaultLog(const FaultLog&) = delete;
  FaultLog& operator=(const FaultLog&) = delete;
  ~FaultLog();

  /// Fault buffers for a run that is about to be launched. When the block is full, this settles first.
  device::Address add(Entry entry);
  /// For a run that pauses, to be added again when it goes on.
  Entry take_back_latest();
  /// For the only run in flight, which its caller will diagnose.
  Entry take_only();
  /// Whether it keeps, for a second run, one of the `inputs` that `graph` writes into.
  bool keeps_written(const graph::Graph& graph, std::span<const Storage> inputs) const;
  bool may_add_to(const blame::Ledger& ledger) const;
  device::Address evidence() const { return evidence_.address(); }

  /// A place that stays the same from run to run, as recorded work needs. Its user blanks it, and copies it
  /// to what `add` gave.
  device::Address fixed_place() const { return block_ + capacity_ * sizeof(std::uint64_t); }

  /// Waits for the runs, and enters what they recorded in the histories and the ledgers.
  void settle();

 private:
  void make_room(const blame::Run& run);
  /// Frees the device's log for another run, and gives a copy, which `entry` then has too.
  std::shared_ptr<blame::LogReader> set_log_aside(const std::shared_ptr<blame::LogReader>& log, Entry& entry);
  /// Whether the runs hold much memory that the program has let go of.
  bool keeps_much_alive() const;

  Engine& engine_;
  device::Backend& backend_;
  const device::Pool& pool_;
  EvidenceStore evidence_;
  device::Address block_ = 0;
  std::size_t capacity_ = 0;  ///< In words, as is `used_`. The block has half as much again.
  std::size_t used_ = 0;
  std::size_t sites_held_ = 0;
  std::vector<Entry> runs_;
  bool keeps_inputs_ = false;  ///< One of them may.
};

}  // namespace pellucid::runtime
