#include "unwritten.hpp"

#include <cstdio>
#include <pellucid/pellucid.hpp>

#include "timing.hpp"

namespace pel = pellucid;

namespace {

/// The written rows lie among the others, so only the shadow can tell them apart.
pel::Array every_other_row(const pel::Array& x) {
  constexpr pel::Slice even{0, {}, 2};
  const pel::Array scratch = pel::empty_like(x);
  scratch[even] = x[even] * 2.0;
  return scratch[even] + 1.0;
}

pel::Array both_halves(const pel::Array& x) {
  const std::int64_t half = x.shape()[0] / 2;
  const pel::Array scratch = pel::empty_like(x);
  for (const pel::Slice part : {pel::Slice{0, half}, pel::Slice{half, {}}}) scratch[part] = x[part] * 2.0;
  return scratch + 1.0;
}

}  // namespace

void report_unwritten(const std::string& device, std::int64_t side) {
  const pel::Array x =
      pel::reshape(pel::linspace(0, 1, side * side, true, pel::float32, device), {side, side});
  pel::eval(x);
  for (const auto program : {every_other_row, both_halves}) {
    std::vector<double> times[2];
    for (int round = 0; round < 2 * rounds; ++round) {
      pel::debug().set("uninitialized-read-check", round % 2 == 1 ? "on" : "off");
      times[round % 2].push_back(time_round([&] { pel::eval(program(x)); }, pel::synchronize));
    }
    std::printf("%s: uninitialized-read-check on a %s written array: %.3f ms, %.2fx unchecked\n",
                device.c_str(), program == both_halves ? "wholly" : "partly", median(times[1]) * 1e3,
                median(times[1]) / median(times[0]));
  }
}
