// A user's program. It exits with 0 if a fault names its own line.
#include <pellucid/pellucid.hpp>

#include <cstdio>

namespace pel = pellucid;

int main() {
  // Through a compressed file, so that the archives installed with the library must link too.
  pel::save_all("x.npz", {{"x", pel::linspace(-1.0, 1.0, 1024)}}, true);
  const pel::Array x = pel::load("x.npz");

  pel::debug().set("nan-check");
  const int faulty_line = __LINE__ + 3;
  try {
    const pel::Scope phase("update");
    const pel::Array roots = pel::sqrt(x * 2.0);
    std::printf("no fault: %f\n", pel::sum(roots + 1.0).item<double>());
  } catch (const pel::Fault& fault) {
    std::puts(fault.what());
    return fault.op() == "sqrt" && fault.file() == __FILE__ && fault.line() == faulty_line ? 0 : 1;
  }
  return 1;
}
