// Plans with their kernels compiled, found by the structure of a graph and the options in force.
#pragma once

#include <memory>
#include <vector>

#include "blame/run.hpp"
#include "compiler/passes/passes.hpp"
#include "core/options.hpp"
#include "device/backend.hpp"
#include "runtime/replays.hpp"
#include "support/recent.hpp"

namespace pellucid::runtime {

struct Executable : blame::CheckedPlan {
  using CheckedPlan::CheckedPlan;

  Options options;
  graph::Assumptions assumptions;  ///< It serves only the graphs that have these constants.
  std::vector<std::shared_ptr<device::Program>> programs;  ///< By step; null for one that is not a kernel.
  std::vector<device::Routine> routines;                   ///< Likewise, for Calls.
  std::int64_t launches = 0;
  std::int64_t work = 0;  ///< Of all its steps.
  bool may_be_replayed = false;
  mutable Replays replays;
  /// A run can be made again, so its kernels may only give signs. second_run.hpp says why.
  bool may_give_signs = false;
  /// Takes its place once a kernel has given one. Its engine's lock guards it.
  mutable std::shared_ptr<const Executable> successor;
};

std::shared_ptr<const Executable> latest_of(std::shared_ptr<const Executable> plan);

passes::Checks checks_under(const Options& options);
schedule::PlanOptions plan_options(const Options& options);

class PlanCache {
 public:
  explicit PlanCache(device::Backend& backend) : backend_(backend) {}

  /// `inputs_last`: they outlive the run anyway, as weights do.
  std::shared_ptr<const Executable> find_or_build(const graph::Graph& graph, const Options& options,
                                                  const graph::MergeOptions& merging = {},
                                                  bool inputs_last = false);
  /// Sees to it that in the latest of `plan`, the kernels of those steps leave evidence.
  void make_recording(const std::shared_ptr<const Executable>& plan, std::span<const std::size_t> steps);
  std::size_t plan_count() const { return plans_.size(); }
  std::size_t kernel_count() const { return kernels_.size(); }

 private:
  static constexpr std::size_t most_kernels = 2048;
  /// Among all plans, which then take a few megabytes.
  static constexpr std::size_t most_items = 16384;
  static constexpr std::size_t fewest_plans = 8;

  struct CompiledKernel {
    std::shared_ptr<device::Program> program;
    std::shared_ptr<const passes::RecordLayout> records;
    std::shared_ptr<const ir::Kernel> code;  ///< As lowered; plans share this copy.
  };
  class Batch;
  /// `recording` has the fingerprints of the kernels that may not just give signs.
  void compile_kernels(Executable& executable, const std::vector<Hash>& recording);

  device::Backend& backend_;
  /// A plan holds its own kernels, so these are for the plans to come.
  Recent<CompiledKernel> kernels_{most_kernels};
  Recent<std::shared_ptr<const Executable>> plans_{most_items, fewest_plans};
};

}  // namespace pellucid::runtime
