// NVRTC, loaded at run time. It needs neither a GPU nor a driver.
#pragma once

#include <cstddef>
#include <string>

#include "device/cuda/toolkit.hpp"

namespace pellucid::device::cuda {

class Nvrtc {
 public:
  /// Loads the first NVRTC that compiles for `architecture` (90 is sm_90), from the major version `newest`
  /// down. Throws a device error, with the reason, if there is none.
  explicit Nvrtc(int architecture, int newest = newest_toolkit);

  int major_version() const { return major_; }
  /// Such as "13.0".
  std::string version() const;
  const std::string& path() const { return path_; }
  /// Changes whenever the same source could give another cubin.
  std::string identity() const;

  /// The cubin. Throws a device error, with NVRTC's messages, if it fails. Several threads may call it at
  /// once.
  std::string compile(const std::string& source, int group_size) const;
  /// For kernels that set their own bounds. `is_specific`: they use what only this architecture has.
  std::string compile_as_written(const std::string& source, bool is_specific) const;

 private:
  using Unit = struct OpaqueUnit*;

  struct Build {
    std::string cubin;
    std::string log;
  };

  Build build(const std::string& source, const std::vector<std::string>& words) const;
  /// Gives why this library will not do, or nothing.
  std::string adopt(SharedLibrary& library);
  std::vector<std::string> flags() const;

  int architecture_;
  int major_ = 0;
  int minor_ = 0;
  std::string path_;

  const char* (*error_text_)(int) = nullptr;
  int (*create_)(Unit*, const char* source, const char* name, int header_count, const char* const* headers,
                 const char* const* header_names) = nullptr;
  int (*destroy_)(Unit*) = nullptr;
  int (*compile_)(Unit, int flag_count, const char* const* flags) = nullptr;
  int (*log_size_)(Unit, std::size_t*) = nullptr;
  int (*get_log_)(Unit, char*) = nullptr;
  int (*cubin_size_)(Unit, std::size_t*) = nullptr;
  int (*get_cubin_)(Unit, char*) = nullptr;
};

}  // namespace pellucid::device::cuda
