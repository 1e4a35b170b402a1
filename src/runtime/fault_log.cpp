#include "runtime/fault_log.hpp"

#include <algorithm>
#include <utility>

#include "runtime/lazy/node.hpp"
#include "runtime/second_run.hpp"
#include "support/text.hpp"

namespace pellucid::runtime {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);
constexpr std::size_t usual_capacity = std::size_t{1} << 19;
/// Runs keep their sites until they are settled, so this bounds the host's memory in a loop that never waits.
constexpr std::size_t most_sites = std::size_t{1} << 15;
constexpr std::size_t most_bytes_kept_alive = std::size_t{64} << 20;

std::size_t block_bytes(std::size_t capacity) { return (capacity + capacity / 2) * word_bytes; }

}  // namespace

FaultLog::~FaultLog() {
  if (block_ != 0) backend_.release(block_, block_bytes(capacity_));
}

bool FaultLog::keeps_much_alive() const {
  if (!keeps_inputs_) return false;
  std::size_t bytes = 0;
  for (const Entry& entry : runs_) {
    for (int input = 0; input < std::ssize(entry.inputs); ++input) {
      const graph::Value& value = entry.run.graph[input];
      if (entry.inputs[input].use_count() == 1) bytes += element_count(value.shape) * size_of(value.dtype);
    }
  }
  return bytes > most_bytes_kept_alive;
}

void FaultLog::make_room(const blame::Run& run) {
  const std::size_t words = run.plan->record_words;
  const EvidenceStore::Room room = evidence_.room_for(run, pool_);
  const auto fits = [&] { return 2 * words <= capacity_ && used_ + words <= capacity_; };
  if (block_ != 0 && fits() && sites_held_ < most_sites && evidence_.has(room) && !evidence_.is_filling() &&
      !keeps_much_alive())
    return;
  settle();
  if (!evidence_.has(room)) evidence_.grow_to(room);
  if (block_ != 0 && fits()) return;
  const std::size_t capacity = std::max(usual_capacity, 2 * words);
  const device::Address block = backend_.allocate(block_bytes(capacity));
  if (block == 0)
    fail(ErrorKind::OutOfMemory,
         text("{} has no room for {} bytes of fault buffers", backend_.name(), capacity * word_bytes));
  if (block_ != 0) backend_.release(block_, block_bytes(capacity_));
  block_ = block;
  capacity_ = capacity;
  backend_.fill(block_, 0xff, capacity_ * word_bytes);
}

device::Address FaultLog::add(Entry entry) {
  make_room(entry.run);
  const device::Address address = block_ + used_ * word_bytes;
  const auto has_born_inf = [](const auto& given) {
    const blame::LineageRef& lineage = given.second->lineage;
    return lineage && !(lineage->summary[blame::ValueClass::PlusInf].is_all_intended() &&
                        lineage->summary[blame::ValueClass::MinusInf].is_all_intended());
  };
  if (!entry.parts.empty() || std::ranges::any_of(entry.run.given, has_born_inf)) evidence_.note_born_inf();
  used_ += entry.run.plan->record_words;
  sites_held_ += entry.run.graph.size();
  keeps_inputs_ = keeps_inputs_ || !entry.inputs.empty();
  runs_.push_back(std::move(entry));
  return address;
}

FaultLog::Entry FaultLog::take_back_latest() {
  Entry entry = std::move(runs_.back());
  runs_.pop_back();
  std::vector<std::uint64_t> words(entry.run.plan->record_words);
  used_ -= words.size();
  sites_held_ -= entry.run.graph.size();
  const std::shared_ptr<blame::LogReader> log = evidence_.read();
  if (!log || words.empty()) return entry;
  const device::Address address = block_ + used_ * word_bytes;
  backend_.download(words.data(), address, words.size() * word_bytes);
  if (std::ranges::count(words, passes::blank_word) == std::ssize(words)) return entry;
  backend_.fill(address, 0xff, words.size() * word_bytes);
  entry.parts.push_back({std::move(words), log->copy()});
  return entry;
}

FaultLog::Entry FaultLog::take_only() {
  Entry entry = take_back_latest();
  evidence_.reset(evidence_.read().get());
  return entry;
}

bool FaultLog::keeps_written(const graph::Graph& graph, std::span<const Storage> inputs) const {
  for (int value = graph.input_count(); value < graph.size() && keeps_inputs_; ++value) {
    const int base = graph[value].succeeds_base() ? graph.operands_of(value)[0] : value;
    const auto keeps = [&](const Entry& entry) {
      return std::ranges::count(entry.inputs, inputs[base].buffer) > 0;
    };
    if (base < graph.input_count() && std::ranges::any_of(runs_, keeps)) return true;
  }
  return false;
}

bool FaultLog::may_add_to(const blame::Ledger& ledger) const {
  return std::ranges::any_of(runs_, [&](const Entry& entry) { return entry.ledger.get() == &ledger; });
}

std::shared_ptr<blame::LogReader> FaultLog::set_log_aside(const std::shared_ptr<blame::LogReader>& log,
                                                          Entry& entry) {
  std::shared_ptr<blame::LogReader> copy = log ? log->copy() : nullptr;
  if (log) log->close();
  evidence_.reset(log.get());
  for (blame::Recorded& part : entry.parts) {
    if (part.log == log) part.log = copy;
  }
  return copy;
}

void FaultLog::settle() {
  if (runs_.empty() && !evidence_.is_filling()) return;
  std::shared_ptr<blame::LogReader> log = evidence_.read();
  std::vector<std::uint64_t> words(log ? used_ : 0);
  if (!words.empty()) {
    backend_.download(words.data(), block_, used_ * word_bytes);
    backend_.fill(block_, 0xff, used_ * word_bytes);
  }
  used_ = 0;
  sites_held_ = 0;
  keeps_inputs_ = false;
  // Each run is let go as soon as it has been read, and with it the lineages that no array needs.
  auto first = words.begin();
  bool is_log_reset = false;
  for (Entry& waiting : std::exchange(runs_, {})) {
    Entry entry = std::move(waiting);
    const auto last = log ? first + static_cast<std::ptrdiff_t>(entry.run.plan->record_words) : first;
    if (std::any_of(first, last, [](std::uint64_t word) { return word != passes::blank_word; }))
      entry.parts.push_back({{first, last}, log});
    first = last;
    const auto free_log = [&] {
      if (!std::exchange(is_log_reset, true)) log = set_log_aside(log, entry);
    };
    if (lacks_evidence(entry)) {
      free_log();
      gather_evidence(entry, engine_);
    }
    if (const SecondRun second(entry); !second.is_needed()) {
      blame::diagnose_run(entry.run, entry.parts, *entry.ledger);
    } else {
      free_log();
      second.diagnose(entry, engine_);
    }
    for (const blame::Recorded& part : entry.parts) {
      if (part.log != log) part.log->close();
    }
  }
  if (log) log->close();
  if (!is_log_reset) evidence_.reset(log.get());
}

}  // namespace pellucid::runtime
