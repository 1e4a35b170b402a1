// How a GPU deals out one attention. A group of threads takes a tile of queries, and walks along the keys a
// tile at a time with a running softmax, so the scores are never in memory. There are up to three kernels:
//
//   survey   finds the range of the mask in each tile and the size of the keys, so that tiles can be left out
//   attend   does the work
//   combine  joins the results, if the keys were split among several groups to keep the device busy
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/attention.hpp"
#include "device/backend.hpp"

namespace pellucid::device {

/// The widest head that the kernels keep in registers.
inline constexpr std::int64_t widest_head = 256;

/// Whether a GPU's kernels can count that far, and hold such heads.
bool fits_tiles(const CallSignature& call);

class AttentionTiles {
 public:
  /// Elements that a kernel reads or writes, over [batch axes..., rows, columns].
  struct Strided {
    DType dtype;
    Layout layout;  ///< An axis of one element has a stride of 0.

    std::int64_t row_stride() const { return *(layout.strides.end() - 2); }
    /// Its rows can be read `count` elements at a time.
    bool has_runs_of(std::int64_t count) const;
  };

  explicit AttentionTiles(CallSignature call);

  /// Chooses all that follows from the size of a tile. `wanted_groups` would fill the device.
  void cut(int tile_rows, int tile_keys, std::int64_t wanted_groups);

  /// The arrays, each as its address or first position and its strides; then the batch axes' extents for all,
  /// for the mask and for the keys; then eight counts, the two parts of the scratch memory, the
  /// `SignArgument`s and the `numbers`. The CUDA text has them as a struct.
  std::vector<std::uint64_t> arguments(std::span<const Address> operands, Address result) const;
  std::size_t argument_count() const {
    return arguments(std::vector<Address>(call.operands.size() + 1 + SignArguments), 0).size();
  }

  const AttentionForm& form() const { return *call.attention; }
  int result_array() const { return static_cast<int>(call.operands.size()); }
  /// Of a term that is loaded, or is a position.
  int array_of(int term) const;
  /// Where among the numbers a factor, a scaling or a constant term is.
  static int number_of_factor(int matrix) { return matrix; }
  static int number_of_scaling(int scaling) { return 3 + scaling; }
  int number_of_term(int term) const {
    return number_of_scaling(static_cast<int>(form().scalings.size())) + term;
  }

  std::int64_t survey_groups() const;
  std::int64_t attend_groups() const { return batches * row_tiles * parts; }
  std::size_t scratch_bytes() const;

  CallSignature call;
  std::vector<Strided> arrays;         ///< The Call's operands, its result, and then the positions.
  std::vector<std::uint64_t> numbers;  ///< The floats as float32, but the factors as halves.
  int axes;
  std::int64_t queries, keys, width, value_width;
  /// The last batch axis shares its keys and has few queries, so its heads are taken as more rows.
  bool packs_heads = false;
  std::int64_t batches, rows;  ///< With that in mind.

  int tile_rows = 0, tile_keys = 0;
  std::int64_t row_tiles = 0, key_tiles = 0;
  bool is_surveyed = false;
  std::int64_t parts = 1;

 private:
  /// The batch axes, with 1 for those along which none of these arrays varies.
  Shape extents_of(std::span<const int> some) const;

  Shape mask_extents_, key_extents_;
  bool mask_varies_by_row_ = false;
};

}  // namespace pellucid::device
