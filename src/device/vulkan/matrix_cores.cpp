#include "device/vulkan/matrix_cores.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/glsl.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

/// VkCooperativeMatrixPropertiesKHR.
struct MatrixProperties {
  std::int32_t type = 1000506001;
  void* next = nullptr;
  std::uint32_t rows = 0, columns = 0, depth = 0;
  std::array<std::uint32_t, 4> components = {};  ///< Of the two factors, the addend and the result.
  VkBool32 saturates = VK_FALSE;
  std::uint32_t scope = 0;
};

enum : std::uint16_t {
  Float16Component = 0,
  Float32Component = 1,
  SubgroupScope = 3,
  RowMajor = 0,
  ColumnMajor = 1,

  OpExtension = 10,
  OpConstantTrue = 41,
  OpTypeMatrixKhr = 4456,  ///< Then come the load, the store and the product, in both extensions.
  OpTypeMatrixNv = 5358,
  MatrixCapabilityNv = 5357,
  MatrixCapabilityKhr = 6022,
};

std::uint32_t portable_opcode(std::uint32_t opcode) {
  return opcode >= OpTypeMatrixNv && opcode <= OpTypeMatrixNv + 3 ? opcode - OpTypeMatrixNv + OpTypeMatrixKhr
                                                                  : opcode;
}

Words extension_statement(std::string_view name) {
  Words words(name.size() / 4 + 2);
  words[0] = first_word(OpExtension, static_cast<std::uint32_t>(words.size()));
  std::memcpy(&words[1], name.data(), name.size());
  return words;
}

}  // namespace

std::string MatrixCores::preamble(int group_size, int push_words) const {
  // The portable types also say which operand they are. Here that number, plus 1, stands for the scope.
  // Only they can be multiplied element by element, so a quotient stands for that.
  return text(R"(#version 460
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#define CORE_ROWS {}
#define CORE_COLUMNS {}
#define CORE_DEPTH {}
#define LANES {}
#define THREADS {}
#define PUSHED {}
#define GROUP int(gl_WorkGroupID.x + words[{}])
#define HIDDEN_ZERO words[{}]
#define SCRATCH {}
#define Left fcoopmatNV<16, 1, CORE_ROWS, CORE_DEPTH>
#define Right fcoopmatNV<16, 2, CORE_DEPTH, CORE_COLUMNS>
#define Sums fcoopmatNV<32, 3, CORE_ROWS, CORE_COLUMNS>
#define TIMES_EACH(a, b) ((a) / (b))
#define Wide int64_t
#define UNROLLED [[unroll]]
#define LANE int(gl_SubgroupInvocationID)
#define SUBGROUP int(gl_SubgroupID)
#define THREAD (SUBGROUP * LANES + LANE)
#define AT(Type, address) Type##_at(uint64_t(address)).value
#define READ(Type, address) Type##_in(uint64_t(address)).value
#define POINTER(Type, bytes) \
  layout(buffer_reference, std430, buffer_reference_align = bytes) buffer Type##_at {{ Type value; }}; \
  layout(buffer_reference, std430, buffer_reference_align = bytes) restrict readonly buffer Type##_in {{ Type value; }}
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Launch {{ uint words[PUSHED]; }};
POINTER(uint8_t, 1);
POINTER(uint16_t, 2);
POINTER(uint, 4);
POINTER(float, 4);
POINTER(int64_t, 8);
POINTER(vec4, 16);
POINTER(uvec4, 16);
Wide pushed(int at) {{ return Wide(pack64(uvec2(words[at], words[at + 1]))); }}
Wide word(int number) {{
  const int at = SCRATCH + 2 + 2 * number;
  return at < PUSHED ? pushed(min(at, PUSHED - 2)) : READ(int64_t, pushed(SCRATCH) + 4 * at);
}}
vec2 unpacked(uint bits) {{ return vec2(unpackFloat2x16(bits)); }}
uint packed_pair(vec2 pair) {{ return packFloat2x16(f16vec2(pair)); }}
// Up to 8 halves, and zeros after them.
uvec4 gathered(Wide address, Wide stride, int count) {{
  uvec4 run = uvec4(0);
  UNROLLED for (int at = 0; at < 8; ++at) {{
    if (at < count) run[at / 2] |= uint(READ(uint16_t, address + 2 * at * stride)) << 16 * (at % 2);
  }}
  return run;
}}
void scatter(Wide address, uvec4 run, int count) {{
  UNROLLED for (int at = 0; at < 8; ++at) {{
    if (at < count) AT(uint16_t, address + 2 * at) = uint16_t(run[at / 2] >> 16 * (at % 2));
  }}
}}
void subgroup_barrier() {{
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}}
)",
              rows, columns, depth, subgroup_size, group_size, push_words, int{codegen::FirstGroupWord},
              int{codegen::ZeroWord}, int{codegen::ScratchWord});
}

std::optional<MatrixCores> find_matrix_cores(const Instance& instance, VkPhysicalDevice device,
                                             int subgroup_size) {
  MatrixFeatures offered;
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &offered};
  instance.api.vkGetPhysicalDeviceFeatures2(device, &features);
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, std::uint32_t*, MatrixProperties*)>(
      instance.api.vkGetInstanceProcAddr(instance.handle(),
                                         "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (offered.matrices == VK_FALSE || list == nullptr) return std::nullopt;
  constexpr std::array<std::uint32_t, 4> wanted = {Float16Component, Float16Component, Float32Component,
                                                   Float32Component};
  // The kernels take other shapes too, but no GPU has run them with one.
  constexpr int extent = 16;
  const auto fits = [&](const MatrixProperties& each) {
    return each.components == wanted && each.scope == SubgroupScope && each.rows == extent &&
           each.columns == extent && each.depth == extent;
  };
  if (subgroup_size != 32 || std::ranges::none_of(enumerate<MatrixProperties>(list, device), fits))
    return std::nullopt;
  return MatrixCores{extent, extent, extent, subgroup_size};
}

Words with_portable_matrices(std::span<const std::uint32_t> module) {
  Words result(module.begin(), module.begin() + HeaderWords);
  std::map<std::uint32_t, std::pair<std::uint32_t, std::uint32_t>> constants;  // Types and values, by id.
  std::set<std::uint32_t> truths;
  std::set<std::uint32_t> matrix_types;
  std::uint32_t numbers = 0;  // The id of a constant 0, which those up to the scope follow.
  const auto layout_for = [&](std::uint32_t is_column_major) {
    return numbers + (truths.contains(is_column_major) ? ColumnMajor : RowMajor);
  };
  for (std::size_t at = HeaderWords; at < module.size(); at += module[at] >> 16) {
    Words words(&module[at], &module[at] + (module[at] >> 16));
    std::uint32_t opcode = words[0] & 0xffff;
    if (opcode == OpConstant) constants[words[2]] = {words[1], words[3]};
    if (opcode == OpConstantTrue) truths.insert(words[2]);
    if (opcode == OpCapability && words[1] == MatrixCapabilityNv) words[1] = MatrixCapabilityKhr;
    if (opcode == OpExtension && words == extension_statement("SPV_NV_cooperative_matrix"))
      words = extension_statement("SPV_KHR_cooperative_matrix");
    if (opcode == OpTypeMatrixNv && numbers == 0) {
      numbers = result[BoundWord];
      for (std::uint32_t number = 0; number <= SubgroupScope; ++number) {
        const std::uint32_t id = result[BoundWord]++;
        result.insert(result.end(), {first_word(OpConstant, 4), constants.at(words[3]).first, id, number});
      }
    }
    switch (opcode) {
      case OpTypeMatrixNv:
        words.push_back(numbers + constants.at(words[3]).second - 1);
        words[3] = numbers + SubgroupScope;
        matrix_types.insert(words[1]);
        break;
      case OpTypeMatrixNv + 1: words[5] = std::exchange(words[4], layout_for(words[5])); break;
      case OpTypeMatrixNv + 2: words[4] = std::exchange(words[3], layout_for(words[4])); break;
      case OpFDiv: opcode = matrix_types.contains(words[1]) ? OpFMul : OpFDiv; break;
      default: break;
    }
    words[0] = first_word(portable_opcode(opcode), static_cast<std::uint32_t>(words.size()));
    result.insert(result.end(), words.begin(), words.end());
  }
  return result;
}

}  // namespace pellucid::device::vulkan
