// Kernels to pipelines. Both the SPIR-V and the driver's own code are kept in the kernel cache.
#pragma once

#include "device/kernel_cache.hpp"
#include "device/thread_pool.hpp"
#include "device/vulkan/context.hpp"

namespace pellucid::device::vulkan {

struct Pipeline : Program, std::enable_shared_from_this<Pipeline> {
  std::shared_ptr<VkPipeline_T> handle;
  std::string label;
  /// For each argument, whether it takes two words.
  std::vector<bool> wide;
};

class Pipelines {
 public:
  Pipelines(const Context& context, const codegen::GlslTarget& target);

  /// Shared by all of them: push constants and no descriptors.
  VkPipelineLayout layout() const { return layout_.get(); }
  std::vector<std::shared_ptr<Program>> compile(std::span<const ir::Kernel* const> kernels);

  struct Source {
    std::string text;
    std::string label;
    int group_size;
    std::vector<bool> wide;
    bool software_float64 = false;
  };
  std::vector<std::shared_ptr<Program>> compile(std::vector<Source> sources);

 private:
  struct Job;
  void build(Job& job) const;

  const Context& context_;
  codegen::GlslTarget target_;
  std::shared_ptr<VkPipelineLayout_T> layout_;
  KernelCache cache_ = KernelCache::from_environment();
  ThreadPool compilers_{configured_threads()};
};

}  // namespace pellucid::device::vulkan
