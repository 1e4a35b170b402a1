// What to try, for the well-known ways in which a NaN or an Inf is born.
#pragma once

#include <optional>
#include <string>

#include "base/primitive.hpp"
#include "pellucid/fault.hpp"

namespace pellucid::diagnose {

/// "" if there is nothing useful to say.
std::string hint_for(const Finding& birth, std::optional<Primitive> primitive);

}  // namespace pellucid::diagnose
