// Turns the records of one run of a plan into histories, faults and notes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "blame/ledger.hpp"
#include "blame/log_reader.hpp"
#include "compiler/schedule/plan.hpp"
#include "core/options.hpp"
#include "graph/row_blocks.hpp"

namespace pellucid::blame {

/// A plan, and where each step's records lie among those of a run.
struct CheckedPlan : schedule::Plan {
  using Plan::Plan;

  struct StepRecords {
    std::shared_ptr<const passes::RecordLayout> layout;  ///< Null for a step that is not a kernel.
    std::size_t first_word = 0;
    bool has_signs = false;  ///< It is an attention, with one word.
  };
  std::vector<StepRecords> records;
  std::size_t record_words = 0;
  std::uint64_t map_words = 0;  ///< Of one bitmap for each of its kernels.
  std::vector<graph::MergedAttention> attentions;
  std::vector<std::optional<graph::Part>> parts;  ///< By item, if it works in blocks.
};

/// What has to be kept from the launch of a run until its records are read.
struct Run {
  std::shared_ptr<const CheckedPlan> plan;
  graph::Graph graph;  ///< For its sites and constants.
  /// By item: the histories of its data, and those of its results, which are to be filled in.
  std::vector<std::pair<int, std::shared_ptr<History>>> given;
  std::vector<std::pair<int, std::shared_ptr<History>>> results;
  NanCheck nan_check = NanCheck::Off;
  AssertLevel assert_level = AssertLevel::Safe;
  /// For a graph that was recorded earlier, a number from `next_operation`; else 0.
  std::uint64_t replayed_at = 0;
};

/// What the launches of a run wrote, up to a wait or a pause.
struct Recorded {
  std::vector<std::uint64_t> words;
  std::shared_ptr<LogReader> log;
};

/// Runs are given in order. Each step has records in one of the `parts` at most.
void diagnose_run(const Run& run, std::span<const Recorded> parts, Ledger& ledger);

}  // namespace pellucid::blame
