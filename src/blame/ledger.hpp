// The faults that one session has found on one device and not yet raised, and its notes.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "blame/causes.hpp"

namespace pellucid::blame {

/// Keeps one entry for each line and operation: the first, so a loop that goes wrong holds flat memory.
class Ledger {
 public:
  explicit Ledger(std::string device) : device_(std::move(device)) {}

  /// `age` orders the faults, so that the root cause comes first.
  void add_fault(Finding finding, Age age);
  void add_harm(const Trail& trail, const std::string& harm);
  void add_note(Finding finding);
  void add_note(const Trail& birth);
  /// Something that could have been a fault went unseen, so the next report is not clean.
  void add_doubt(std::string reason);
  /// Whether it is asked about `key` for the first time since its notes were last handed over or cleared.
  bool is_new_sign(std::size_t key) { return signs_.insert(key).second; }
  void take_faults_from(Ledger& other);

  const std::string& device() const { return device_; }
  bool has_doubt() const { return !doubt_.empty(); }
  bool has_faults() const { return !faults_.empty(); }
  /// The trails of the NaNs and Infs among the faults.
  const Causes& harms() const { return harms_; }
  /// Hands over the faults, with the notes that no earlier report had.
  Report take_report();

  std::vector<Finding> notes() const;
  void clear_notes();

 private:
  struct FaultEntry {
    Finding finding;
    Age age;
  };
  struct NoteEntry {
    Finding finding;
    bool reported = false;
  };

  std::string device_;
  std::vector<FaultEntry> faults_;
  Causes harms_;
  std::vector<NoteEntry> notes_;
  std::unordered_set<std::size_t> noted_;  ///< The origins of the notes of NaNs that have not been reported.
  std::unordered_set<std::size_t> signs_;
  std::string doubt_;
};

}  // namespace pellucid::blame
