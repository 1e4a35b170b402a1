// Walks back through one launch of a fused kernel: from a sink to its element's pattern, through the
// operations that the pattern says were bad, to the births and to the buffers that were loaded.
#pragma once

#include <map>
#include <mutex>

#include "blame/blame.hpp"

namespace pellucid::blame {

class FusedLaunch {
 public:
  struct Outlet {
    int block = 0;
    const passes::Sink* sink = nullptr;
    Summary summary = {};
  };

  /// Works out the summaries, and enters the launch's notes and decisions. It must have evidence.
  FusedLaunch(Blame& blame, const Launch& launch);

  /// The sink where that term's value is stored or escapes; null if no bad value got there.
  const Outlet* outlet(int term) const;
  /// The question's element is a key.
  Causes explain(Walk& walk, const Outlet& outlet, const Question& question) const;
  bool has_seen(const Outlet& outlet, std::int64_t key, ValueClass value) const {
    const std::optional<Lane> lane = evidence_->find(outlet.block, key);
    return lane && (*lane->pattern)[outlet.sink->value] == value;
  }
  /// As `Lineage::list`, for keys.
  bool list(const Outlet& outlet, std::vector<std::int64_t>& keys, std::size_t most) const;

  /// For a scatter: the elements that wrote a bad value to `position`, or found one there, in order.
  std::vector<Lane> scattered_to(std::int64_t position) const;
  /// Whether those are all.
  bool knows_positions() const;
  bool list_positions(std::vector<std::int64_t>& positions, std::size_t most) const;

  /// The items that it loads bad values from.
  std::vector<int> inputs() const;
  std::size_t bytes() const { return evidence_->bytes(); }

 private:
  /// On what grounds a lane is taken to have its pattern.
  enum class Grounds : std::uint8_t { Seen, Inferred };
  using Index = std::vector<std::pair<std::int64_t, Lane>>;

  const passes::TrackedValue& tracked(const Lane& lane, int value) const {
    return evidence_->floats(lane.pattern->block).values[value];
  }
  Place place_of(int block, int site, std::int64_t key) const;
  const Lineage* input(int site) const;
  std::int64_t row_of(int block, std::int64_t key) const;
  bool is_total(int site) const;
  /// Whether some element may have a bad value there with no entry to show it.
  bool has_unlisted(const Outlet& outlet) const;
  bool has_bad_input(const Pattern& pattern) const;

  /// The operands that a bad value owes its class to.
  std::array<int, 2> parents_of(const Lane& lane, int value) const;
  Causes constant(const Lane& lane, int value) const;
  Causes unseen(int site, std::int64_t element, ValueClass value) const;
  Causes computed(const Lane& lane, int value, const std::function<const Causes&(int)>& causes_of) const;

  Causes follow(Walk& walk, const Lane& lane, int target, Grounds grounds) const;
  Causes loaded(Walk& walk, const Lane& lane, int value, Grounds grounds) const;
  Causes imported(Walk& walk, const Lane& lane, int value, Grounds grounds) const;
  /// Of the elements of a row up to `last_key` that went into a total with that class.
  Causes members(Walk& walk, const Outlet& outlet, std::int64_t row, std::int64_t last_key,
                 ValueClass value) const;
  const Index& by_row() const;
  const Index& by_position() const;

  // In fused_summary.cpp.
  void summarize(Blame& blame, const Pattern& pattern);
  Causes summarize_input(Blame& blame, const Lane& example, int value) const;
  void summarize_lost_patterns();
  void judge_decision(Blame& blame, const Outlet& outlet) const;

  LaunchPlaces places_;
  const schedule::FusedKernel& kernel_;
  std::shared_ptr<const Evidence> evidence_;
  std::map<int, LineageRef> inputs_;  ///< By item.
  std::vector<Outlet> outlets_;

  // A lineage may be shared with another device's thread.
  mutable std::once_flag has_rows_;
  mutable std::once_flag has_positions_;
  mutable Index by_row_;
  mutable Index by_position_;
};

}  // namespace pellucid::blame
