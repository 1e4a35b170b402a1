// A line on a terminal that says what a slow command is busy with.
#pragma once

#include <string_view>

namespace pellucid::cli {

/// A stage begins, or with an empty name the latest one ends. It shows on standard error once it has lasted a
/// second, and only if that is a terminal.
void show_progress(std::string_view stage);
/// Makes room for other output.
void erase_progress();

}  // namespace pellucid::cli
