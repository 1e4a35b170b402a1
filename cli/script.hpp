// `pellucid check SCRIPT.py`, which is Python's to run.
#pragma once

#include <string>
#include <vector>

namespace pellucid::cli {

/// If the words ask to check a script or a module, replaces this process by `python -m pellucid`.
void check_if_script(const std::vector<std::string>& words);

/// Throws if a script or a notebook is named where a model belongs, and says what to do with it.
void refuse_python(const std::string& model, bool is_check);

}  // namespace pellucid::cli
