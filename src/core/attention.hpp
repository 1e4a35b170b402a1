// Attention as one Call: everything between its two products, in a form from which a device writes a kernel.
//
// The Call's first operands are the queries, the keys and the values, as [batch axes..., rows, width].
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/layout.hpp"
#include "core/scalar_math.hpp"

namespace pellucid {

/// Every step rounds to its dtype, as it would by itself.
struct AttentionForm {
  enum Matrix : std::uint8_t { Queries, Keys, Values };

  /// What happens to the elements of a matrix as they are read: `(x + bias) * factor`.
  struct Prologue {
    int bias = -1;  ///< An operand with the matrix's shape, and the same in each row.
    std::optional<Bits> factor = std::nullopt;
  };

  /// Cast, Tanh, or Multiply or Divide by a number.
  struct Scaling {
    Primitive primitive = Primitive::Cast;
    DType dtype = float32;
    double number = 0;
  };

  /// A value for each query and key. The score is only ever added to, chosen or widened.
  struct Term {
    enum class Kind : std::uint8_t { Score, Constant, Load, Position, Apply };

    Kind kind = Kind::Score;
    DType dtype = float32;
    Primitive primitive = Primitive::Add;
    std::vector<int> terms = {};  ///< Earlier ones, to which the primitive is applied.
    Bits bits = 0;                ///< Of a constant.
    int operand = -1;             ///< That is loaded.
    Layout layout = {};  ///< Over [batch axes..., queries, keys]: where to load, or the position itself.
  };

  std::array<Prologue, 3> prologues;
  DType product_dtype = float32;  ///< Of the queries times the keys.
  std::vector<Scaling> scalings;
  std::vector<Term> terms;   ///< The first is the scaled score.
  int masked = 0;            ///< The term that goes into the softmax.
  int row_is_kept = -1;      ///< A term that is the same for all keys. Where it is false, the weights are 0.
  bool zeroes_nans = false;  ///< So are those that the softmax makes NaN.
  Layout result;             ///< Over [batch axes..., queries, width].
};

/// What a device's attention tells of the NaNs and Infs that it met, each by clearing a bit of one word.
/// An -Inf that a mask gives is none of these.
enum class Sign : std::uint8_t {
  InResult = 1,
  InScores = 2,   ///< Before the masks.
  InMasks = 4,    ///< Born while a mask was made or added.
  InWeights = 8,  ///< That `zeroes_nans` has dropped.
};

}  // namespace pellucid
