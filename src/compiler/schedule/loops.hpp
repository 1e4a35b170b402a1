// The loop nest of one kernel, and how its iterations are dealt out to lanes and threads.
#pragma once

#include <optional>
#include <vector>

#include "compiler/schedule/placement.hpp"

namespace pellucid::schedule {

struct Loops : Nest {
  Loops(const Items& items, const Expression& expression, const Capabilities& capabilities);

  std::int64_t inner_extent() const { return shape[lane_axis]; }
  /// The step from one lane's element to the next element of the innermost loop, away from any edge.
  std::int64_t inner_stride(const Placement& placement) const;
  /// Whether it has a fold that differs from lane to lane.
  bool crosses_edges(const Placement& placement) const;
  bool varies(const Placement& placement) const {
    return placement.strides[lane_axis] != 0 || crosses_edges(placement);
  }
  /// A pack is what one thread takes at a time: `lanes` elements of the innermost loop.
  std::int64_t packs_per_line() const;

  /// Lanes and a team of threads lie along a row. Otherwise each lane has a row, or an element, of its own.
  bool along = false;
  std::size_t lane_axis = 0;
  int lanes = 1;
  /// How many elements apart the lanes are. A subgroup's worth keeps unaligned accesses coalesced.
  int lane_spacing = 1;
  /// By map: its lanes are adjacent, and every full pack of them is aligned.
  std::vector<bool> aligned;
  /// The first pack of a line is short by this many lanes, which aligns the rest.
  int skew = 0;
  bool has_tail = false;          ///< A pack may be short.
  int team_size = 1;              ///< Threads that share a row.
  const Item* scatter = nullptr;  ///< The kernel's one result, if it is that.
  bool scans = false;
  /// They scan it together, a pack each at a time. All of them take every turn, though some with no lanes.
  bool team_scans = false;
  /// Many values go to few places, so each group takes many packs, and combines them in shared memory first.
  bool pools_scatter = false;
  /// If not 0, a thread holds its whole share of a row in its lanes, as runs of this many adjacent elements,
  /// so that later sweeps load and compute nothing again.
  int run_lanes = 0;
  /// An axis along which some operand is dense, though the lanes cross it. The loops are then cut into tiles.
  std::optional<std::size_t> tile_axis;
  int tile_lines = 1;      ///< A tile's extent along it.
  bool wide_keys = false;  ///< The kernel's elements cannot be numbered in 31 bits.
  DType index_dtype = int64;
  /// Of a vector of folded places, which on a CPU too is as narrow as it can be.
  DType lane_index_dtype = int64;
};

/// Whether the indices of a gather's load or a scatter's store can be checked and added up as int32.
bool has_narrow_indices(const Items& items, const Expression& expression, const Loops& loops,
                        const Term& access);

}  // namespace pellucid::schedule
