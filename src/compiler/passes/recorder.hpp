// Emits the code that writes fault records and the evidence log, and hands out their places in the fault
// buffer.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/builder.hpp"
#include "compiler/passes/records.hpp"

namespace pellucid::passes {

class Recorder {
 public:
  Recorder(ir::Builder& build, RecordLayout& layout) : build_(build), layout_(layout) {}

  const RecordLayout& layout() const { return layout_; }
  /// The position of that many fresh words.
  int reserve(int words);
  RecordSet reserve(std::vector<DType> payload, int slots);
  /// The kernel's `PatternTable`, unless it has one.
  void reserve_patterns();

  /// Emits a loop over the active lanes of an element (its operands translated), to run if `condition` holds
  /// in any. `body` is given the lane, and within it the functions below act for that lane's element.
  void for_each_lane_if(ir::Value condition, const ir::Instruction& element,
                        const std::function<void(ir::Value)>& body);

  /// That loop with no condition, for a `body` that may ask for a second visit to its lane, so that costly
  /// work which is seldom needed can share its code.
  void visit_lanes(const ir::Instruction& element, const std::function<void(ir::Value)>& body);
  ir::Value is_second_visit() const { return second_visit_; }
  void visit_again();

  /// Outside those loops: from here on, the functions below act for the element numbered `key`.
  void act_for(ir::Value key);
  ir::Value key() const { return key_; }
  int buffer() const { return records_; }

  /// Unless it `is_fresh`, a GPU may give what the word held earlier in the launch.
  ir::Value read(ir::Value position, bool is_fresh = false);
  /// Whether a word that was read is blank, or a higher element's. Asking first keeps an array full of NaN
  /// from contending for one word.
  ir::Value would_win(ir::Value word);
  /// Whether a word passes a test that asks for an atomic on it. A GPU's copy of the word may be stale until
  /// its own multiprocessor has made one, but thousands of them at once would take long.
  ir::Value is_due(ir::Value position, const std::function<ir::Value(ir::Value)>& test);
  ir::Value is_lowest(ir::Value position) {
    return is_due(position, [&](ir::Value word) { return would_win(word); });
  }
  /// Writes one value of a payload, at `position` and in the words after it. The caller must raise the alarm.
  void write(ir::Value position, ir::Value value);
  /// Reserves a set of records for such a payload, and writes one of them unless this key or a lower one has.
  RecordSet record(int slots, ir::Value slot, const std::vector<ir::Value>& payload);
  /// Likewise in a set that has been reserved.
  void record(const RecordSet& set, ir::Value slot, const std::vector<ir::Value>& payload);
  /// Tells the host that the buffer is no longer blank.
  void raise_alarm();
  /// Clears a word and raises the alarm, in the least code.
  void give_sign(int position);
  /// A record with no payload.
  void write_key(ir::Value position);
  void clear(ir::Value position);
  /// Writes a word if it is still blank, and gives what it holds then.
  ir::Value claim(ir::Value position, ir::Value word);

  /// The positions are in the fault buffer.
  struct Entry {
    ir::Value last_entry;
    ir::Value tickets;  ///< Counts the entries asked for, until one is past the quota.
    ir::Value quota;
    ir::Value words;      ///< After the link.
    ir::Value is_needed;  ///< Else it may take only spare room.
  };
  int log() const { return log_; }
  /// Makes an entry in the log if it can, and has `fill` write its words from the position given.
  void append(const Entry& entry, const std::function<void(ir::Value)>& fill);
  /// If there is room for one of the launch's bitmaps, gives its position in the log to `use`.
  void take_bitmap(ir::Value first_map, ir::Value map, ir::Value words, ir::Value is_needed,
                   const std::function<void(ir::Value)>& use);
  void set_bit(ir::Value bitmap);
  /// The same within `visit_lanes`, for one of the launch's bitmaps that has been taken. Lanes that fall in
  /// one word share an atomic.
  void set_bit_soon(ir::Value map);
  ir::Value map_words() { return build_.parameter(map_words_); }
  ir::Value has_born_inf();
  void note_born_inf();

 private:
  /// Leaves the loop over lanes if `lane` is not active, and otherwise makes its key the current one.
  void enter_lane(ir::Value lane, const ir::Instruction& element);
  bool has_lanes(const ir::Instruction& element) const {
    return element.operands[1] != ir::none && build_.lanes() > 1;
  }

  ir::Value has_waiting_bits();
  /// Of a launch that has taken a bitmap.
  ir::Value first_map();
  void write_waiting_bits(bool with_neighbours);

  ir::Value word(std::uint64_t value) { return build_.constant(value, uint64); }
  ir::Value position_of(EvidenceLog::Word header) { return build_.constant(int{header}, uint32); }
  /// As a uint32.
  ir::Value header(EvidenceLog::Word which);
  ir::Value fetch(Primitive combine, int buffer, ir::Value position, ir::Value value);

  ir::Builder& build_;
  RecordLayout& layout_;
  int records_ = -1;
  int log_ = -1;
  int map_words_ = -1;  ///< A parameter.
  ir::Value key_ = ir::none;
  ir::Value shifted_key_ = ir::none;
  ir::Value next_visit_ = ir::none;  ///< A variable: twice the lane, plus one for its second visit.
  ir::Value second_visit_ = ir::none;
  bool visits_several_ = false;
  // Variables: the bits that are yet to be set, and their place in half words from the launch's first bitmap.
  ir::Value waiting_bits_ = ir::none;
  ir::Value waiting_place_ = ir::none;
};

}  // namespace pellucid::passes
