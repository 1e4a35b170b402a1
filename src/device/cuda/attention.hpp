// Attention on matrix cores, by kernels of our own: a vendor's keep the scores wide, and so hide an overflow.
#pragma once

#include <map>
#include <string>
#include <utility>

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

  Routine routine_for(const CallSignature& call);
  /// The compiling that routines have been expected to need. Each job may run on any thread.
  std::vector<std::function<void()>> take_jobs() { return std::exchange(jobs_, {}); }

 private:
  struct Loaded {
    std::string cubin;  ///< Until it is loaded.
    bool is_stored = false;
    std::shared_ptr<OpaqueModule> module;
    Function survey = nullptr, attend = nullptr, combine = nullptr;
  };

  void expect(const AttentionKernels& kernels);
  const Loaded& load(const AttentionKernels& kernels);
  void launch(const AttentionTiles& tiles, const KernelLaunch& attend, const Loaded& loaded);

  int architecture_;
  int multiprocessors_ = 0;
  const Nvrtc& nvrtc_;
  KernelCache& cache_;
  const Queue& queue_;
  Recorder& recorder_;
  std::vector<std::function<void()>> jobs_;
  std::map<std::string, Loaded> loaded_;  ///< By the key of its source.
};

/// What comes before the printed functions, and the kernels that come after them. Each has a file.
extern const char* const attention_helpers;
extern const char* const attention_kernels;

}  // namespace pellucid::device::cuda
