// What an instrumented kernel writes into its fault buffer, and where.
//
// The buffer is an array of 64-bit words that start as all ones. A record is a few words, each holding the
// element's key above a piece of the payload. Every word is written by an atomic minimum, so all of them end
// up coming from the lowest element, without a lock and whatever the order of the threads.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/primitive.hpp"
#include "ir/ir.hpp"

namespace pellucid::passes {

/// Two bits that describe a float.
enum class ValueClass : std::uint8_t { Finite, PlusInf, MinusInf, Nan };

/// A float that one `Op::Element` computes or uses.
struct TrackedValue {
  enum class Kind : std::uint8_t { Constant, Loaded, Imported, Computed };

  Kind kind = Kind::Computed;
  int site = ir::no_site;
  DType dtype = float32;
  Primitive primitive = Primitive::Cast;
  std::array<int, 2> operands = {-1, -1};  ///< Its float operands, as tracked values.
  /// Where its lowest birth is recorded, or 0. Payload: its class, then the two operands.
  int birth_record = 0;
};

/// A place where a bad value leaves the element or does something. It has a record for each origin and
/// variant. Payload: the class of every tracked value, then two numbers: the operands of a computed origin,
/// or the position of a loaded one.
struct Sink {
  enum class Kind : std::uint8_t { Store, Escape, Decision, Watch };
  /// The origin's class less one, or `turned` for an Inf that became a NaN on the way.
  static constexpr int variants = 4;
  static constexpr int turned = 3;

  Kind kind = Kind::Store;
  int site = ir::no_site;
  int value = 0;         ///< It and its origins are tracked values.
  int first_origin = 0;  ///< The origins that can reach it lie between this and `value`.
  int first_record = 0;
};

/// Payload: the bad index.
struct IndexCheck {
  int site = ir::no_site;
  int axis = 0;  ///< Which of that site's checks it is.
  int record = 0;
};

struct ElementRecords {
  static constexpr int classes_per_piece = 16;

  std::vector<TrackedValue> values;
  std::vector<Sink> sinks;
  std::vector<IndexCheck> index_checks;

  int class_pieces() const {
    return (static_cast<int>(values.size()) + classes_per_piece - 1) / classes_per_piece;
  }
};

/// Payloads are counted in pieces of 32 bits. A number takes two: an int64, or a float as a double's bits.
struct RecordLayout {
  static constexpr int number_pieces = 2;
  static constexpr int birth_pieces = 1 + 2 * number_pieces;

  std::vector<ElementRecords> elements;
  /// 32, or 16 when keys need more than 32 bits.
  int payload_bits = 32;
  /// Word 0 is cleared when any record is written. With no words, the kernel takes no fault buffer.
  int words = 0;

  int words_for(int pieces) const { return pieces * 32 / payload_bits; }
  int sink_words(const ElementRecords& element) const {
    return words_for(element.class_pieces() + 2 * number_pieces);
  }
};

}  // namespace pellucid::passes
