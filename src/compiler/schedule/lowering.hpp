// From a kernel's expression to IR. A row is swept once for each stage of its reductions; what is stored for
// each element is stored in the last sweep, so a result may take the place of an input.
#pragma once

#include <map>
#include <vector>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/teams.hpp"

namespace pellucid::schedule {

class Lowering {
 public:
  Lowering(const Items& items, FusedKernel& kernel, const Loops& loops, ir::Kernel& code,
           const Capabilities& capabilities, bool checks_floats);

  void run();

 private:
  /// The variables of a reduction or a scan.
  struct Total {
    ir::Value value = ir::none;
    /// A core keeps the NaNs of a minimum or a maximum apart, so that each turn waits for only one
    /// instruction.
    ir::Value nans = ir::none;
  };

  const Item& item_of(int number) const { return items_[terms_[number].item]; }
  template <class Predicate>
  std::vector<int> terms_where(Predicate predicate) const;
  void declare_buffer(int item);

  void emit_row();
  void begin_element(bool per_row);
  void end_element();
  void emit_once_per_row(int stage, bool sweep_follows);
  void emit_sweep(int stage, const std::vector<int>& results);
  void load_early();
  /// Everything is computed before anything is stored.
  void emit_results(const std::vector<int>& results);

  bool gives_birth(int sum) const { return info(item_of(sum).primitive).gives_birth; }
  ir::Value identity(int sum);
  ir::Value start_of_scan(int sum);
  ir::Value active_or_identity(int sum, ir::Value addend);
  Total begin_total(int sum);
  void fold_into(const Total& total, Primitive combine, ir::Value addend);
  void stop_if_settled(int sum, ir::Value addend);
  Team team_for(int sum);
  ir::Value combine_across_team(int sum, ir::Value total);
  ir::Value mark_total(ir::Value total, int sum);

  ir::Value evaluate(int number);
  ir::Value compute(int number);
  std::uint8_t flags_of(int number) const;
  /// Adds the indices among a term's operands to its map. A bad index counts as 0, and clears
  /// `in_bounds_[owner]`.
  ir::Access indexed_access(int number, int owner, std::size_t first_index);
  ir::Value check_index(ir::Value index, ir::Value extent);
  /// The parameter that has the value of a constant item.
  int add_constant(int item);

  // In lower_scatters.cpp.
  /// Closes the element, since the store is conditional.
  void emit_scatter(int number);
  void emit_pooled_scatter(int number);
  ir::Value found_by_scatter(int number, const ir::Access& place);

  const Items& items_;
  FusedKernel& kernel_;
  const std::vector<Term>& terms_;
  const Loops& loops_;
  const Capabilities& capabilities_;
  bool checks_floats_;
  ir::Builder build_;
  Indexer indexer_;

  std::map<int, int> buffers_;        ///< By item.
  std::vector<ir::Value> values_;     ///< By term: in the open element, or for the row.
  std::vector<ir::Value> in_bounds_;  ///< By term, for gathers and scatters.
  std::vector<int> parameters_;       ///< By term, for constants.
  ir::Value element_ = ir::none;
  int pool_ = -1;  ///< The buffer in which a group pools a scatter.
};

}  // namespace pellucid::schedule
