// For bindings: the queue in which the arrays given to `debug_print` wait.
#pragma once

#include <string>

namespace pellucid {

/// Computes and shows them all now. Raises nothing: a print that fails is logged.
void flush_debug_prints();

/// `writer` takes the text of each print, in place of standard output. Null restores that.
void set_debug_print_writer(void (*writer)(const std::string& text));

}  // namespace pellucid
