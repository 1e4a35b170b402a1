// The way from the birth of a NaN or an Inf to one bad element. A walk makes many and reports few, so trails
// share their links, and a birth is put into words only when it is asked for.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/records.hpp"
#include "core/primitive.hpp"
#include "core/site.hpp"
#include "pellucid/fault.hpp"

namespace pellucid::blame {

using passes::ValueClass;

inline constexpr std::array bad_classes = {ValueClass::Nan, ValueClass::PlusInf, ValueClass::MinusInf};
ValueClass classify(double value);
double example_of(ValueClass value);

/// When an operation happened, as numbers from `next_operation`. The less is the older.
struct Age {
  std::uint64_t call = 0;    ///< Of the operation, or of the compiled function that it was replayed in.
  std::uint64_t within = 0;  ///< Then, of the operation as it was recorded.
  friend auto operator<=>(const Age&, const Age&) = default;
};

/// One element of one operation's result.
struct Place {
  const Site* site = nullptr;
  const Shape* shape = nullptr;
  DType dtype = float32;
  std::int64_t element = 0;
  bool inner = false;  ///< A step inside a composite.
  /// What computed it, unless a library or a reduction did.
  std::optional<Primitive> primitive = std::nullopt;
  int kernel = 0;
  int kernel_count = 0;
  std::string_view label = {};  ///< Of the launch.
  const KernelFinding* in_kernel = nullptr;
  /// A chain leaves out the steps of one operation, but shows a statement of a user's kernel that has its
  /// site here.
  int statement = ir::no_site;
  std::uint64_t replayed_at = 0;    ///< As in a `Run`.
  bool has_channels_moved = false;  ///< As in a `graph::Recipe`. Such a step only copies, so it is no birth.

  Age age() const { return replayed_at == 0 ? Age{site->operation} : Age{replayed_at, site->operation}; }
};

/// A finding that says where `place` is, and nothing yet about what happened there.
Finding finding_at(const Place& place);

struct Birth {
  std::function<Finding()> describe;
  Age age;
  std::size_t origin = 0;  ///< Equal for the births that a report counts as one: those of a line's operation.
  bool intended = false;
  bool inner = false;
  bool is_nan = false;
  bool is_data = false;
};

/// All of a trail, for sending it to another process.
struct SentTrail {
  Finding finding;
  Age age;
  bool intended = false;
  bool computed = false;
  bool is_guess = false;
};

class Trail {
 public:
  static Trail born(const Place& place, ValueClass result, std::vector<double> operands = {});
  /// A value that was bad when it came in, from what a report is to call `source`. If no line of the program
  /// brought it in, it is older than any operation.
  static Trail given(const Place& place, ValueClass value, std::string source, bool intended);
  /// One in an array that has no lineage. An Inf gets the benefit of the doubt.
  static Trail unseen(const Place& place, ValueClass value) {
    return given(place, value, "an array that nan-check did not see being made", value != ValueClass::Nan);
  }
  static Trail received(const SentTrail& sent);

  /// The value passes through another operation, which gives `result`.
  void pass(const Place& place, ValueClass result);
  void note_computed() { computed_ = true; }

  const Birth& birth() const { return *birth_; }
  bool is_at_birth() const { return last_ == nullptr; }
  /// Whether it is a fault for this value to be read or to decide something.
  bool can_harm() const { return !birth_->intended && (!birth_->is_data || computed_); }
  Finding finding(std::string harm) const;
  SentTrail sent() const;

  /// Its birth is real, and reaches the buffer, but nothing shows that it reaches this element.
  bool is_guess = false;
  /// It has been a guess, so its links need not be bad elements, nor lead to one another.
  bool was_guess = false;

 private:
  struct Link;

  void append(Link link);
  std::vector<const Link*> links() const;

  std::shared_ptr<const Birth> birth_;
  std::shared_ptr<const Link> last_;
  std::int64_t links_left_out_ = 0;
  int length_ = 0;
  bool computed_ = false;
};

}  // namespace pellucid::blame
