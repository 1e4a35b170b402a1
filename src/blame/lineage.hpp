// Where the NaNs and Infs in a buffer came from. A lineage holds what one launch saw, and the lineages of its
// inputs. Nothing is traced until an element may do harm; then a walk goes back from that element alone.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "blame/causes.hpp"

namespace pellucid::blame {

class Walk;

struct Question {
  std::int64_t element = 0;
  ValueClass value = ValueClass::Nan;
  /// The element has been seen to be of that class. Otherwise the question is also whether it is.
  bool is_known = true;
};

class Lineage {
 public:
  virtual ~Lineage() = default;

  /// No causes mean that it is not of that class, as far as the check saw. Ask through `Walk::ask`.
  virtual Causes explain(Walk& walk, const Question& question) const = 0;
  /// Whether a kernel saw the element with that class. It is quick, and so may miss some.
  virtual bool has_seen(std::int64_t /*element*/, ValueClass /*value*/) const { return false; }
  /// Appends the elements that may be bad, or says that they are not known or would be more than `most`.
  virtual bool list(std::vector<std::int64_t>& elements, std::size_t most) const = 0;

  Summary summary;
  int depth = 1;           ///< The most lineages that a walk may pass through from here.
  std::size_t weight = 0;  ///< Roughly the bytes that the heaviest such way keeps alive.
};

/// Null stands for a buffer that is all finite.
using LineageRef = std::shared_ptr<const Lineage>;

/// A buffer's place for its lineage, which is known only once the run that makes it has been waited for.
struct History {
  LineageRef lineage;
};

/// What a search through lineages remembers, and may still spend. Once it is spent, summaries answer.
class Walk {
 public:
  explicit Walk(std::int64_t steps) : steps_left_(steps) {}

  Causes ask(const Lineage* lineage, const Question& question);

  void spend(std::int64_t steps) { steps_left_ -= steps; }
  void limit_to(std::int64_t steps) { steps_left_ = std::min(steps_left_, steps); }
  bool is_spent() const { return steps_left_ <= 0; }

  /// What `find` gives, which is remembered if it took long. `subject` must outlive the walk.
  template <class Find>
  Causes remember(const void* subject, std::int64_t element, std::int64_t variant, const Find& find) {
    const Key key{subject, element, variant};
    if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
    const std::int64_t before = steps_left_;
    Causes causes = find();
    if (before - steps_left_ > quick_steps) keep(key, causes);
    return causes;
  }

  /// Faults that have been entered already, so the ways to them need not be found again.
  Causes reported;

 private:
  static constexpr std::int64_t quick_steps = 8;

  struct Key {
    const void* subject;
    std::int64_t element;
    std::int64_t variant;
    friend bool operator==(const Key&, const Key&) = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const;
  };

  void keep(const Key& key, const Causes& causes);

  std::int64_t steps_left_;
  std::unordered_map<Key, Causes, KeyHash> answers_;
};

/// A set of elements, with a bit for each.
class Bitmap {
 public:
  Bitmap() = default;
  explicit Bitmap(std::vector<std::uint64_t> words) : words_(std::move(words)) {}

  void set(std::int64_t element);
  bool has(std::int64_t element) const {
    const auto word = static_cast<std::size_t>(element / 64);
    return word < words_.size() && (words_[word] >> element % 64 & 1) != 0;
  }
  /// The first from `element` on, or -1.
  std::int64_t next(std::int64_t element) const;
  /// As `Lineage::list`.
  bool list(std::vector<std::int64_t>& elements, std::size_t most) const;
  std::size_t bytes() const { return words_.size() * sizeof(std::uint64_t); }

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace pellucid::blame
