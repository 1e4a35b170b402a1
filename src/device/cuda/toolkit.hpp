// Where the libraries of a CUDA toolkit may be.
#pragma once

#include <string>
#include <vector>

namespace pellucid::device::cuda {

inline constexpr int oldest_toolkit = 12;
inline constexpr int newest_toolkit = 13;

/// For `SharedLibrary`: in CUDA_HOME, on the loader's own path, where NVIDIA's installer puts it, and in
/// NVIDIA's wheels.
std::vector<std::string> toolkit_candidates(const char* library, int major);

/// The copies of `file` that pip has installed along with `binary`, which is our Python module or our
/// command.
std::vector<std::string> in_wheels_beside(const std::string& binary, const std::string& file);

}  // namespace pellucid::device::cuda
