// Collectives among the processes of an MPI job. A process that no launcher started is a job of one.
//
// All ranks make the same calls in the same order. Each call runs the work that its array waits for, and
// waits for the other ranks. A NaN keeps its history on the way, so any rank can name where it was born.
#pragma once

#include <cstdint>
#include <optional>

#include "pellucid/array.hpp"

namespace pellucid::distributed {

/// Joins the job, and starts MPI unless the program has. The first call of any function here does this too.
void init();
int rank();
int size();

enum class Combine : std::uint8_t { Sum, Product, Minimum, Maximum };

/// Combines in the order of the ranks, so all get the same bits.
Array all_reduce(const Array& x, Combine combine = Combine::Sum, Location where = {});
/// The ranks' arrays, along a new first axis.
Array all_gather(const Array& x, Location where = {});
/// The array of `root`. The others give only its dtype, shape and device.
Array broadcast(const Array& x, int root = 0, Location where = {});
/// Sends `x` to `destination`, and gives what `source` sent; zeros if there is no source.
Array exchange(const Array& x, std::optional<int> destination, std::optional<int> source,
               Location where = {});
/// Fills the first and the last `width` positions of `axis` with the nearest inner ones of the ranks before
/// and after this one. Unless `periodic`, the two outer edges of the job stay as they are.
void exchange_halos(const Array& block, int axis = 0, std::int64_t width = 1, bool periodic = true,
                    Location where = {});

}  // namespace pellucid::distributed
