// Kernels to pipelines. Both the SPIR-V and the driver's own code are kept in the kernel cache.
#pragma once

#include <map>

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
  Source source_of(const ir::Kernel& kernel) const;
  /// The next `compile` is to make it too.
  void expect(Source source);
  /// It is kept for as long as the device is open.
  const Program& program_of(const Source& source);

 private:
  struct Job;
  std::vector<std::shared_ptr<Program>> compile(std::vector<Source> sources);
  void build(Job& job) const;

  const Context& context_;
  codegen::GlslTarget target_;
  std::shared_ptr<VkPipelineLayout_T> layout_;
  KernelCache cache_ = KernelCache::from_environment();
  ThreadPool compilers_{configured_threads()};
  // By the hash of the source.
  std::map<std::string, Source> expected_;
  std::map<std::string, std::shared_ptr<Program>> kept_;
};

}  // namespace pellucid::device::vulkan
