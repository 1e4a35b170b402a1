// The operations that an analysis or a device needs to recognise, and a table of what each is.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/layout.hpp"
#include "pellucid/dtype.hpp"

namespace pellucid {

enum class OperationId : std::uint8_t {
  Other,
  Astype,
  Pow,
  Square,
  Matmul,        ///< A library gets [batch, rows, columns] operands, with any strides.
                 ///< Attribute: whether halves give float32.
  Argsort,       ///< Stable, along the last axis, with NaN as the largest. Attribute: whether it descends.
  Sort,          ///< Likewise, giving the elements themselves.
  Searchsorted,  ///< (table, keys). Attribute: whether a key goes after its equals.
  /// (flags, ends): the positions of the true flags. For each `compacted_block` of them, `ends` has how many
  /// are true up to its end. Attribute: how many in all.
  Compact,
  Conv,  ///< See convolution.hpp.
  /// Likewise, of int16 from -255 to 255, to int32 and with no bias. The depth is even, and each two
  /// neighbours along it lie together in the filter: [groups, blocks, taps, depth / 2, block, 2].
  ByteConv,
  /// (x [m, codes in a byte, blocks, bytes], uint8 [n, blocks, bytes], scales [n, blocks], [zero points]).
  CodedMatmul,
  Sigmoid,
  Silu,
  Softplus,
  Gelu,          ///< Attribute: whether it is the form with tanh.
  Softmax,       ///< Attributes: the axes.
  LogSoftmax,    ///< Likewise.
  LayerNorm,     ///< (x, [weight], [bias]). Attributes: epsilon, whether there is a weight, and the axes.
  EmptyAverage,  ///< A mean, a variance or a standard deviation of no elements.
  OvercorrectedVariance,  ///< One of some elements, whose correction leaves no degree of freedom.
  // Casts to the float8 types of narrow_types.hpp.
  ToE4M3,
  ToE4M3Fnuz,
  ToE5M2,
  ToE5M2Fnuz,
  ToE8M0,
  // Only plans have these. See graph/merging.hpp.
  BiasedMatmul,  ///< (a, b, a dense row that is added to each row before the one rounding).
  Attention,     ///< See attention.hpp.
};

inline constexpr std::int64_t compacted_block = 2048;

inline bool is_convolution(OperationId id) { return id == OperationId::Conv || id == OperationId::ByteConv; }

enum class Family : std::uint8_t {
  Other,
  Conversion,
  Narrowing,
  Power,
  Product,
  Ordering,
  Activation,
  Softmax,
  Norm
};

struct OperationInfo {
  OperationId id;
  const char* name;
  Family family;
};

inline const OperationInfo& info(OperationId id) {
  using enum OperationId;
  static constexpr auto table = [] {
    constexpr std::array rows = std::to_array<OperationInfo>({
        {Other, "call", Family::Other},
        {Astype, "astype", Family::Conversion},
        {Pow, "pow", Family::Power},
        {Square, "square", Family::Power},
        {Matmul, "matmul", Family::Product},
        {Argsort, "argsort", Family::Ordering},
        {Sort, "sort", Family::Other},
        {Searchsorted, "searchsorted", Family::Ordering},
        {Compact, "nonzero", Family::Ordering},
        {Conv, "conv", Family::Product},
        {ByteConv, "conv", Family::Product},
        {CodedMatmul, "matmul", Family::Product},
        {Sigmoid, "sigmoid", Family::Activation},
        {Silu, "silu", Family::Activation},
        {Softplus, "softplus", Family::Activation},
        {Gelu, "gelu", Family::Activation},
        {Softmax, "softmax", Family::Softmax},
        {LogSoftmax, "log_softmax", Family::Softmax},
        {LayerNorm, "layer_norm", Family::Norm},
        {EmptyAverage, "mean", Family::Other},
        {OvercorrectedVariance, "var", Family::Other},
        {ToE4M3, "astype", Family::Narrowing},
        {ToE4M3Fnuz, "astype", Family::Narrowing},
        {ToE5M2, "astype", Family::Narrowing},
        {ToE5M2Fnuz, "astype", Family::Narrowing},
        {ToE8M0, "astype", Family::Narrowing},
        {BiasedMatmul, "matmul", Family::Product},
        {Attention, "attention", Family::Other},
    });
    std::array by_id = rows;
    for (const OperationInfo& row : rows) by_id.at(static_cast<std::size_t>(row.id)) = row;
    return by_id;
  }();
  return table.at(static_cast<std::size_t>(id));
}

struct AttentionForm;

/// One use of such an operation: all that a device is told when it is asked whether it has a routine for it.
struct CallSignature {
  struct Operand {
    DType dtype;
    Layout layout;  ///< In its buffer.
  };

  OperationId id = OperationId::Other;
  std::vector<double> attributes = {};
  std::vector<Operand> operands = {};
  DType dtype = float32;  ///< Of the result, which is row-major and not empty.
  Shape shape = {};
  std::shared_ptr<const AttentionForm> attention = nullptr;
};

}  // namespace pellucid
