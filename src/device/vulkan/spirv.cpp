// The only file that sees glslang.
#include "device/vulkan/spirv.hpp"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <glslang/build_info.h>

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "core/site.hpp"
#include "device/vulkan/matrix_cores.hpp"
#include "device/vulkan/software_float64.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

/// GLSL's `precise` would have to be on every variable, and it has no words for the execution modes.
Words with_strict_floats(std::span<const std::uint32_t> module, const FloatModes& offered) {
  std::size_t first_mode = 0;
  std::size_t first_decoration = 0;
  std::uint32_t entry = 0;
  std::set<std::uint32_t> widths;
  Words decorations;
  for (std::size_t at = HeaderWords; at < module.size(); at += module[at] >> 16) {
    const std::uint32_t opcode = module[at] & 0xffff;
    if (opcode == OpEntryPoint) entry = module[at + 2];
    if (opcode == OpExecutionMode && first_mode == 0) first_mode = at;
    if (opcode == OpDecorate && first_decoration == 0) first_decoration = at;
    if (opcode == OpTypeFloat) widths.insert(module[at + 2]);
    if (opcode == OpFAdd || opcode == OpFSub || opcode == OpFMul || opcode == OpFDiv)
      decorations.insert(decorations.end(), {first_word(OpDecorate, 3), module[at + 2], NoContraction});
  }
  Words capabilities;
  Words modes;
  const auto ask_for = [&](std::uint32_t mode, std::uint32_t offered_widths) {
    const std::size_t before = modes.size();
    for (const std::uint32_t width : widths) {
      if ((offered_widths & width) != 0)
        modes.insert(modes.end(), {first_word(OpExecutionMode, 4), entry, mode, width});
    }
    if (modes.size() > before)
      capabilities.insert(capabilities.end(), {first_word(OpCapability, 2), mode + ModeToCapability});
  };
  ask_for(SignedZeroInfNanPreserve, offered.keep_special_values);
  ask_for(DenormPreserve, offered.keep_subnormals);
  ask_for(RoundingModeRte, offered.round_to_even);

  Words result(module.begin(), module.end());
  const auto insert = [&](std::size_t at, const Words& words) {
    result.insert(result.begin() + static_cast<std::ptrdiff_t>(at), words.begin(), words.end());
  };
  insert(first_decoration, decorations);
  insert(first_mode, modes);
  insert(HeaderWords, capabilities);
  return result;
}

}  // namespace

std::string compiler_identity(const FloatModes& modes) {
  return text("Pellucid {} glslang {}.{}.{} modes {} {} {}", PELLUCID_VERSION, GLSLANG_VERSION_MAJOR,
              GLSLANG_VERSION_MINOR, GLSLANG_VERSION_PATCH, modes.keep_special_values, modes.keep_subnormals,
              modes.round_to_even);
}

std::string compile_glsl(const std::string& source, const FloatModes& modes, bool software_float64) {
  [[maybe_unused]] static const int started = glslang_initialize_process();
  // Nothing calls the functions that stand for float64 until the module has been rewritten.
  const auto rules =
      static_cast<glslang_messages_t>(GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT |
                                      (software_float64 ? GLSLANG_MSG_KEEP_UNCALLED_BIT : 0));
  const glslang_input_t input{.language = GLSLANG_SOURCE_GLSL,
                              .stage = GLSLANG_STAGE_COMPUTE,
                              .client = GLSLANG_CLIENT_VULKAN,
                              .client_version = GLSLANG_TARGET_VULKAN_1_2,
                              .target_language = GLSLANG_TARGET_SPV,
                              .target_language_version = GLSLANG_TARGET_SPV_1_5,
                              .code = source.c_str(),
                              .default_version = 460,
                              .default_profile = GLSLANG_CORE_PROFILE,
                              .messages = rules,
                              .resource = glslang_default_resource()};
  const std::unique_ptr<glslang_shader_t, void (*)(glslang_shader_t*)> shader(glslang_shader_create(&input),
                                                                              glslang_shader_delete);
  if (glslang_shader_preprocess(shader.get(), &input) == 0 || glslang_shader_parse(shader.get(), &input) == 0)
    internal_error(
        text("glslang refused a kernel: {}\n{}", glslang_shader_get_info_log(shader.get()), source));
  const std::unique_ptr<glslang_program_t, void (*)(glslang_program_t*)> program(glslang_program_create(),
                                                                                 glslang_program_delete);
  glslang_program_add_shader(program.get(), shader.get());
  if (glslang_program_link(program.get(), rules) == 0)
    internal_error(text("glslang could not link a kernel: {}", glslang_program_get_info_log(program.get())));
  glslang_spv_options_t options{.disable_optimizer = true};
  glslang_program_SPIRV_generate_with_options(program.get(), GLSLANG_STAGE_COMPUTE, &options);
  const std::span<const std::uint32_t> module(glslang_program_SPIRV_get_ptr(program.get()),
                                              glslang_program_SPIRV_get_size(program.get()));
  Words words = software_float64 ? with_strict_floats(without_float64(module), modes)
                                 : with_strict_floats(module, modes);
  if (source.find("GL_NV_cooperative_matrix") != std::string::npos) words = with_portable_matrices(words);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::uint32_t)};
}

}  // namespace pellucid::device::vulkan
