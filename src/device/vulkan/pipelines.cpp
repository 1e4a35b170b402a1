#include "device/vulkan/pipelines.hpp"

#include <utility>

#include "compiler/ir/ir.hpp"

namespace pellucid::device::vulkan {

struct Pipelines::Job {
  Source source;
  std::shared_ptr<Pipeline> pipeline;
  Hash module_key;
  Hash code_key;
  std::string module;
  /// A pipeline cache that holds this kernel alone, so that the disk cache can drop kernels one by one.
  std::string code;
  bool code_is_new = false;
};

Pipelines::Pipelines(const Context& context, const codegen::GlslTarget& target)
    : context_(context), target_(target) {
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                  static_cast<std::uint32_t>(4 * target.push_words)};
  layout_ = context.make(context.api.vkCreatePipelineLayout, context.api.vkDestroyPipelineLayout,
                         {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                          .pushConstantRangeCount = 1,
                          .pPushConstantRanges = &range},
                         "create a pipeline layout");
}

void Pipelines::build(Job& job) const {
  const Functions& api = context_.api;
  const Adapter& adapter = context_.adapter;
  if (job.module.empty())
    job.module = compile_glsl(job.source.text, adapter.float_modes(), job.source.software_float64);
  const auto module =
      context_.make(api.vkCreateShaderModule, api.vkDestroyShaderModule,
                    {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, job.module.size(),
                     reinterpret_cast<const std::uint32_t*>(job.module.data())},
                    "load a kernel");
  const auto cache = context_.make(
      api.vkCreatePipelineCache, api.vkDestroyPipelineCache,
      {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0, job.code.size(), job.code.data()},
      "create a pipeline cache");
  const int subgroup_size = adapter.capabilities().subgroup_size;
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo fixed_size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
      static_cast<std::uint32_t>(subgroup_size)};
  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = module.get(),
                                             .pName = "main"},
                                   .layout = layout()};
  if (adapter.asks_subgroup_size()) info.stage.pNext = &fixed_size;
  if (job.source.group_size % subgroup_size == 0)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  VkPipeline handle = VK_NULL_HANDLE;
  check(api.vkCreateComputePipelines(context_.device, cache.get(), 1, &info, nullptr, &handle),
        "compile a kernel");
  job.pipeline->handle = context_.own(handle, api.vkDestroyPipeline);
  context_.label(VK_OBJECT_TYPE_PIPELINE, handle, job.pipeline->label);

  std::size_t bytes = 0;
  if (!job.code.empty() ||
      api.vkGetPipelineCacheData(context_.device, cache.get(), &bytes, nullptr) != VK_SUCCESS)
    return;
  job.code.resize(bytes);
  job.code_is_new =
      bytes > sizeof(VkPipelineCacheHeaderVersionOne) &&
      api.vkGetPipelineCacheData(context_.device, cache.get(), &bytes, job.code.data()) == VK_SUCCESS;
}

Pipelines::Source Pipelines::source_of(const ir::Kernel& kernel) const {
  codegen::Source source = codegen::to_glsl(kernel, target_);
  return {std::move(source.text), source.symbol.substr(0, std::size("pellucid_01234567") - 1),
          kernel.group_size, codegen::wide_arguments(kernel), target_.software_float64};
}

void Pipelines::expect(Source source) {
  if (std::string key = hash_bytes(source.text).hex(); !kept_.contains(key))
    expected_.emplace(std::move(key), std::move(source));
}

const Program& Pipelines::program_of(const Source& source) {
  const std::string key = hash_bytes(source.text).hex();
  if (!kept_.contains(key)) {
    expect(source);
    compile(std::span<const ir::Kernel* const>());
  }
  return *kept_.at(key);
}

std::vector<std::shared_ptr<Program>> Pipelines::compile(std::span<const ir::Kernel* const> kernels) {
  const std::map<std::string, Source> expected = std::exchange(expected_, {});
  std::vector<Source> sources;
  for (const auto& [key, source] : expected) sources.push_back(source);
  for (const ir::Kernel* kernel : kernels) sources.push_back(source_of(*kernel));
  const std::vector<std::shared_ptr<Program>> programs = compile(std::move(sources));
  auto next = programs.begin();
  for (const auto& [key, source] : expected) kept_[key] = *next++;
  return {next, programs.end()};
}

std::vector<std::shared_ptr<Program>> Pipelines::compile(std::vector<Source> sources) {
  const Adapter& adapter = context_.adapter;
  const std::string compiler = compiler_identity(adapter.float_modes());
  const std::string driver = adapter.driver_identity();
  std::vector<Job> jobs;
  for (Source& source : sources) {
    Job job{std::move(source), std::make_shared<Pipeline>()};
    job.module_key = KernelCache::key(compiler, job.source.text);
    job.code_key = KernelCache::key(driver, job.source.text);
    job.module = cache_.load(job.module_key).value_or("");
    job.code = cache_.load(job.code_key).value_or("");
    job.pipeline->from_disk_cache = !job.module.empty();
    job.pipeline->label = job.source.label;
    job.pipeline->wide = job.source.wide;
    jobs.push_back(std::move(job));
  }
  compilers_.run_each(jobs, [this](Job& job) { build(job); });
  std::vector<std::shared_ptr<Program>> programs;
  for (const Job& job : jobs) {
    if (!job.pipeline->from_disk_cache) cache_.store({&job.module_key, 1}, job.module);
    if (job.code_is_new) cache_.store({&job.code_key, 1}, job.code);
    programs.push_back(job.pipeline);
  }
  return programs;
}

}  // namespace pellucid::device::vulkan
