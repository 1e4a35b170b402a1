// Where the libraries of a CUDA toolkit may be.
#pragma once

#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace pellucid::device::cuda {

inline constexpr int oldest_toolkit = 12;
inline constexpr int newest_toolkit = 13;

/// For `SharedLibrary`: in CUDA_HOME, on the loader's own path, and where NVIDIA's installer puts it.
inline std::vector<std::string> toolkit_candidates(const char* library, int major) {
  const std::string file = text("lib{}.so.{}", library, major);
  std::vector<std::string> candidates;
  if (const auto home = environment_variable("CUDA_HOME"))
    candidates = {*home + "/lib64/" + file, *home + "/lib/" + file};
  candidates.push_back(file);
  candidates.push_back("/usr/local/cuda/lib64/" + file);
  return candidates;
}

}  // namespace pellucid::device::cuda
