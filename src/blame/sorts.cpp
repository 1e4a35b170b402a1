// The lineage of what a routine has sorted. The sort is stable and puts the bad elements at the ends of a
// row, so the place of each follows from the classes of those in its row.
#include <algorithm>
#include <mutex>

#include "blame/blame.hpp"

namespace pellucid::blame {
namespace {

class Sorted final : public Lineage {
 public:
  Sorted(LineageRef operand, const CallSignature& call)
      : operand_(std::move(operand)), length_(call.shape.back()), descends_(call.attributes[0] != 0) {
    summary = operand_->summary;
  }

  Causes explain(Walk& walk, const Question& question) const override {
    const std::int64_t place = question.element % length_;
    const std::shared_ptr<const Row> row = row_from(walk, question.element - place);
    if (!row->is_exact) return summary[question.value];
    const std::vector<std::int64_t>& members = row->of(question.value);
    const std::int64_t rank = place - first_place(*row, question.value);
    if (rank < 0 || rank >= std::ssize(members))
      return question.is_known ? summary[question.value] : Causes();
    return walk.ask(operand_.get(), {members[rank], question.value});
  }

  bool list(std::vector<std::int64_t>& /*elements*/, std::size_t /*most*/) const override { return false; }

 private:
  struct Row {
    std::int64_t first = 0;
    bool is_exact = true;
    /// The operand's elements of each class, in order.
    std::array<std::vector<std::int64_t>, passes::value_classes> members = {};

    const std::vector<std::int64_t>& of(ValueClass value) const {
      return members[static_cast<std::size_t>(value)];
    }
  };

  std::int64_t first_place(const Row& row, ValueClass value) const {
    const std::int64_t count = std::ssize(row.of(value));
    const std::int64_t above = value == ValueClass::MinusInf  ? length_ - count
                               : value == ValueClass::PlusInf ? std::ssize(row.of(ValueClass::Nan))
                                                              : 0;
    return descends_ ? above : length_ - above - count;
  }

  /// A walk asks about one row's elements in turn, so the last row is kept.
  std::shared_ptr<const Row> row_from(Walk& walk, std::int64_t first) const {
    const std::lock_guard held(mutex_);
    if (last_ && last_->first == first) return last_;
    const auto row = std::make_shared<Row>(Row{.first = first});
    const auto examine = [&](std::int64_t element) {
      for (const ValueClass value : bad_classes) {
        const Causes causes = walk.ask(operand_.get(), {element, value, false});
        if (causes.empty()) continue;
        row->members[static_cast<std::size_t>(value)].push_back(element);
        row->is_exact = row->is_exact && causes.has_certain();
      }
    };
    if (std::vector<std::int64_t> listed; operand_->list(listed, static_cast<std::size_t>(length_))) {
      std::erase_if(listed,
                    [&](std::int64_t element) { return element < first || element >= first + length_; });
      std::ranges::sort(listed);
      listed.erase(std::ranges::unique(listed).begin(), listed.end());
      std::ranges::for_each(listed, examine);
    } else {
      for (std::int64_t at = 0; at < length_ && row->is_exact; ++at) examine(first + at);
    }
    if (!walk.is_spent()) last_ = row;
    return row;
  }

  LineageRef operand_;
  std::int64_t length_;
  bool descends_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Row> last_;
};

}  // namespace

void follow_sort(Blame& blame, const LaunchPlaces& places, int item) {
  const schedule::Item& sort = places.item(item);
  if (const LineageRef& operand = blame.lineage(sort.inputs[0]))
    blame.set_lineage(item, std::make_shared<Sorted>(operand, sort.call()->signature), {sort.inputs[0]}, 0);
}

}  // namespace pellucid::blame
