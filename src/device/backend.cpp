// The routines that every device has: products by its `multiply`, and orderings by kernels or on the host.
#include "device/backend.hpp"

#include "device/gpu_ordering.hpp"
#include "device/host_ordering.hpp"
#include "device/thin_convolution.hpp"

namespace pellucid::device {
namespace {

Routine product_routine(Backend& backend, const CallSignature& call) {
  const auto& [dtype, a] = call.operands[0];
  const Layout& b = call.operands[1].layout;
  const Capabilities& capabilities = backend.capabilities();
  if (a.shape.size() != 3 || !capabilities.multiplies(dtype) ||
      (call.dtype != dtype && !capabilities.wide_products))
    return {};
  const std::optional<Matrix> left = as_matrix(a);
  const std::optional<Matrix> right = as_matrix(b);
  if (!left || !right) return {};
  Product product{dtype, a.shape[0], a.shape[1], b.shape[2],         a.shape[2],
                  *left, *right,     0,          call.dtype != dtype};
  product.a.address = a.offset * size_of(dtype);
  product.b.address = b.offset * size_of(dtype);
  if (call.id == OperationId::BiasedMatmul) {
    product.bias = call.operands[2].layout.offset * size_of(dtype);
    if (!capabilities.biased_products || product.batch > 1 || *product.bias % 16 != 0) return {};
  }
  const auto run = [&backend, product](std::span<const Address> operands, Address result) {
    Product placed = product;
    if (placed.bias) *placed.bias += operands[2];
    placed.a.address += operands[0];
    placed.b.address += operands[1];
    placed.result = result;
    backend.multiply(placed);
  };
  return {.run = run, .expect = [&backend, product] { backend.expect(product); }};
}

/// For dense operands. A GPU's come to the host, and the result goes back.
Routine host_routine(Backend& backend, const CallSignature& call, HostFunction function) {
  const auto run = [&backend, call, function](std::span<const Address> operands, Address result) {
    const bool is_direct = backend.capabilities().host_memory;
    std::vector<std::vector<std::byte>> copies;
    const auto on_host = [&](Address address, std::size_t bytes) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return is_direct ? reinterpret_cast<std::byte*>(address) : copies.emplace_back(bytes).data();
    };
    std::vector<const std::byte*> inputs;
    for (const auto& [dtype, layout] : call.operands) {
      const Address first = operands[inputs.size()] + layout.offset * size_of(dtype);
      const std::size_t bytes = layout.size() * size_of(dtype);
      std::byte* const elements = on_host(first, bytes);
      if (!is_direct) backend.download(elements, first, bytes);
      inputs.push_back(elements);
    }
    const std::size_t bytes = element_count(call.shape) * size_of(call.dtype);
    std::byte* const made = on_host(result, bytes);
    function(call, inputs, made);
    if (!is_direct) backend.upload(result, made, bytes);
  };
  return {run, true};
}

}  // namespace

std::optional<Matrix> as_matrix(const Layout& layout) {
  const std::int64_t batch_stride = layout.shape[0] == 1 ? 0 : layout.strides[0];
  if (batch_stride < 0) return std::nullopt;
  for (const std::size_t dense : {2, 1}) {
    const std::size_t other = 3 - dense;
    const std::int64_t leading = layout.shape[other] == 1 ? layout.shape[dense] : layout.strides[other];
    if ((layout.shape[dense] == 1 || layout.strides[dense] == 1) && leading >= layout.shape[dense])
      return Matrix{0, dense == 1, leading, batch_stride};
  }
  return std::nullopt;
}

Address Backend::allocate_zeros(std::size_t bytes) {
  const Address address = allocate(bytes);
  if (address != 0) fill(address, 0, bytes);
  return address;
}

Routine Backend::routine_for(const CallSignature& call) {
  if (info(call.id).family == Family::Ordering && capabilities().is_gpu()) {
    if (Routine routine = gpu_ordering(*this, call); routine.run) return routine;
  }
  switch (call.id) {
    case OperationId::BiasedMatmul:
    case OperationId::Matmul: return product_routine(*this, call);
    case OperationId::Argsort: return host_routine(*this, call, order_rows);
    case OperationId::Searchsorted: return host_routine(*this, call, find_places);
    case OperationId::Conv: return thin_convolution(*this, call);
    default: return {};
  }
}

}  // namespace pellucid::device
