#include "blame/ledger.hpp"

#include <algorithm>
#include <utility>

#include "profile/host_events.hpp"

namespace pellucid::blame {
namespace {

constexpr std::size_t most_faults = 16;
/// Stands for a chain that is not known.
constexpr std::string_view gap = "...  →  ";

template <class Step>
bool same_operation(const Finding& finding, const Step& other) {
  return finding.line == other.line && finding.op == other.op && finding.node == other.node &&
         finding.file == other.file;
}

bool same_event(const Finding& a, const Finding& b) {
  return a.kind == b.kind && a.overflowed == b.overflowed && a.rank == b.rank && a.source == b.source &&
         same_operation(a, b);
}

/// Whether the birth in a note is the cause of a fault, or one of its victims.
bool is_part_of(const Finding& note, const Finding& fault) {
  return same_operation(note, fault) ||
         std::any_of(fault.chain.begin(), fault.chain.end(),
                     [&](const ChainLink& link) { return same_operation(note, link); });
}

}  // namespace

void Ledger::add_fault(Finding finding, Age age) {
  finding.device = device_;
  const auto known = std::find_if(faults_.begin(), faults_.end(), [&](const FaultEntry& entry) {
    return same_event(entry.finding, finding);
  });
  if (known != faults_.end()) {
    if (known->age <= age) return;
    faults_.erase(known);
  }
  const auto later =
      std::find_if(faults_.begin(), faults_.end(), [&](const FaultEntry& entry) { return entry.age > age; });
  faults_.insert(later, {std::move(finding), age});
  if (faults_.size() > most_faults) faults_.pop_back();
}

void Ledger::add_harm(const Trail& trail, const std::string& harm) {
  const bool has_gap = (trail.is_guess || trail.was_guess) && !harm.empty();
  add_fault(trail.finding(has_gap ? std::string(gap) + harm : harm), trail.birth().age);
  if (!trail.is_guess) harms_.add(trail);
}

void Ledger::add_note(Finding finding) {
  finding.device = device_;
  const auto known = std::find_if(notes_.begin(), notes_.end(),
                                  [&](const NoteEntry& entry) { return same_event(entry.finding, finding); });
  if (known == notes_.end()) {
    notes_.push_back({std::move(finding)});
  } else if (known->reported) {
    *known = {std::move(finding)};
  }
}

void Ledger::add_note(const Trail& birth) {
  // An Inf may be a pole in one run and an overflow in the next, which only its finding tells.
  if (!birth.birth().is_nan || noted_.insert(birth.birth().origin).second) add_note(birth.finding(""));
}

void Ledger::clear_notes() {
  notes_.clear();
  noted_.clear();
  signs_.clear();
}

void Ledger::add_doubt(std::string reason) {
  if (doubt_.empty()) doubt_ = std::move(reason);
}

void Ledger::take_faults_from(Ledger& other) {
  add_doubt(std::exchange(other.doubt_, {}));
  other.harms_ = {};
  for (FaultEntry& entry : std::exchange(other.faults_, {})) add_fault(std::move(entry.finding), entry.age);
}

Report Ledger::take_report() {
  Report report{device_, {}, {}, std::exchange(doubt_, {})};
  for (FaultEntry& entry : faults_) {
    std::erase_if(notes_, [&](const NoteEntry& note) {
      return note.finding.kind != FaultKind::OutOfRange && is_part_of(note.finding, entry.finding);
    });
    if (entry.finding.harm.starts_with(gap)) {
      // Its operations tell which notes are victims, but its elements were only asked about.
      entry.finding.chain.clear();
      entry.finding.links_left_out = 0;
    }
    profile::record_fault(entry.finding);
    report.faults.push_back(std::move(entry.finding));
  }
  faults_.clear();
  harms_ = {};
  noted_.clear();
  signs_.clear();
  for (NoteEntry& note : notes_) {
    if (!note.reported) report.notes.push_back(note.finding);
    note.reported = true;
  }
  return report;
}

std::vector<Finding> Ledger::notes() const {
  std::vector<Finding> findings;
  findings.reserve(notes_.size());
  for (const NoteEntry& note : notes_) findings.push_back(note.finding);
  return findings;
}

}  // namespace pellucid::blame
