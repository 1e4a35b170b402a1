// The cost of `uninitialized-read-check`.
#pragma once

#include <cstdint>
#include <string>

/// Prints one line for an array that is partly written, and one for an array that is wholly written.
void report_unwritten(const std::string& device, std::int64_t side);
