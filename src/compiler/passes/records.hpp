// What an instrumented kernel, fused or a user's, writes into its fault buffer and the evidence log, and
// where.
//
// The fault buffer is the launch's own array of 64-bit words, which start as all ones. A record is a few
// words, each holding a key above a piece of the payload. The key is the element's number, or in a user's
// kernel the thread's. Every word is written by an atomic minimum, so all of them end up coming from the
// lowest key, without a lock and whatever the order of the threads.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/ir/ir.hpp"

namespace pellucid::passes {

inline constexpr std::uint64_t blank_word = ~std::uint64_t{0};

/// One buffer of 64-bit words for all the launches on a device, in which each takes as much as it needs to
/// say which of its elements were bad. After this header come the entries, and then the bitmaps, which start
/// as zeros.
struct EvidenceLog {
  enum Word : std::uint8_t {
    Alarm,  ///< All ones, until any record is written.
    NextEntry,
    EntriesEnd,
    NextMap,
    MapsEnd,
    SpareMapsEnd,  ///< A bitmap that the host could do without must end before this.
    BornInf,       ///< Not 0 once an Inf in memory could be one that was not intended.
    header_words = 8,
  };
  /// A launch's entries form a list. The first word of each holds its key above the position of the one
  /// before.
  static constexpr int link_bits = 24;
  static constexpr std::uint64_t no_link = (std::uint64_t{1} << link_bits) - 1;
  /// Entries that the host could do without may fill this part of the room.
  static constexpr int spare_divisor = 4;
};

/// Records that have the same dtypes in their payloads, side by side.
struct RecordSet {
  int first = 0;  ///< The position of its first word.
  int slots = 0;
  std::vector<DType> payload = {};
};

/// Two bits that describe a float: whether it is not below +Inf, and whether it is not above -Inf.
enum class ValueClass : std::uint8_t { Finite = 0b00, PlusInf = 0b01, MinusInf = 0b10, Nan = 0b11 };
inline constexpr int value_classes = 4;

/// The records of births at one value of a fused kernel. Each has its own, so that none hides an overflow.
enum BirthSlot : std::uint8_t { NanBirth, InfFromZero, InfFromOthers, birth_slots };

/// A value that may be the origin of a NaN or an Inf, or lie on its way.
struct TrackedValue {
  enum class Kind : std::uint8_t {
    Constant,
    Loaded,
    Imported,  ///< From an earlier element, or a reduction.
    Computed,
    Choice,   ///< Not a float: the condition of the select that follows it, kept as its class.
    Zero,     ///< Not a float: whether the division or the power that follows it is at a pole, likewise.
    Integer,  ///< Not a float: the operand of a cast, or a position that depends on data.
    Placed,   ///< A float that a scatter writes or overwrites, once more, with its position as its operand.
  };
  Kind kind = Kind::Computed;
  int site = ir::no_site;
  DType dtype = float32;
  Primitive primitive = Primitive::Cast;
  std::array<int, 2> operands = {-1, -1};  ///< As tracked values, in a fused kernel.
  std::vector<DType> operand_dtypes = {};  ///< Of those that are recorded. A load's operand is its position.
  /// Of the births here: the operands, and then in a fused kernel the result's class, and in a user's the
  /// tag of the Inf that became a NaN, with a slot for each class.
  RecordSet records = {};

  bool is_input() const { return kind == Kind::Loaded || kind == Kind::Imported; }
  /// Where it is worse than its operands, an entry has them.
  bool has_events() const { return kind == Kind::Computed || operands[0] >= 0; }
};

/// A place where a bad value leaves the kernel or its element, or does something.
struct Sink {
  enum class Kind : std::uint8_t { Store, Escape, Decision, Watch };
  Kind kind = Kind::Store;
  int site = ir::no_site;
  bool only_nan = false;
  int value = 0;           ///< In a fused kernel.
  RecordSet records = {};  ///< In a user's kernel.
};

/// The origins and sinks of one `Op::Element`, or of a user's kernel.
struct FloatRecords {
  std::vector<TrackedValue> values;
  std::vector<Sink> sinks;
};

/// The dtype in which a record keeps an operand, in a word of that many bytes.
inline DType recorded_dtype(DType dtype, std::size_t bytes) {
  if (is_floating(dtype)) return bytes == 8 ? float64 : float32;
  return is_signed_integer(dtype) ? (bytes == 8 ? int64 : int32) : (bytes == 8 ? uint64 : uint32);
}

/// The classes of all the tracked values in one element of a fused kernel are its pattern. With its key, that
/// says where each of its bad values came from. A launch has a table of the patterns in which one reaches a
/// sink, and lists the first elements that have each. For the rest it sets a bit in the pattern's bitmap,
/// unless the host can tell them from the kernel's inputs.
///
/// An entry is the link, the number of the `Op::Element`, a word for each piece of the pattern, and two
/// operands for each event.
struct PatternTable {
  static constexpr int slots = 32;
  static constexpr int classes_per_piece = 16;
  /// A launch with no more words than this in a bitmap has one for any pattern, while there is room to spare.
  static constexpr int small_map_words = 256;

  /// From `RecordLayout::patterns` on.
  enum Word : std::uint8_t {
    LastEntry,
    FirstMap,    ///< Slot after slot from this position in the log.
    Flooded,     ///< Cleared once there are so many NaNs that the elements which they settle are passed over.
    StrayFlags,  ///< The inverse of the flags of all the patterns that found no slot.
    Identities,  ///< By slot: the number of the `Op::Element`, the pattern's flags, and 32 bits of its hash.
    LowestKeys = Identities + slots,
    Tickets = LowestKeys + slots,  ///< One less than the entries asked for, by slot and then for the strays.
    Unlisted = Tickets + slots + 1,  ///< Likewise: cleared if some element has no entry.
    words = Unlisted + slots + 1,
  };
  static constexpr int flag_bits = 8;
  enum Flag : std::uint8_t {
    HasBirth = 1,
    HasNan = 2,
    HasPosition = 4,
    HasSelect = 8,
    HasInput = 16,
    NeedsMap = 32,
    ListsMore = 64,
    ReachesSink = 128,
  };
};

struct IndexCheck {
  int site = ir::no_site;
  int axis = 0;       ///< Which of that site's checks it is.
  RecordSet records;  ///< Of the bad index.
};

/// Of an integer that is not the number it was made from.
struct RangeCheck {
  int site = ir::no_site;
  std::vector<DType> operand_dtypes;
  RecordSet records;  ///< Of the operands, and then the result.
};

struct ElementRecords {
  FloatRecords floats;
  DType operand_word = uint32;  ///< Holds the bits of any tracked value.
  int first_piece = 0;          ///< The position of the patterns in its slots of the table.
  /// The inputs whose NaNs may settle an element: they leave no room for a birth, and reach every sink.
  std::vector<int> settling_inputs;
  std::vector<IndexCheck> index_checks;
  std::vector<RangeCheck> range_checks;

  int pieces() const {
    return static_cast<int>(floats.values.size() + PatternTable::classes_per_piece - 1) /
           PatternTable::classes_per_piece;
  }
};

struct UserRecords;

struct RecordLayout {
  std::vector<ElementRecords> elements;
  std::shared_ptr<const UserRecords> user;  ///< For a user's kernel, which has no elements.
  /// The position of its `PatternTable`, or 0. With one, the kernel's last scalar is the words in a bitmap.
  int patterns = 0;
  /// The position of the word that it clears instead, if it only gives a sign; else 0.
  int sign = 0;
  /// 32, or 16 when keys need more than 32 bits.
  int payload_bits = 32;
  /// Word 0 is cleared when any other is written. With no words, the kernel takes no fault buffer and no log.
  int words = 0;

  int words_for(DType dtype) const { return (size_of(dtype) == 8 ? 64 : 32) / payload_bits; }
  int words_for(const std::vector<DType>& payload) const {
    int total = 0;
    for (const DType dtype : payload) total += words_for(dtype);
    return total;
  }
};

/// Of a bitmap with a bit for each key.
constexpr std::uint32_t map_words(std::int64_t keys) { return static_cast<std::uint32_t>(keys / 64 + 1); }

}  // namespace pellucid::passes
