#include "blame/sources.hpp"

#include "core/convolution.hpp"

namespace pellucid::blame {
namespace {

/// The part of an operand that has `index` along each of its `axes`.
Source part_of(const CallSignature& call, std::size_t operand,
               std::initializer_list<std::pair<std::size_t, std::int64_t>> indices) {
  Layout layout = call.operands[operand].layout;
  for (const auto& [axis, index] : indices) {
    layout.offset += index * layout.strides[axis];
    layout.shape[axis] = 1;
  }
  return {operand, std::move(layout)};
}

std::vector<Source> sources_of_product(const CallSignature& call, std::int64_t element) {
  const Shape& left = call.operands[0].layout.shape;
  const Shape index = unravel(element, {left[0], left[1], call.operands[1].layout.shape[2]});
  std::vector sources = {part_of(call, 0, {{0, index[0]}, {1, index[1]}}),
                         part_of(call, 1, {{0, index[0]}, {2, index[2]}})};
  if (call.operands.size() > 2) sources.push_back(part_of(call, 2, {{0, index[2]}}));
  return sources;
}

std::vector<Source> sources_of_coded_product(const CallSignature& call, std::int64_t element) {
  std::vector<Source> sources;
  for (std::size_t operand = 0; operand < call.operands.size(); ++operand)
    sources.push_back(part_of(call, operand, {{0, unravel(element, call.shape)[operand == 0 ? 0 : 1]}}));
  return sources;
}

/// Every weight of the output counts, since those over a pad are multiplied by its zeros.
std::vector<Source> sources_of_convolution(const CallSignature& call, std::int64_t element) {
  const Convolution convolution = Convolution::from(call.attributes);
  const Shape index = unravel(element, call.shape);
  const std::int64_t group = index.back() / convolution.width;
  const std::int64_t output = index.back() % convolution.width;

  const Layout filter = convolution.filter_layout();
  const std::int64_t first = group * filter.strides[0] + output / convolution.block * filter.strides[1] +
                             output % convolution.block * filter.strides[2];
  const Layout weights{{filter.shape[3], filter.shape[4]}, {filter.strides[3], filter.strides[4]}, first};
  std::vector<Source> sources = {{0, convolution.window_of(index)}, {1, weights}};
  if (call.operands.size() > 2) sources.push_back(part_of(call, 2, {{0, index.back()}}));
  return sources;
}

}  // namespace

std::vector<Source> sources_of(const CallSignature& call, std::int64_t element) {
  if (call.id == OperationId::Conv) return sources_of_convolution(call, element);
  if (call.id == OperationId::CodedMatmul) return sources_of_coded_product(call, element);
  if (info(call.id).family == Family::Product) return sources_of_product(call, element);
  std::vector<Source> sources;
  for (std::size_t operand = 0; operand < call.operands.size(); ++operand)
    sources.push_back(part_of(call, operand, {}));
  return sources;
}

}  // namespace pellucid::blame
