// Describes a plan in the user's terms. It reads the very plan that runs.
#pragma once

#include "pellucid/explain.hpp"
#include "schedule/plan.hpp"

namespace pellucid::diagnose {

Explanation explain_plan(const schedule::Plan& plan, const schedule::Capture& capture,
                         const std::string& device);

/// The plan's items, one to a line, with no site or value: the same for the same structure in any run.
std::string list_items(const schedule::Plan& plan);

/// What explanations call each item that is in memory; "" for the others.
std::vector<std::string> buffer_names(const schedule::Plan& plan);

/// `labels` are by step.
Lifetimes lifetimes_of(const schedule::Plan& plan, const std::vector<std::string>& labels);

}  // namespace pellucid::diagnose
