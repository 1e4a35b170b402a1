#include "base/environment.hpp"

#include <cstdlib>

#include "base/spelling.hpp"
#include "base/text.hpp"
#include "pellucid/error.hpp"

namespace pellucid {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::int64_t> environment_number(const char* name, std::int64_t least, std::int64_t most) {
  const auto value = environment_variable(name);
  if (!value) return std::nullopt;
  const auto number = whole_number(*value);
  if (number && *number >= least && *number <= most) return number;
  throw Error(ErrorKind::Value, text("{} cannot be '{}'; it takes a whole number from {} to {}", name,
                                     printable(*value), least, most));
}

std::optional<std::int64_t> process_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"}) {
    const auto rank = whole_number(environment_variable(name).value_or(""));
    if (rank && *rank >= 0) return rank;
  }
  return std::nullopt;
}

}  // namespace pellucid
