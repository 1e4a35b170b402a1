// The Gray-Scott reaction between two chemicals that diffuse on a grid, by explicit Euler steps.
#pragma once

#include <pellucid/pellucid.hpp>

namespace gray_scott {

namespace pel = pellucid;

struct Fields {
  pel::Array u, v;
};

inline constexpr pel::Slice inner{1, -1};

inline pel::Array laplacian(const pel::Array& z) {
  constexpr pel::Slice before{0, -2};
  constexpr pel::Slice after{2, {}};
  return z[{before, inner}] + z[{after, inner}] + z[{inner, before}] + z[{inner, after}] -
         4.0 * z[{inner, inner}];
}

/// Writes the interiors of `next`, which together take one kernel. It is stable up to a `time_step` near 1.5.
inline void step(const Fields& now, const Fields& next, double time_step) {
  constexpr double diffusion_u = 0.16;
  constexpr double diffusion_v = 0.08;
  constexpr double feed = 0.035;
  constexpr double kill = 0.065;

  const pel::Array u = now.u[{inner, inner}];
  const pel::Array v = now.v[{inner, inner}];
  const pel::Array reaction = u * v * v;
  next.u[{inner, inner}] = u + time_step * (diffusion_u * laplacian(now.u) - reaction + feed * (1.0 - u));
  next.v[{inner, inner}] = v + time_step * (diffusion_v * laplacian(now.v) + reaction - (feed + kill) * v);
}

}  // namespace gray_scott
