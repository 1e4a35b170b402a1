// Attention on matrix cores, by kernels of our own: a vendor's keep the scores wide, and so hide an overflow.
#pragma once

#include <map>
#include <string>

#include "device/attention_tiles.hpp"
#include "device/cuda/nvrtc.hpp"
#include "device/cuda/recorder.hpp"
#include "device/kernel_cache.hpp"

namespace pellucid::device::cuda {

inline constexpr int oldest_for_attention = 80;

/// The kernels for one Call on one kind of GPU.
struct AttentionKernels {
  AttentionKernels(const CallSignature& call, int architecture, int multiprocessor_count);

  std::string source() const;

  AttentionTiles tiles;
  int multiprocessors;
  bool has_warp_groups;     ///< Four warps multiply together, straight from shared memory. Only sm_90 can.
  int resident_groups = 0;  ///< On a multiprocessor, which bounds the registers.
  int shared_bytes = 0;
};

class Attentions {
 public:
  Attentions(int device, int architecture, const Nvrtc& nvrtc, KernelCache& cache, const Queue& queue,
             Recorder& recorder);

  /// Its kernels are compiled when it first runs.
  Routine routine_for(const CallSignature& call);

 private:
  struct Loaded {
    std::shared_ptr<OpaqueModule> module;
    Function survey = nullptr, attend = nullptr, combine = nullptr;
  };

  const Loaded& load(const AttentionKernels& kernels);
  void launch(const AttentionTiles& tiles, const KernelLaunch& attend, const Loaded& loaded);

  int architecture_;
  int multiprocessors_ = 0;
  const Nvrtc& nvrtc_;
  KernelCache& cache_;
  const Queue& queue_;
  Recorder& recorder_;
  std::map<std::string, Loaded> loaded_;  ///< By the key of its source.
};

/// In attention_source.cpp: what comes before the printed functions, and the kernels that come after them.
extern const char* const attention_helpers;
extern const char* const attention_kernels;

}  // namespace pellucid::device::cuda
