#include "blame/trail.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "blame/hints.hpp"
#include "core/layout.hpp"
#include "core/narrow_types.hpp"
#include "core/scalar_math.hpp"
#include "support/environment.hpp"
#include "support/location.hpp"
#include "support/stack.hpp"

namespace pellucid::blame {
namespace {

/// A chain keeps this many links from each end.
constexpr int links_at_each_end = 6;

std::string or_empty(const char* text) { return text != nullptr ? text : ""; }

Finding finding_for(const Place& place, ValueClass value) {
  Finding finding = finding_at(place);
  finding.kind = value == ValueClass::Nan ? FaultKind::Nan : FaultKind::Inf;
  finding.result = example_of(value);
  return finding;
}

/// Whether an Inf from this primitive is the true result, and not an overflow.
bool is_pole(Primitive primitive, const std::vector<double>& operands) {
  using enum Primitive;
  if (primitive == Divide) return operands.size() < 2 || operands[1] == 0;
  if (primitive == Power) return !operands.empty() && operands[0] == 0;
  return primitive == Atanh || primitive == Log || primitive == Log1p || primitive == Log2 ||
         primitive == Log10;
}

std::optional<double> exact_result(Primitive primitive, const std::vector<double>& operands) {
  if (operands.empty()) return std::nullopt;
  if (primitive == Primitive::Cast) return operands[0];
  const Bits bits =
      evaluate(primitive, float64, to_bits(operands.front(), float64), to_bits(operands.back(), float64));
  const double exact = real_value(bits, float64);
  return std::isfinite(exact) ? std::optional(exact) : std::nullopt;
}

/// A `Place` with its own copies of what that points to.
class KeptPlace {
 public:
  explicit KeptPlace(const Place& place)
      : place_(place), site_(*place.site), shape_(*place.shape), label_(place.label) {
    if (place.in_kernel != nullptr) in_kernel_ = *place.in_kernel;
  }

  Place get() const {
    Place place = place_;
    place.site = &site_;
    place.shape = &shape_;
    place.label = label_;
    place.in_kernel = in_kernel_ ? &*in_kernel_ : nullptr;
    return place;
  }

 private:
  Place place_;
  Site site_;
  Shape shape_;
  std::string label_;
  std::optional<KernelFinding> in_kernel_;
};

std::size_t origin_of(std::initializer_list<std::string_view> names, int line) {
  auto origin = static_cast<std::size_t>(line);
  for (const std::string_view name : names) origin = origin * 31 + std::hash<std::string_view>()(name);
  return origin;
}

std::size_t origin_at(const Site& site, std::string_view source) {
  const auto view = [](const char* name) { return std::string_view(name != nullptr ? name : ""); };
  return origin_of({view(site.op), view(site.node), view(site.where.file), source}, site.where.line);
}

Finding describe_birth(const Place& place, ValueClass result, const std::vector<double>& operands) {
  Finding finding = finding_for(place, result);
  if (result != ValueClass::Nan) {
    finding.overflowed = !place.primitive || !is_pole(*place.primitive, operands);
    if (finding.overflowed && place.primitive) finding.exact = exact_result(*place.primitive, operands);
  }
  if (const NarrowType* narrow = narrow_type_cast_by(place.site->id)) {
    finding.foreign_dtype = narrow->name;
    finding.exact = Magnified::original(finding.exact);
  }
  finding.operands = operands;
  finding.hint = hint_for(finding, place.site->id, place.primitive);
  if (place.primitive == Primitive::Multiply && finding.operands.size() == 2) {  // How a square is computed.
    if (place.site->id == OperationId::Pow) finding.operands.back() = 2;
    if (place.site->id == OperationId::Square) finding.operands.pop_back();
  }
  if (place.primitive == Primitive::Cast) finding.operands.clear();  // `exact` says it.
  return finding;
}

std::shared_ptr<const Birth> birth_at(const Place& place, ValueClass result,
                                      std::function<Finding()> describe) {
  const Site& site = *place.site;
  return std::make_shared<Birth>(Birth{std::move(describe), place.age(), origin_at(site, ""),
                                       site.allows_nonfinite, place.inner, result == ValueClass::Nan});
}

}  // namespace

/// Its names are interned.
struct Trail::Link {
  const char* op;
  const char* node;
  Location where;
  Shape index;
  ValueClass value;
  Age age = {};
  int statement = ir::no_site;
  std::shared_ptr<const Link> previous = nullptr;
};

double example_of(ValueClass value) {
  if (value == ValueClass::Nan) return std::numeric_limits<double>::quiet_NaN();
  return (value == ValueClass::PlusInf ? 1 : -1) * std::numeric_limits<double>::infinity();
}

ValueClass classify(double value) {
  if (std::isnan(value)) return ValueClass::Nan;
  return std::isfinite(value) ? ValueClass::Finite : value > 0 ? ValueClass::PlusInf : ValueClass::MinusInf;
}

Finding finding_at(const Place& place) {
  const Site& site = *place.site;
  Finding finding;
  finding.op = or_empty(site.op);
  finding.node = or_empty(site.node);
  finding.shape = *place.shape;
  finding.index = unravel(place.element, finding.shape);
  finding.dtype = place.dtype;
  finding.file = or_empty(site.where.file);
  finding.line = site.where.line;
  finding.function = or_empty(site.where.function);
  finding.scopes = site.scope_names();
  if (site.stack) finding.stack = site.stack->user_frames();
  finding.rank = rank_among_several();
  finding.label = place.label;
  finding.kernel = place.kernel;
  finding.kernel_count = place.kernel_count;
  if (place.in_kernel != nullptr) finding.in_kernel = *place.in_kernel;
  return finding;
}

Trail Trail::born(const Place& place, ValueClass result, std::vector<double> operands) {
  Trail trail;
  trail.birth_ = birth_at(place, result, [kept = KeptPlace(place), result, operands = std::move(operands)] {
    return describe_birth(kept.get(), result, operands);
  });
  return trail;
}

Trail Trail::given(const Place& place, ValueClass value, std::string source, bool intended) {
  const std::size_t origin = origin_at(*place.site, source);
  const auto describe = [kept = KeptPlace(place), value, source = std::move(source)] {
    Finding finding = finding_for(kept.get(), value);
    finding.op.clear();
    finding.node.clear();
    finding.source = source;
    finding.label.clear();
    finding.kernel = finding.kernel_count = 0;
    return finding;
  };
  Trail trail;
  trail.birth_ = std::make_shared<Birth>(Birth{.describe = describe,
                                               .age = place.site->where.file != nullptr ? place.age() : Age(),
                                               .origin = origin,
                                               .intended = intended || place.site->allows_nonfinite,
                                               .is_data = true});
  return trail;
}

Trail Trail::received(const SentTrail& sent) {
  const Finding& finding = sent.finding;
  const std::size_t origin =
      origin_of({finding.op, finding.node, finding.file, finding.source}, finding.line);
  Trail trail;
  trail.birth_ = std::make_shared<Birth>(Birth{.describe = [finding] { return finding; },
                                               .age = sent.age,
                                               .origin = origin,
                                               .intended = sent.intended,
                                               .is_data = !finding.source.empty()});
  for (const ChainLink& link : finding.chain)
    trail.append({intern(link.op),
                  intern(link.node),
                  {intern(link.file), link.line},
                  link.index,
                  classify(link.value)});
  trail.links_left_out_ = finding.links_left_out;
  trail.computed_ = sent.computed;
  trail.is_guess = sent.is_guess;
  return trail;
}

SentTrail Trail::sent() const {
  return {finding(""), birth_->age, birth_->intended, computed_, is_guess || was_guess};
}

void Trail::append(Link link) {
  link.previous = std::move(last_);
  last_ = std::make_shared<Link>(std::move(link));
  ++length_;
}

/// Those at the two ends, in order.
std::vector<const Trail::Link*> Trail::links() const {
  std::vector<const Link*> links;
  for (const Link* link = last_.get(); link != nullptr; link = link->previous.get()) links.push_back(link);
  std::ranges::reverse(links);
  if (length_ > 2 * links_at_each_end)
    links.erase(links.begin() + links_at_each_end, links.end() - links_at_each_end);
  return links;
}

void Trail::pass(const Place& place, ValueClass result) {
  if (birth_->intended) return;  // It is never reported.
  const Site& site = *place.site;
  computed_ = computed_ || !place.primitive || !info(*place.primitive).moves;
  const Age age = place.age();
  if (is_at_birth() && !birth_->is_data && place.statement == ir::no_site && age == birth_->age) {
    if (!birth_->inner) return;
    // To the user a composite is one operation, so a birth inside is a birth of its result.
    const auto describe = [kept = KeptPlace(place), result, describe_inner = birth_->describe] {
      Finding outer = describe_birth(kept.get(), result, {});
      outer.overflowed = result != ValueClass::Nan && describe_inner().overflowed;
      outer.hint = hint_for(outer, kept.get().site->id, std::nullopt);
      return outer;
    };
    birth_ = birth_at(place, result, place.inner ? birth_->describe : std::function(describe));
    return;
  }
  if (!is_at_birth() && age == last_->age && place.statement == last_->statement) {
    last_ = std::shared_ptr(last_->previous);
    --length_;
  } else if (length_ > 8 * links_at_each_end) {
    const std::vector<const Link*> ends = links();
    const std::shared_ptr<const Link> whole = std::move(last_);
    links_left_out_ += std::exchange(length_, 0) - std::ssize(ends);
    for (const Link* link : ends) append(*link);
  }
  Shape index = unravel(place.element, *place.shape);
  if (place.has_channels_moved) std::rotate(index.begin() + 1, index.end() - 1, index.end());
  append({site.op, site.node, site.where, std::move(index), result, age, place.statement});
}

Finding Trail::finding(std::string harm) const {
  Finding finding = birth_->describe();
  finding.chain.clear();
  for (const Link* link : links()) {
    finding.chain.push_back({or_empty(link->op), or_empty(link->node), link->index, example_of(link->value),
                             or_empty(link->where.file), link->where.line});
  }
  finding.links_left_out = links_left_out_ + length_ - std::ssize(finding.chain);
  finding.harm = std::move(harm);
  return finding;
}

}  // namespace pellucid::blame
