// The lineages of what fused kernels store, write and scatter, and of what routines make.
#include <algorithm>
#include <mutex>

#include "blame/fused_launch.hpp"
#include "blame/sources.hpp"
#include "compiler/passes/float_rules.hpp"

namespace pellucid::blame {
namespace {

using schedule::Item;
using schedule::Kind;
using Outlet = FusedLaunch::Outlet;

/// What a kernel put into a buffer, over what was there. Either may be absent.
struct Written {
  std::shared_ptr<const FusedLaunch> launch;
  const Outlet* outlet;
  LineageRef base;

  Summary summary() const {
    Summary all = base ? base->summary : Summary();
    if (outlet != nullptr) all.add(outlet->summary);
    return all;
  }
};

class Stored final : public Lineage {
 public:
  /// Without a layout, the keys are the elements.
  Stored(Written written, std::optional<Layout> layout)
      : written_(std::move(written)), layout_(std::move(layout)) {
    summary = written_.summary();
  }

  Causes explain(Walk& walk, const Question& question) const override {
    const std::optional<std::int64_t> key =
        layout_ ? layout_->element_at(question.element) : question.element;
    if (!key) return walk.ask(written_.base.get(), question);
    if (written_.outlet == nullptr) return {};
    return written_.launch->explain(walk, *written_.outlet, {*key, question.value, question.is_known});
  }

  bool has_seen(std::int64_t element, ValueClass value) const override {
    const std::optional<std::int64_t> key = layout_ ? layout_->element_at(element) : element;
    if (!key) return written_.base && written_.base->has_seen(element, value);
    return written_.outlet != nullptr && written_.launch->has_seen(*written_.outlet, *key, value);
  }

  bool list(std::vector<std::int64_t>& elements, std::size_t most) const override {
    const std::size_t first = elements.size();
    if (written_.outlet != nullptr && !written_.launch->list(*written_.outlet, elements, most)) return false;
    for (std::size_t at = first; layout_ && at < elements.size(); ++at)
      elements[at] = layout_->position(elements[at]);
    return !written_.base || written_.base->list(elements, most);
  }

 private:
  Written written_;
  std::optional<Layout> layout_;
};

class Scattered final : public Lineage {
 public:
  explicit Scattered(Written written) : written_(std::move(written)) { summary = written_.summary(); }

  Causes explain(Walk& walk, const Question& question) const override {
    const auto& [launch, outlet, base] = written_;
    if (!launch) return walk.ask(base.get(), question);
    const std::vector<Lane> writers = launch->scattered_to(question.element);
    // The last writer wins, unless a GPU has had it otherwise.
    for (auto lane = writers.rbegin(); outlet != nullptr && lane != writers.rend(); ++lane) {
      Causes causes = launch->explain(walk, *outlet, {lane->key, question.value});
      if (!causes.empty() || !question.is_known) return causes;
    }
    if (launch->knows_positions())
      return writers.empty() || question.is_known ? walk.ask(base.get(), question) : Causes();
    Causes causes = walk.ask(base.get(), {question.element, question.value, false}).as_guesses();
    if (outlet != nullptr) causes.add(outlet->summary[question.value]);
    return causes;
  }

  bool list(std::vector<std::int64_t>& elements, std::size_t most) const override {
    return (!written_.launch || written_.launch->list_positions(elements, most)) &&
           (!written_.base || written_.base->list(elements, most));
  }

 private:
  Written written_;
};

/// Made where no kernel could see. The kernels that load it show which elements are bad, and the causes of
/// each are those of the bad elements that went into it.
class Opaque : public Lineage {
 public:
  Opaque(Blame& blame, LaunchPlaces places, int item, Primitive combine)
      : places_(std::move(places)), item_(item), combine_(combine), sightings_(blame.sightings(item)) {}

  /// `operands` are all the causes that any of its operands' elements may have.
  void summarize(Blame& blame, const Summary& operands) {
    for (const Sighting& sighting : sightings_) {
      for (const Pattern& pattern : sighting.evidence->patterns()) {
        if (pattern.block == sighting.block && pattern[sighting.value] != ValueClass::Finite)
          summarize(blame, operands, sighting, pattern);
      }
      if (!sighting.evidence->has_lost_patterns()) continue;
      for (const ValueClass value : bad_classes) {
        summary.add(value, inherited(operands, 0, value));
        if (sighting.evidence->may_have_lost_births())
          summary.add(value, Causes(Trail::born(places_.at(item_, 0), value)));
        may_be_unmarked_[static_cast<std::size_t>(value)] = true;
      }
    }
  }

  std::size_t bytes() const {
    std::size_t total = 0;
    for (const Sighting& sighting : sightings_) total += sighting.evidence->bytes();
    return total;
  }

  Causes explain(Walk& walk, const Question& question) const override {
    const auto [element, value, is_known] = question;
    const bool is_certain = is_known || marks(value).has(element);
    if (!is_certain && !may_be_unmarked_[static_cast<std::size_t>(value)]) return {};
    BadOperands operands;
    int signs = 0;
    for (const ValueClass member : bad_classes) {
      if (!passes::inherits(combine_, value, member)) continue;
      const Causes causes = members(walk, element, member);
      operands.add(member, causes);
      if (member != ValueClass::Nan && !causes.empty()) ++signs;
    }
    const Place place = places_.at(item_, element);
    if (!info(combine_).gives_birth) return inherit(operands, place, value);
    if (!is_certain && value == ValueClass::Nan && operands.empty()) return {};
    const Causes causes = accumulate(operands, place, value, adds_members() && signs == 2);
    return is_certain || !operands.nans.empty() ? causes : causes.as_guesses();
  }

  bool has_seen(std::int64_t element, ValueClass value) const final { return marks(value).has(element); }

  bool list(std::vector<std::int64_t>& elements, std::size_t most) const final {
    return std::ranges::all_of(bad_classes, [&](ValueClass value) {
      return !may_be_unmarked_[static_cast<std::size_t>(value)] && marks(value).list(elements, most);
    });
  }

 protected:
  /// Of the elements of that class that went into `element`.
  virtual Causes members(Walk& walk, std::int64_t element, ValueClass value) const = 0;
  /// Whether those are the very terms of a sum.
  virtual bool adds_members() const { return combine_ == Primitive::Add; }

  const Item& item() const { return places_.item(item_); }

 private:
  static std::int64_t element_of(const Sighting& sighting, std::int64_t key) {
    return sighting.kernel->element(sighting.evidence->floats(sighting.block).values[sighting.value].site,
                                    sighting.block, key);
  }

  Causes inherited(const Summary& operands, std::int64_t element, ValueClass value) const {
    BadOperands bad;
    for (const ValueClass member : bad_classes) {
      if (passes::inherits(combine_, value, member)) bad.add(member, operands[member]);
    }
    return may_inherit(bad, places_.at(item_, element), value);
  }

  void summarize(Blame& blame, const Summary& operands, const Sighting& sighting, const Pattern& pattern) {
    const ValueClass value = pattern[sighting.value];
    const std::int64_t example = element_of(sighting, pattern.lowest_key);
    if (pattern.rest != Pattern::Rest::None && pattern.rest != Pattern::Rest::Mapped)
      may_be_unmarked_[static_cast<std::size_t>(value)] = true;
    const auto elements = [&](Walk& walk, const std::function<bool(const Causes&)>& visit) {
      const auto visit_key = [&](std::int64_t key) {
        return visit(explain(walk, {element_of(sighting, key), value}));
      };
      if (pattern.rest != Pattern::Rest::Settled && visit_key(pattern.lowest_key))
        sighting.evidence->for_each_lane(pattern, [&](const Lane& lane) { return visit_key(lane.key); });
    };
    const Causes causes = inherited(operands, example, value);
    summary.add(value, info(combine_).gives_birth
                           ? blame.with_own_birth(causes, places_.at(item_, example), value, elements,
                                                  pattern.rest != Pattern::Rest::Lost)
                           : causes);
  }

  const Bitmap& marks(ValueClass value) const {
    std::call_once(has_marks_, [&] {
      for (const Sighting& sighting : sightings_) {
        for (const Pattern& pattern : sighting.evidence->patterns()) {
          if (pattern.block != sighting.block || pattern[sighting.value] == ValueClass::Finite) continue;
          sighting.evidence->for_each_lane(pattern, [&](const Lane& lane) {
            marks_[static_cast<std::size_t>(pattern[sighting.value])].set(element_of(sighting, lane.key));
            return true;
          });
        }
      }
    });
    return marks_[static_cast<std::size_t>(value)];
  }

  LaunchPlaces places_;
  int item_;
  Primitive combine_;
  std::vector<Sighting> sightings_;
  std::array<bool, passes::value_classes> may_be_unmarked_ = {};
  mutable std::once_flag has_marks_;
  mutable std::array<Bitmap, passes::value_classes> marks_;
};

class Combined final : public Opaque {
 public:
  Combined(Blame& blame, const LaunchPlaces& places, int item, Written written)
      : Opaque(blame, places, item, places.item(item).primitive), written_(std::move(written)) {
    summarize(blame, written_.summary());
    if (written_.base) summary.add(written_.base->summary);
  }

  Causes explain(Walk& walk, const Question& question) const override {
    const auto& [launch, outlet, base] = written_;
    // A bad value that was combined with anything has an entry, and any other has only stayed where it was.
    if (!launch || (launch->knows_positions() && launch->scattered_to(question.element).empty())) {
      if (Causes kept = walk.ask(base.get(), {question.element, question.value, false}); !kept.empty())
        return kept;
    }
    return Opaque::explain(walk, question);
  }

 private:
  Causes members(Walk& walk, std::int64_t element, ValueClass value) const override {
    const auto& [launch, outlet, base] = written_;
    Causes causes = walk.ask(base.get(), {element, value, false});
    if (outlet == nullptr) return causes;
    for (const Lane& lane : launch->scattered_to(element))
      causes.add(launch->explain(walk, *outlet, {lane.key, value}));
    if (!launch->knows_positions()) causes.add(outlet->summary[value]);
    return causes;
  }

  Written written_;
};

/// What a routine made, as a sum of products.
class Called final : public Opaque {
 public:
  Called(Blame& blame, const LaunchPlaces& places, int item) : Opaque(blame, places, item, Primitive::Add) {
    Summary all;
    for (const int input : this->item().inputs) {
      if (const LineageRef& operand = operands_.emplace_back(blame.lineage(input))) all.add(operand->summary);
    }
    summarize(blame, all);
  }

 private:
  bool adds_members() const override { return false; }

  Causes members(Walk& walk, std::int64_t element, ValueClass value) const override {
    const auto may_have = [&](const LineageRef& operand) {
      return operand && !operand->summary[value].empty();
    };
    if (std::ranges::none_of(operands_, may_have)) return {};
    Causes causes;
    for (const Source& source : sources_of(item().call()->signature, element)) {
      const LineageRef& operand = operands_[source.operand];
      if (!may_have(operand) || source.elements.size() == 0) continue;
      // Many results share a source, and no two sources of one operand have the same ends.
      const std::int64_t span = source.elements.highest() - source.elements.lowest();
      causes.add(walk.remember(&operand, source.elements.offset,
                               span * passes::value_classes + static_cast<int>(value),
                               [&] { return among(walk, *operand, source.elements.coalesced(), value); }));
    }
    return causes;
  }

  Causes among(Walk& walk, const Lineage& operand, const Layout& elements, ValueClass value) const {
    const std::int64_t count = elements.size();
    Causes causes;
    // At the edge of a flood, windows begin with finite elements, and to learn that takes a search of all
    // that went into each. A product's terms go in order, since what a GPU sees depends on its threads.
    for (const bool only_seen : {true, false}) {
      if (only_seen && item().call()->signature.id != OperationId::Conv) continue;
      for (std::int64_t at = 0; at < count && !(only_seen && walk.is_spent()); ++at) {
        const std::int64_t element = elements.position(at);
        if (only_seen && !operand.has_seen(element, value)) continue;
        causes.add(walk.ask(&operand, {element, value, false}));
        if ((causes.has_certain() || walk.is_spent()) && causes.covers(operand.summary[value])) return causes;
      }
    }
    return causes;
  }

  std::vector<LineageRef> operands_;
};

}  // namespace

void follow_fused_floats(Blame& blame, const Launch& launch) {
  const schedule::Expression& expression = launch.step->kernel->expression;
  const std::shared_ptr<const FusedLaunch> fused =
      launch.evidence ? std::make_shared<FusedLaunch>(blame, launch) : nullptr;
  for (const int result : expression.results) {
    const int index = expression.terms[result].item;
    const Item& item = launch.places.item(index);
    if (expression.terms[result].kind != schedule::Term::Kind::Store || !is_floating(item.dtype)) continue;
    Written written{fused, fused ? fused->outlet(result) : nullptr,
                    item.is_write() ? blame.lineage(item.inputs[0]) : nullptr};
    if (item.is_opaque() ? blame.sightings(index).empty() : written.outlet == nullptr && !written.base)
      continue;
    if (written.outlet == nullptr && item.kind != Kind::Scatter) written.launch = nullptr;

    std::vector<int> inputs = written.launch ? fused->inputs() : std::vector<int>();
    if (item.is_write()) inputs.push_back(item.inputs[0]);
    std::size_t bytes = written.launch ? fused->bytes() : 0;
    std::shared_ptr<Lineage> lineage;
    if (item.is_opaque()) {
      const auto combined = std::make_shared<Combined>(blame, launch.places, index, std::move(written));
      bytes += combined->bytes();
      lineage = combined;
    } else if (item.kind == Kind::Scatter) {
      lineage = std::make_shared<Scattered>(std::move(written));
    } else {
      lineage = std::make_shared<Stored>(std::move(written),
                                         item.is_write() ? std::optional(item.detail->layout) : std::nullopt);
    }
    blame.set_lineage(index, std::move(lineage), inputs, bytes);
  }
}

void follow_product(Blame& blame, const LaunchPlaces& places, int item) {
  const auto product = std::make_shared<Called>(blame, places, item);
  blame.set_lineage(item, product, places.item(item).inputs, product->bytes());
}

}  // namespace pellucid::blame
