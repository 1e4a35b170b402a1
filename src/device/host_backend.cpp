#include "device/host_backend.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "core/site.hpp"
#include "device/reference/interpreter.hpp"

namespace pellucid::device {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

/// Arrays that all began on a huge page would have their i-th elements in one set of each cache, and a kernel
/// that walks several would evict its own lines. So each begins a few pages and a few lines after the last.
constexpr std::size_t stagger_step = 133 * cache_line;
constexpr std::size_t stagger_count = 16;

constexpr std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::size_t mapped_length(std::size_t bytes) {
  constexpr std::size_t largest_small_page = 64 << 10;
  return rounded_up(bytes + stagger_step * stagger_count, largest_small_page);
}

/// `length` bytes that begin on a huge page, or 0.
Address map_aligned(std::size_t length) {
  void* mapping =
      mmap(nullptr, length + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return 0;
  const auto first = reinterpret_cast<Address>(mapping);
  const Address start = rounded_up(first, huge_page);
  if (start != first) munmap(mapping, start - first);
  munmap(host_pointer(start + length), first + huge_page - start);
  madvise(host_pointer(start), length, MADV_HUGEPAGE);
  return start;
}

template <class Stored, class Sum, class Result = Stored>
void multiply_by_loops(const Product& product) {
  const auto element = [](const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    const std::int64_t at = matrix.transposed ? column * matrix.leading + row : row * matrix.leading + column;
    return static_cast<Sum>(host_pointer<const Stored>(matrix.address)[batch * matrix.batch_stride + at]);
  };
  auto* result = host_pointer<Result>(product.result);
  std::vector<Sum> sums(static_cast<std::size_t>(product.n));
  for (std::int64_t batch = 0; batch < product.batch; ++batch) {
    for (std::int64_t row = 0; row < product.m; ++row) {
      std::ranges::fill(sums, 0);
      for (std::int64_t inner = 0; inner < product.k; ++inner) {
        const Sum left = element(product.a, batch, row, inner);
        for (std::int64_t column = 0; column < product.n; ++column) {
          sums[column] += left * element(product.b, batch, inner, column);
        }
      }
      for (std::int64_t column = 0; product.bias && column < product.n; ++column)
        sums[column] += static_cast<Sum>(host_pointer<const Stored>(*product.bias)[column]);
      for (const Sum sum : sums) *result++ = static_cast<Result>(sum);
    }
  }
}

}  // namespace

Address HostBackend::allocate(std::size_t bytes) {
  if (bytes < huge_page) {
    return reinterpret_cast<Address>(std::aligned_alloc(cache_line, rounded_up(bytes + 1, cache_line)));
  }
  if (bytes > std::numeric_limits<std::size_t>::max() / 2) return 0;
  const Address start = map_aligned(mapped_length(bytes));
  return start == 0 ? 0 : start + mappings_made_++ % stagger_count * stagger_step;
}

Address HostBackend::allocate_zeros(std::size_t bytes) {
  if (bytes < huge_page) return Backend::allocate_zeros(bytes);
  const Address address = allocate(bytes);
  if (address != 0)
    madvise(host_pointer(address - address % huge_page), mapped_length(bytes), MADV_NOHUGEPAGE);
  return address;
}

void HostBackend::release(Address address, std::size_t bytes) noexcept {
  if (bytes < huge_page) {
    std::free(host_pointer(address));
  } else {
    munmap(host_pointer(address - address % huge_page), mapped_length(bytes));
  }
}

void HostBackend::upload(Address destination, const void* source, std::size_t bytes) {
  copy(destination, reinterpret_cast<Address>(source), bytes);
}

void HostBackend::download(void* destination, Address source, std::size_t bytes) {
  copy(reinterpret_cast<Address>(destination), source, bytes);
}

void HostBackend::copy(Address destination, Address source, std::size_t bytes) {
  if (bytes != 0) std::memmove(host_pointer(destination), host_pointer(source), bytes);
}

void HostBackend::fill(Address destination, std::uint8_t byte, std::size_t bytes) {
  if (bytes != 0) std::memset(host_pointer(destination), byte, bytes);
}

std::vector<std::shared_ptr<Program>> HostBackend::compile(std::span<const ir::Kernel* const> kernels) {
  std::vector<std::shared_ptr<Program>> programs;
  for (const ir::Kernel* kernel : kernels) programs.push_back(std::make_shared<InterpretedProgram>(*kernel));
  return programs;
}

void HostBackend::multiply(const Product& product) {
  if (product.is_wide) {
    return product.dtype == float16 ? multiply_by_loops<Float16, float, float>(product)
                                    : multiply_by_loops<BFloat16, float, float>(product);
  }
  switch (product.dtype) {
    case float16: return multiply_by_loops<Float16, float>(product);
    case bfloat16: return multiply_by_loops<BFloat16, float>(product);
    case float32: return multiply_by_loops<float, float>(product);
    case float64: return multiply_by_loops<double, double>(product);
    default: internal_error("a library product of integers");
  }
}

}  // namespace pellucid::device
