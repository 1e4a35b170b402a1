// Attention on float16 on matrix cores. device/attention_tiles.hpp says what each kernel does.
#pragma once

#include "device/attention_tiles.hpp"
#include "device/vulkan/matrix_cores.hpp"

namespace pellucid::device::vulkan {

struct MatrixAttention {
  struct Kernel {
    const char* label;
    std::string source;
    std::int64_t groups;
  };

  /// Nothing, if the Call does not suit the device.
  static std::optional<MatrixAttention> choose(const CallSignature& call, const MatrixCores& cores,
                                               const Capabilities& capabilities);

  /// In order. They all take the tiles' arguments.
  std::vector<Kernel> kernels(int push_words) const;
  int group_size() const { return tiles.tile_rows / cores.rows * cores.subgroup_size; }

  AttentionTiles tiles;
  MatrixCores cores;
};

}  // namespace pellucid::device::vulkan
