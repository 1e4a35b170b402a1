// Emits a kernel's loops and index arithmetic, passing every number that a shape decides as an argument.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "compiler/ir/builder.hpp"
#include "compiler/schedule/fused_kernel.hpp"
#include "compiler/schedule/loops.hpp"

namespace pellucid::schedule {

class Indexer {
 public:
  using Body = std::function<void()>;

  Indexer(ir::Builder& build, FusedKernel& kernel, const Loops& loops, const Capabilities& capabilities);

  /// Emits `body` so that it runs once for each row or part of one; for a map, once for each element.
  /// This sets the launch's number of groups.
  void for_each_row(const Body& body);
  /// Within that, emits `body` so that it runs over this thread's share of the row.
  void for_each_in_row(const Body& body);

  /// Where `map` takes the current lanes.
  ir::Access access(int map);
  /// The same, as one value.
  ir::Value position(int map, DType dtype);
  ir::Value position(int map) { return position(map, loops_.index_dtype); }
  /// For a map that is an extension: whether it finds the current lanes within its source.
  ir::Value is_inside(int map);
  /// How many lanes are active, or `none` if all are.
  ir::Value active_lanes() const { return count_; }
  /// Whether the current lanes begin a line of the row.
  ir::Value leads() { return build_.equals(coordinates_[loops_.lane_axis], 0); }
  /// For a split scan: which part of the row this is, and where the total of those before it lies.
  ir::Value part() const { return part_; }
  ir::Access end_of_earlier_part(int steps_for_each_part);
  /// Within its team.
  ir::Value thread() const { return thread_; }

  ir::Value argument(std::int64_t value, DType dtype);
  ir::Value argument(std::int64_t value) { return argument(value, loops_.index_dtype); }

 private:
  struct Division {
    ir::Value quotient;
    ir::Value remainder;
  };
  struct Range {
    ir::Value first;
    ir::Value end;
  };

  /// The numbers of parameters that have been made, or -1.
  struct PlaceParameters {
    int offset = -1;
    std::map<int, int> shifts;  ///< By fold.
  };
  struct FoldParameters {
    PlaceParameters coordinate;
    int extent = -1;
  };

  ir::Value parameter(int& number, std::int64_t value);
  ir::Value constant(std::int64_t value) { return build_.constant(value, loops_.index_dtype); }
  ir::Value smaller(ir::Value a, ir::Value b) { return build_.apply(Primitive::Minimum, a, b); }
  Division divide(ir::Value value, std::int64_t divisor);
  Range share(ir::Value which, std::int64_t each, std::int64_t total);
  ir::Value global_thread();

  void set_coordinates(ir::Value number, std::size_t first_axis, std::size_t end_axis);
  void with_pack(ir::Value pack, std::size_t first_axis, const Body& body);
  void with_lanes_from(ir::Value start, const Body& body);
  void sweep_lines(Range packs, std::size_t first_axis, const Body& body);
  void for_each_row_along(const Body& body);
  void for_each_row_across(const Body& body);
  void for_each_tile(const Body& body);
  /// Without `offset`, the layout has none.
  ir::Access strided_access(const Layout& layout, int* offset);

  // In indexer_edges.cpp.
  ir::Access placed(const Placement& placement, PlaceParameters* parameters);
  ir::Value folded(ir::Value coordinate, ir::Value extent, Edge edge);
  ir::Value is_within(ir::Value coordinate, ir::Value extent);
  ir::Value extent_of(int fold);
  ir::Access coordinate_of(int fold);
  ir::Value each_lane(const ir::Access& place);
  ir::Value straight_run(ir::Value start, int fold);
  /// For an extension that needs divisions. They are counted from the start of its source.
  std::vector<ir::Value> coordinates_in(int map);
  ir::Value extended_position(int map);

  ir::Builder& build_;
  FusedKernel& kernel_;
  const Expression& expression_;
  const Loops& loops_;
  const Capabilities& capabilities_;

  std::vector<ir::Value> coordinates_;  ///< `none` for a loop that is not open.
  ir::Value count_ = ir::none;
  ir::Value held_count_ = ir::none;  ///< `count_` in every sweep of a row that is held.
  ir::Value part_ = ir::none;
  ir::Value thread_ = ir::none;
  /// One for each axis, shared by maps with equal strides.
  std::map<Strides, std::vector<int>> stride_parameters_;
  std::map<int, PlaceParameters> map_parameters_;
  std::map<int, FoldParameters> fold_parameters_;
};

}  // namespace pellucid::schedule
