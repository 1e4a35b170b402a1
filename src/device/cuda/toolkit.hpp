// Where the libraries of a CUDA toolkit may be.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/shared_library.hpp"

namespace pellucid::device::cuda {

inline constexpr int oldest_toolkit = 12;
inline constexpr int newest_toolkit = 13;

/// For `SharedLibrary`: in CUDA_HOME, on the loader's own path, where NVIDIA's installer puts it, and in
/// NVIDIA's wheels.
std::vector<std::string> toolkit_candidates(const char* library, int major);

/// The first of `candidates` that loads and to which `objection` gives no reason, so that an old toolkit
/// hides no other. If there is none, it is not usable and has the reasons.
SharedLibrary first_that_serves(const std::vector<std::string>& candidates,
                                const std::function<std::string(SharedLibrary&)>& objection);

/// Why none of `candidates` can be found, or nothing. It loads none that it can see as a file.
std::string why_none_of(const std::vector<std::string>& candidates);

/// The copies of `file` that pip has installed along with `binary`, which is our Python module or our
/// command.
std::vector<std::string> in_wheels_beside(const std::string& binary, const std::string& file);

}  // namespace pellucid::device::cuda
