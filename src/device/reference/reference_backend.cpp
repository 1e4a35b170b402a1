#include "device/reference/reference_backend.hpp"

#include "device/reference/interpreter.hpp"

namespace pellucid::device {

Capabilities ReferenceBackend::plain_capabilities() {
  Capabilities capabilities;
  for (const DType dtype : {float16, bfloat16, float32, float64}) capabilities.add_product(dtype);
  return capabilities;
}

void ReferenceBackend::launch(const Program& program, const Launch& launch) {
  static_cast<const InterpretedProgram&>(program).run(launch.arguments.data(), 0, launch.groups);
}

}  // namespace pellucid::device
