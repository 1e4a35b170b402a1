// Runs a simulation twice under nan-check: with a time step that is stable, and with one that blows up.
// The host reads nothing until the end, yet the report names the step, the line and the cell where it began.
#include "gray_scott.hpp"

#include <cstdio>
#include <string>
#include <utility>

namespace pel = pellucid;

namespace {

/// A square of the second chemical in a sea of the first.
gray_scott::Fields seeded_fields() {
  const pel::Shape grid = {128, 128};
  const pel::Slice middle{56, 72};
  gray_scott::Fields fields{pel::ones(grid, pel::float32), pel::zeros(grid, pel::float32)};
  fields.u[{middle, middle}] = 0.5;
  fields.v[{middle, middle}] = 0.25;
  return fields;
}

void simulate(double time_step) {
  constexpr int steps = 200;
  std::printf("time step %.1f, %d steps on %s\n", time_step, steps, pel::Device().name().c_str());
  gray_scott::Fields now = seeded_fields();
  gray_scott::Fields next = seeded_fields();
  for (int number = 1; number <= steps; ++number) {
    const pel::Scope phase("step " + std::to_string(number));
    gray_scott::step(now, next, time_step);
    pel::eval(next.u, next.v);
    std::swap(now, next);
  }
  std::printf("clean: the mean of v is %.5f\n\n", pel::mean(now.v).item<double>());
}

}  // namespace

int main() {
  try {
    pel::debug().set("nan-check");
    simulate(1.0);
    simulate(2.5);
    std::fputs("the second run should have blown up\n", stderr);
  } catch (const pel::Fault& fault) {
    std::puts(fault.what());
    return 0;
  } catch (const pel::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
