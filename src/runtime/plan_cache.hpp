// Plans with their kernels compiled, found by the structure of a graph and the options in force.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/options.hpp"
#include "device/backend.hpp"
#include "diagnose/run.hpp"
#include "passes/passes.hpp"
#include "runtime/replays.hpp"

namespace pellucid::runtime {

struct Executable : diagnose::CheckedPlan {
  using CheckedPlan::CheckedPlan;

  Options options;
  std::vector<std::shared_ptr<device::Program>> programs;  ///< By step; null for one that is not a kernel.
  std::int64_t launches = 0;
  bool may_be_replayed = false;
  mutable Replays replays;
};

/// Adds the options that change what a plan does.
void add_options(Hasher& hasher, const Options& options);

passes::Checks checks_under(const Options& options);
schedule::PlanOptions plan_options(const Options& options);

class PlanCache {
 public:
  explicit PlanCache(device::Backend& backend) : backend_(backend) {}

  std::shared_ptr<const Executable> find_or_build(const schedule::Capture& capture, const Options& options);
  std::size_t plan_count() const { return recent_.size() + older_.size(); }
  std::size_t kernel_count() const { return kernels_.size(); }

 private:
  struct CompiledKernel {
    std::shared_ptr<device::Program> program;
    std::shared_ptr<const passes::RecordLayout> records;
    std::shared_ptr<const ir::Kernel> code;  ///< As lowered; plans share this copy.
  };
  using Plans = std::unordered_map<Hash, std::shared_ptr<const Executable>, Hash::Bucket>;

  void compile_kernels(Executable& executable);

  device::Backend& backend_;
  std::unordered_map<Hash, CompiledKernel, Hash::Bucket> kernels_;
  /// When `recent_` is full it becomes `older_`, so what has not been used since the time before is dropped.
  Plans recent_;
  Plans older_;
  std::size_t recent_items_ = 0;
};

}  // namespace pellucid::runtime
