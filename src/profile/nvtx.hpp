// NVTX ranges, for the tool that NVTX_INJECTION64_PATH names, as Nsight sets it. Without one they do nothing.
#pragma once

namespace pellucid::profile::nvtx {

void push(const char* name);
void pop();

}  // namespace pellucid::profile::nvtx
