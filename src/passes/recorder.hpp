// Emits the code that writes fault records, and hands out their places in the fault buffer.
#pragma once

#include <functional>
#include <vector>

#include "ir/builder.hpp"
#include "passes/records.hpp"

namespace pellucid::passes {

class Recorder {
 public:
  using Pieces = std::vector<ir::Value>;  ///< Each a uint32.

  Recorder(ir::Builder& build, RecordLayout& layout) : build_(build), layout_(layout) {}

  const RecordLayout& layout() const { return layout_; }
  /// The position of that many fresh words.
  int reserve(int words);

  /// Emits a loop over the active lanes of an element (its operands translated), to run in those where
  /// `condition` holds. `body` is given the lane, and may call `write`.
  void for_each_lane_if(ir::Value condition, const ir::Instruction& element,
                        const std::function<void(ir::Value)>& body);

  /// If `condition` holds and no lower element has the record at `position`, writes the payload there.
  /// Reading first keeps an array full of NaN from contending for one word.
  void write(ir::Value condition, ir::Value position, const std::function<Pieces()>& payload);

  /// Appends the two pieces of an int64 or a uint64.
  void add_number(Pieces& pieces, ir::Value number);

 private:
  ir::Builder& build_;
  RecordLayout& layout_;
  int records_ = -1;
  int alarm_ = -1;
  ir::Value shifted_key_ = ir::none;
};

}  // namespace pellucid::passes
