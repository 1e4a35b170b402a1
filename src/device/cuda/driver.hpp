// The part of the CUDA driver API that Pellucid uses, declared here so that building needs no toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "device/backend.hpp"

namespace pellucid::device::cuda {

using Status = int;
inline constexpr Status success = 0;
inline constexpr Status out_of_memory = 2;
inline constexpr Status not_ready = 600;

using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using ReadyGraph = struct OpaqueReadyGraph*;
using Function = struct OpaqueFunction*;

inline constexpr int attribute_multiprocessors = 16;
inline constexpr int function_dynamic_shared_bytes = 8;
inline constexpr int attribute_capability_major = 75;
inline constexpr int attribute_capability_minor = 76;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr int capture_relaxed = 2;
inline constexpr unsigned event_disable_timing = 2;

/// The first version of CUDA_KERNEL_NODE_PARAMS.
struct KernelLaunch {
  Function function = nullptr;
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
};

struct Driver {
  /// Why there is no GPU to use. If it is not empty, nothing else here is valid.
  std::string failure;
  int device_count = 0;
  /// The newest CUDA that it runs, such as 12040 for 12.4.
  int version = 0;

  Status (*error_name)(Status, const char**);
  Status (*error_text)(Status, const char**);
  Status (*device_at)(int* device, int ordinal);
  Status (*device_name)(char* name, int length, int device);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*device_memory)(std::size_t* bytes, int device);

  Status (*retain_context)(Context*, int device);
  Status (*release_context)(int device);
  Status (*push_context)(Context);
  Status (*pop_context)(Context*);

  Status (*create_stream)(Stream*, unsigned flags);
  Status (*destroy_stream)(Stream);
  Status (*wait_for_stream)(Stream);
  Status (*wait_for_context)();
  Status (*create_event)(Event*, unsigned flags);
  Status (*destroy_event)(Event);
  Status (*record_event)(Event, Stream);
  Status (*wait_for_event)(Event);
  Status (*time_between)(float* milliseconds, Event first, Event second);

  Status (*allocate)(Address*, std::size_t bytes);
  Status (*free)(Address);
  Status (*allocate_pinned)(void**, std::size_t bytes, unsigned flags);
  Status (*free_pinned)(void*);
  Status (*upload)(Address, const void*, std::size_t bytes, Stream);
  Status (*download)(void*, Address, std::size_t bytes, Stream);
  Status (*copy)(Address destination, Address source, std::size_t bytes, Stream);
  Status (*fill)(Address, unsigned char byte, std::size_t bytes, Stream);

  Status (*load_module)(Module*, const void* image);
  Status (*unload_module)(Module);
  Status (*module_function)(Function*, Module, const char* name);
  Status (*set_function_attribute)(Function, int attribute, int value);
  Status (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream, void** parameters,
                   void** extra);

  Status (*begin_capture)(Stream, int mode);
  Status (*end_capture)(Stream, Graph*);
  Status (*create_graph)(Graph*, unsigned flags);
  Status (*add_kernel_node)(GraphNode*, Graph, const GraphNode* before, std::size_t count,
                            const KernelLaunch*);
  Status (*destroy_graph)(Graph);
  Status (*make_ready)(ReadyGraph*, Graph, unsigned long long flags);
  Status (*destroy_ready_graph)(ReadyGraph);
  Status (*launch_graph)(ReadyGraph, Stream);

  /// Such as "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
  std::string describe(Status status) const;
};

/// Loads and initialises the driver on first use, which creates no context.
const Driver& driver();

/// Throws "CUDA could not <action>: <reason>" unless `status` is success.
void check(Status status, const char* action);

}  // namespace pellucid::device::cuda
