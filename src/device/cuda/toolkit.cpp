#include "device/cuda/toolkit.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "support/environment.hpp"
#include "support/text.hpp"
#include "support/wheels.hpp"

namespace pellucid::device::cuda {

std::vector<std::string> in_wheels_beside(const std::string& binary, const std::string& file) {
  std::vector<std::string> found;
  for (const std::filesystem::path& nvidia : installed_beside(binary, "nvidia")) {
    for (const std::filesystem::path& package : entries_of(nvidia)) {
      if (std::error_code error; exists(package / "lib" / file, error))
        found.push_back(package / "lib" / file);
    }
  }
  return found;
}

std::vector<std::string> toolkit_candidates(const char* library, int major) {
  const std::string file = text("lib{}.so.{}", library, major);
  std::vector<std::string> candidates;
  if (const auto home = environment_variable("CUDA_HOME"))
    candidates = {*home + "/lib64/" + file, *home + "/lib/" + file};
  candidates.push_back(file);
  candidates.push_back("/usr/local/cuda/lib64/" + file);
  std::ranges::move(in_wheels_beside(own_binary(), file), std::back_inserter(candidates));
  return candidates;
}

std::string why_none_of(const std::vector<std::string>& candidates) {
  const auto is_there = [](const std::string& path) {
    return path.starts_with('/') && access(path.c_str(), R_OK) == 0;
  };
  return std::ranges::any_of(candidates, is_there) ? "" : SharedLibrary(candidates).failure();
}

SharedLibrary first_that_serves(const std::vector<std::string>& candidates,
                                const std::function<std::string(SharedLibrary&)>& objection) {
  std::vector<std::string> reasons;
  for (const std::string& candidate : candidates) {
    SharedLibrary library({candidate});
    if (!library.usable()) continue;
    const std::string reason = objection(library);
    if (reason.empty()) return library;
    library.reject(reason);
    if (std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
  }
  // Where none opened, trying them together gives the reason that says most.
  SharedLibrary none(reasons.empty() ? candidates : std::vector<std::string>());
  if (!reasons.empty()) none.reject(join(reasons, "; "));
  return none;
}

}  // namespace pellucid::device::cuda
