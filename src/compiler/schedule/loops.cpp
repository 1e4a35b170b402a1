#include "compiler/schedule/loops.hpp"

#include <algorithm>
#include <bit>

#include "compiler/schedule/rewrites.hpp"

namespace pellucid::schedule {
namespace {

/// Leaves room for the threads that a launch is rounded up to.
constexpr std::int64_t narrow_limit = (std::int64_t{1} << 31) - (1 << 22);
constexpr int most_lanes = 8;
constexpr int fewest_for_lanes = 4;
constexpr std::int64_t shortest_scanned_together = 32;
/// They keep a GPU busy with a thread each.
constexpr std::int64_t rows_that_fill = 1 << 16;

bool gathers(const Expression& expression) {
  return std::ranges::count(expression.terms, Term::Kind::Gather, &Term::kind) > 0;
}

bool stores_elements(const Expression& expression) {
  return std::ranges::any_of(
      expression.terms, [](const Term& term) { return term.kind == Term::Kind::Store && !term.per_row; });
}

/// How far past a boundary of `lanes` elements a term's lines start, if that is the same for all of them.
std::optional<int> misalignment(const Loops& loops, const Placement& map,
                                const std::vector<graph::Detail::Axis>& indexed, int lanes) {
  for (std::size_t axis = 0; axis < map.shape.size(); ++axis) {
    if (axis != loops.lane_axis && map.shape[axis] > 1 && map.strides[axis] % lanes != 0) return std::nullopt;
  }
  const auto keeps_alignment = [&](const auto& step) { return step.stride % lanes == 0; };
  const bool regular = !loops.crosses_edges(map) && std::ranges::all_of(indexed, keeps_alignment) &&
                       std::ranges::all_of(map.shifts, keeps_alignment);
  return regular ? std::optional(static_cast<int>(map.offset % lanes)) : std::nullopt;
}

/// Skews the packs so that the last access, which is a store if there is one, is aligned. Gives whether most
/// of the others then are too, as in a stencil.
bool align_accesses(Loops& loops, const Items& items, const Expression& expression, int lanes) {
  std::vector<std::pair<int, std::optional<int>>> accesses;
  for (const Term& term : expression.terms) {
    const std::optional<Placement>& map = loops.strided[term.map];
    if ((term.kind != Term::Kind::Load && term.kind != Term::Kind::Store) || !map ||
        loops.inner_stride(*map) != 1)
      continue;
    const std::vector<graph::Detail::Axis> direct;
    accesses.emplace_back(
        term.map,
        misalignment(loops, *map, term.via < 0 ? direct : items[expression.terms[term.via].item].detail->axes,
                     lanes));
  }
  const int skew = accesses.empty() ? 0 : accesses.back().second.value_or(0);
  const auto misfits = std::count_if(accesses.begin(), accesses.end(),
                                     [&](const auto& access) { return access.second != skew; });
  if (skew != 0 && loops.team_scans && expression.parts > 1)
    return false;  // Its parts would begin elsewhere.
  if (misfits > 0 && 5 * misfits > 2 * std::ssize(accesses)) return false;
  loops.skew = skew;
  for (const auto& [map, offset] : accesses) loops.aligned[map] = true;
  for (const auto& [map, offset] : accesses) loops.aligned[map] = loops.aligned[map] && offset == skew;
  return true;
}

/// On a CPU only narrow integers and bools that lie side by side get more than `most_lanes` lanes.
std::size_t least_lane_bytes(const Loops& loops, const Item& item, const Term& term) {
  constexpr std::size_t word = 4;
  if (is_floating(item.dtype) || term.kind == Term::Kind::Inside || loops.tile_axis) return word;
  // The check finds a product in twice the width.
  if (term.kind == Term::Kind::Apply)
    return item.primitive == Primitive::Multiply && item.role != graph::Role::Inner
               ? std::min(2 * size_of(item.dtype), word)
               : 1;
  const std::optional<Placement>& map = loops.strided[term.map];
  const bool is_indexed = term.operands.size() > (term.kind == Term::Kind::Store ? 1U : 0U);
  return map && !is_indexed && loops.inner_stride(*map) == 1 && !loops.crosses_edges(*map) ? 1 : word;
}

/// The bytes of the widest value that differs from lane to lane. On a GPU only those in memory count.
std::size_t widest_value(const Loops& loops, const Items& items, const Expression& expression, bool gpu) {
  std::size_t widest = 1;
  std::vector<bool> varies;
  for (const Term& term : expression.terms) {
    const bool accesses = term.kind == Term::Kind::Load || term.kind == Term::Kind::Store;
    const auto first_index = term.operands.begin() + (term.kind == Term::Kind::Store ? 1 : 0);
    const bool operand_varies =
        std::any_of(first_index, term.operands.end(), [&](int operand) { return varies[operand]; });
    if (term.kind == Term::Kind::Accumulate) {
      const bool is_scalar =
          gpu || (loops.along && expression.tallies(items, static_cast<int>(varies.size())));
      widest = std::max(widest, is_scalar ? 1 : size_of(items[term.item].dtype));
      varies.push_back(!loops.along);
      continue;
    }
    const std::optional<Placement>& map = loops.strided[term.map];
    const auto moves = [&](int fold) { return loops.varies(loops.folds[fold].coordinate); };
    const bool place_varies =
        term.kind == Term::Kind::Inside
            ? !map || std::ranges::any_of(loops.edges[term.map], moves)
            : (accesses || term.kind == Term::Kind::Iota) && (!map || loops.varies(*map));
    varies.push_back(operand_varies || place_varies);
    if (!varies.back() || (gpu && !accesses)) continue;
    const bool vector_of_indices =
        !gpu && accesses && (!map || (operand_varies && !has_narrow_indices(items, expression, loops, term)));
    // A scatter stores one lane at a time, and only the check of floats loads them all.
    const DType dtype = items[term.item].dtype;
    const bool is_by_lane =
        !gpu && loops.scatter != nullptr && term.kind == Term::Kind::Store && !is_floating(dtype);
    widest = std::max(widest, vector_of_indices ? sizeof(std::int64_t) : is_by_lane ? 1 : size_of(dtype));
    if (!gpu) widest = std::max(widest, least_lane_bytes(loops, items[term.item], term));
  }
  return widest;
}

void choose_lanes(Loops& loops, const Items& items, const Expression& expression,
                  const Capabilities& capabilities) {
  const bool gpu = capabilities.is_gpu();
  const std::int64_t inner = loops.inner_extent();
  // The outermost extent follows the batch size, so no choice here may hang on it.
  const bool outermost = inner == (loops.along ? expression.rows.size() : expression.rows.count()) ||
                         (loops.tile_axis && loops.shape[*loops.tile_axis] < fewest_for_lanes);
  const bool scatters = loops.scatter != nullptr;
  // A thread takes a whole line as short as that, aligned or not, since its neighbours use the same sectors.
  const bool takes_line =
      gpu && !outermost && !scatters && !loops.along && !loops.tile_axis && inner < most_lanes;
  if (capabilities.vector_bytes == 0 || inner == 1 || (!outermost && inner < fewest_for_lanes && !takes_line))
    return;
  if (scatters && !loops.scatter->detail->combines) return;

  const std::size_t fitting = capabilities.vector_bytes / widest_value(loops, items, expression, gpu);
  const auto line = static_cast<std::size_t>(inner);
  std::size_t most = takes_line ? std::bit_ceil(line) : most_lanes;
  if (!gpu && !scatters) most = outermost ? fitting : std::max(most, std::bit_floor(line));
  const auto lanes = static_cast<int>(std::min(most, fitting));
  // Atomics move one element each, so they coalesce only if neighbouring threads have neighbouring ones.
  if (gpu && (scatters || !align_accesses(loops, items, expression, lanes)) && !loops.team_scans &&
      !takes_line) {
    if (loops.tile_axis || (!outermost && inner < std::int64_t{2} * capabilities.subgroup_size)) return;
    loops.lane_spacing = capabilities.subgroup_size;
  }
  loops.lanes = lanes;
  loops.has_tail = outermost || loops.team_scans || loops.skew != 0 ||
                   inner % (std::int64_t{lanes} * loops.lane_spacing) != 0;
}

int choose_team_size(const Loops& loops, const Expression& expression, const Capabilities& capabilities) {
  if (!loops.along || !capabilities.is_gpu()) return 1;
  if (loops.team_scans) {
    const auto packs = static_cast<std::uint64_t>(
        std::clamp<std::int64_t>(loops.packs_per_line(), 32, capabilities.group_size));
    return static_cast<int>(std::bit_ceil(packs));
  }
  if (expression.parts > 1 || expression.rows.count() == 1) return capabilities.group_size;
  // With fewer rows under way at once, a row is still in the cache when it is swept again.
  constexpr std::int64_t least_for_each_thread = 32;
  const auto largest = static_cast<std::uint64_t>(
      std::min({expression.rows.length() / least_for_each_thread, std::int64_t{capabilities.most_threads},
                std::int64_t{capabilities.subgroup_size} * capabilities.subgroup_size}));
  if (const auto size = static_cast<int>(std::bit_floor(largest)); size > capabilities.group_size)
    return size;
  const std::int64_t packs = expression.rows.length() / loops.inner_extent() * loops.packs_per_line();
  // Within a subgroup no barrier is needed, which is worth a few more packs for each thread. So are fewer
  // exchanges, if the rows alone fill the device. But each turn of a gather waits twice, and a store should
  // fill its sectors.
  std::int64_t least = capabilities.subgroup_size;
  if (expression.rows.count() >= rows_that_fill)
    least = std::min<std::int64_t>(least, gathers(expression) ? 16 : stores_elements(expression) ? 8 : 4);
  const std::int64_t threads = std::max(std::min(packs, least), packs / 4);
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(threads, capabilities.group_size))));
}

/// For a row that is swept more than once and is short enough. Gives whether it is.
bool hold_rows(Loops& loops, const Expression& expression, const Capabilities& capabilities) {
  constexpr std::int64_t most_held = 32;
  constexpr std::int64_t most_unrolled = 2048;
  constexpr std::int64_t smallest_team = 8;
  const bool sweeps_again =
      std::ranges::any_of(expression.terms, [](const Term& term) { return !term.per_row && term.stage > 0; });
  if (!capabilities.is_gpu() || !loops.along || loops.lanes == 1 || loops.lane_axis != loops.row_axes ||
      !sweeps_again)
    return false;
  const std::int64_t length = loops.inner_extent();
  const bool whole_runs = loops.lane_spacing == 1 && loops.skew == 0 && length % loops.lanes == 0;
  const std::int64_t run = whole_runs ? loops.lanes : 1;
  const std::int64_t runs = length / run;
  const auto at_least = [](std::int64_t count) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  };
  const std::int64_t wanted =
      std::max(divide_up(runs, whole_runs ? 4 : 8),
               std::min(runs, whole_runs ? smallest_team : capabilities.subgroup_size));
  const std::int64_t team = std::min<std::int64_t>(at_least(wanted), capabilities.group_size);
  // Halves come in pairs.
  const std::int64_t lanes = divide_up(divide_up(runs, team) * run, 2) * 2;
  if (lanes > most_held || lanes * std::ssize(expression.terms) > most_unrolled) return false;
  if (!whole_runs) loops.aligned.assign(loops.aligned.size(), false);
  loops.run_lanes = static_cast<int>(run);
  loops.team_size = static_cast<int>(team);
  loops.lanes = static_cast<int>(lanes);
  loops.lane_spacing = 1;
  loops.skew = 0;
  loops.has_tail = lanes * team != length;
  return true;
}

/// For lines too short for lanes, which then lie along the nearest long axis. Each tile has all the elements
/// of its lines, so memory is crossed once for each index of the axes in between, which must be few.
void lay_lanes_across_lines(Loops& loops, std::int64_t shortest) {
  constexpr std::int64_t most_crossings = 4;
  const std::size_t axis = loops.lane_axis;
  std::size_t other = axis - 1;
  for (std::int64_t crossings = 1; other > 0 && loops.shape[other] < shortest; --other) {
    crossings *= loops.shape[other];
    if (crossings > most_crossings) return;
  }
  const auto exchange_axes = [&](Placement& placement) {
    std::swap(placement.shape[other], placement.shape[axis]);
    std::swap(placement.strides[other], placement.strides[axis]);
  };
  for (std::optional<Placement>& map : loops.strided) {
    if (map) exchange_axes(*map);
  }
  for (Fold& fold : loops.folds) exchange_axes(fold.coordinate);
  std::swap(loops.shape[other], loops.shape[axis]);
  loops.tile_axis = other;
  loops.tile_lines = fewest_for_lanes;
}

/// A transposed operand would otherwise use one element of each cache line that it loads.
void choose_tiles(Loops& loops, const Items& items, const Expression& expression,
                  const Capabilities& capabilities) {
  constexpr std::int64_t shortest_side = 16;
  if (expression.rows.length() > 1 || capabilities.vector_bytes == 0) return;
  if (loops.scatter != nullptr) return;  // Its order matters.
  if (!capabilities.is_gpu() && loops.inner_extent() < fewest_for_lanes && loops.lane_axis > 0)
    return lay_lanes_across_lines(loops, shortest_side);
  if (loops.inner_extent() < shortest_side) return;
  for (const Term& term : expression.terms) {
    const std::optional<Placement>& map = loops.strided[term.map];
    const bool accesses = term.kind == Term::Kind::Load || term.kind == Term::Kind::Store;
    if (!accesses || !map || std::abs(map->strides[loops.lane_axis]) < shortest_side) continue;
    for (std::size_t axis = 0; axis < loops.lane_axis; ++axis) {
      if (map->strides[axis] != 1 || loops.shape[axis] < shortest_side) continue;
      const int line_bytes = capabilities.is_gpu() ? 128 : 64;
      loops.tile_axis = axis;
      loops.tile_lines = line_bytes / static_cast<int>(size_of(items[term.item].dtype));
      if (capabilities.is_gpu()) loops.tile_lines = std::min(loops.tile_lines, capabilities.group_size / 8);
    }
  }
}

/// Whether each of very many rows is made from values of its own and a short list that all of them share, as
/// the distances from a point to some centres are. A thread then does best with whole rows.
bool meets_short_list(const Loops& loops, const Expression& expression) {
  constexpr std::int64_t longest_list = 128;
  if (expression.rows.count() < rows_that_fill || expression.rows.length() > longest_list) return false;
  return std::ranges::none_of(expression.terms, [&](const Term& term) {
    if (term.kind != Term::Kind::Load && term.kind != Term::Kind::Store) return false;
    const std::optional<Placement>& map = loops.strided[term.map];
    if (!map || !map->shifts.empty() || term.via >= 0) return true;
    return map->strides[loops.row_axes - 1] != 0 &&
           std::any_of(map->strides.begin() + static_cast<std::ptrdiff_t>(loops.row_axes), map->strides.end(),
                       [](std::int64_t stride) { return stride != 0; });
  });
}

/// For any kernel but a scan.
bool lies_along(const Loops& loops, const Expression& expression, const Capabilities& capabilities) {
  const Rows& rows = expression.rows;
  if (!capabilities.is_gpu() || expression.parts > 1) return rows.walks_along();
  if (rows.walks_along()) return !meets_short_list(loops, expression);
  // A thread with a row of a few elements would write to each sector several times.
  return rows.count() >= rows_that_fill && rows.runs().back().reduced &&
         rows.length() == rows.runs().back().extent && stores_elements(expression);
}

bool is_crowded_scatter(const Item& item, const Capabilities& capabilities) {
  constexpr std::size_t most_bytes = 16 << 10;
  constexpr std::int64_t least_for_each_place = 64;
  return capabilities.is_gpu() && item.detail->combines && item.bytes() <= most_bytes &&
         element_count(item.domain()) >= least_for_each_place * std::max<std::int64_t>(item.size(), 64);
}

}  // namespace

Loops::Loops(const Items& items, const Expression& expression, const Capabilities& capabilities)
    : Nest(expression) {
  // A term of a scatter's item may also be a load of what that scatter made.
  const Term& result = expression.terms[expression.results.front()];
  if (result.kind == Term::Kind::Store && items[result.item].kind == Kind::Scatter)
    scatter = &items[result.item];
  std::int64_t largest = expression.rows.size();
  wide_keys = largest >= narrow_limit;
  for (const Term& term : expression.terms) {
    largest = std::max(largest, items[term.item].size());
    if (term.kind != Term::Kind::Accumulate || items[term.item].kind != Kind::Scan) continue;
    scans = true;
    team_scans = !scans_in_order(items[term.item]);
  }
  // A thread with a long row of its own would use a sector of memory for each element.
  team_scans = team_scans && capabilities.is_gpu() && capabilities.vector_bytes > 0 &&
               expression.rows.walks_along() && shape.size() == row_axes + 1 &&
               shape.back() >= shortest_scanned_together;
  along = scans ? team_scans : lies_along(*this, expression, capabilities);
  lane_axis = along ? shape.size() - 1 : row_axes - 1;
  aligned.assign(strided.size(), false);
  for (const IndexMap& map : expression.maps) {
    // A reflection doubles an extent.
    if (map.extension != nullptr) largest = std::max(largest, 2 * element_count(map.extension->shape));
  }
  if (largest < narrow_limit) lane_index_dtype = int32;
  pools_scatter = scatter != nullptr && is_crowded_scatter(*scatter, capabilities);
  choose_tiles(*this, items, expression, capabilities);
  choose_lanes(*this, items, expression, capabilities);
  if (!hold_rows(*this, expression, capabilities))
    team_size = choose_team_size(*this, expression, capabilities);
  const std::int64_t threads =
      along ? expression.rows.count() * expression.parts * team_size
            : expression.rows.count() / inner_extent() * packs_per_line() * expression.parts;
  if (capabilities.is_gpu() && std::max(largest, threads) < narrow_limit) index_dtype = int32;
  if (capabilities.is_gpu()) lane_index_dtype = index_dtype;
}

bool has_narrow_indices(const Items& items, const Expression& expression, const Loops& loops,
                        const Term& access) {
  const auto first = access.operands.begin() + (access.kind == Term::Kind::Store ? 1 : 0);
  return loops.lane_index_dtype == int32 && std::all_of(first, access.operands.end(), [&](int index) {
           const DType dtype = items[expression.terms[index].item].dtype;
           return size_of(dtype) < 4 || dtype == int32;
         });
}

std::int64_t Loops::inner_stride(const Placement& placement) const {
  std::int64_t step = placement.strides[lane_axis];
  for (const auto [fold, stride] : placement.shifts) step += stride * inner_stride(folds[fold].coordinate);
  return step;
}

bool Loops::crosses_edges(const Placement& placement) const {
  return std::ranges::any_of(
      placement.shifts, [&](const Placement::Shift& shift) { return varies(folds[shift.fold].coordinate); });
}

std::int64_t Loops::packs_per_line() const {
  return divide_up(inner_extent() + skew, std::int64_t{lanes} * lane_spacing) * lane_spacing;
}

}  // namespace pellucid::schedule
