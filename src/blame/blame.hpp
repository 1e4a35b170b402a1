// Goes through the steps of one run, gives each buffer its lineage, and enters notes and faults in the
// ledger.
#pragma once

#include <vector>

#include "blame/evidence.hpp"
#include "blame/run.hpp"

namespace pellucid::blame {

/// Where in the program the items of one launch were made. Lineages keep it.
struct LaunchPlaces {
  std::shared_ptr<const CheckedPlan> plan;
  graph::Graph graph;
  std::uint64_t replayed_at = 0;
  int number = 0;
  int count = 0;
  std::string label = {};

  const schedule::Item& item(int index) const { return plan->items[index]; }
  Place at(int item, std::int64_t element) const;
};

/// One step of a run that launches a kernel, and what that recorded.
struct Launch {
  LaunchPlaces places;
  const schedule::Step* step = nullptr;
  std::shared_ptr<const passes::RecordLayout> layout = nullptr;
  std::span<const std::uint64_t> words = {};  ///< Empty if it recorded nothing.
  LogReader* log = nullptr;
  std::shared_ptr<const Evidence> evidence = nullptr;  ///< Of a fused kernel that saw a bad value.
};

/// A kernel's load of every element that a library or a combining scatter made.
struct Sighting {
  std::shared_ptr<const Evidence> evidence;
  const schedule::FusedKernel* kernel;  ///< In the plan.
  int block;
  int value;
};

class Blame {
 public:
  Blame(const Run& run, Ledger& ledger);

  void follow_steps(std::span<const Recorded> parts);

  const Run& run() const { return run_; }
  Ledger& ledger() { return ledger_; }

  const LineageRef& lineage(int item) const { return lineages_[item]; }
  /// Gives an item a lineage, which leads back to the `inputs` and holds so many bytes of its own.
  void set_lineage(int item, std::shared_ptr<Lineage> lineage, const std::vector<int>& inputs,
                   std::size_t bytes);
  const std::vector<Sighting>& sightings(int item) const { return sightings_[item]; }

  /// A birth that has been seen: a note, or under `strict` a fault.
  void notice(const Trail& trail);

  /// Visits some elements that are known to be bad, until the function gives false.
  using Elements = std::function<void(Walk&, const std::function<bool(const Causes&)>&)>;
  /// The causes that a sum, a product or a composite may have for results like the one at `example`.
  /// `inherited` are those of its operands. It looks among `elements` for a birth, which it notices.
  Causes with_own_birth(Causes inherited, const Place& example, ValueClass value, const Elements& elements,
                        bool are_all);

 private:
  std::vector<Launch> read_launches(std::span<const Recorded> parts);

  const Run& run_;
  const schedule::Items& items_;
  Ledger& ledger_;
  std::vector<LineageRef> lineages_;              ///< By item.
  std::vector<std::vector<Sighting>> sightings_;  ///< By item.
};

/// Enters the indices that were out of bounds in a fused kernel, its uses of unwritten elements, and
/// its integers that were out of range.
void follow_integers(Blame& blame, const Launch& launch);
void follow_fused_floats(Blame& blame, const Launch& launch);
void follow_product(Blame& blame, const LaunchPlaces& places, int item);
void follow_sort(Blame& blame, const LaunchPlaces& places, int item);
/// Enters a user's kernel's faults, but for those of NaNs and Infs.
void follow_user_faults(Blame& blame, const Launch& launch);
void follow_user_floats(Blame& blame, const Launch& launch);

}  // namespace pellucid::blame
