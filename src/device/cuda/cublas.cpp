// cuBLASLt's matrices are column-major, so the row-major `a @ b` is computed as `transpose(b) @
// transpose(a)`.
#include "device/cuda/cublas.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "pellucid/error.hpp"
#include "support/hash.hpp"
#include "support/shared_library.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace {

// From cublasLt.h.
constexpr int compute_float32 = 68;  // Not one of the FAST kinds, which narrow float32 to TF32.
constexpr int compute_float64 = 70;
constexpr int operation_transpose_first = 3;
constexpr int operation_transpose_second = 4;
constexpr int operation_epilogue = 7;
constexpr int operation_bias = 8;
constexpr std::uint32_t epilogue_bias = 4;
constexpr int layout_batch_count = 5;
constexpr int layout_batch_stride = 6;
constexpr int preference_workspace_bytes = 1;
constexpr int preference_reduction_schemes = 3;
constexpr int preference_first_alignment = 5;  // Those of the other three matrices follow.
constexpr std::uint32_t reduce_in_compute_type = 2;

struct Heuristic {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

int data_type(DType dtype) {
  switch (dtype) {
    case float64: return 1;
    case float16: return 2;
    case bfloat16: return 14;
    default: return 0;
  }
}

constexpr std::size_t workspace_bytes = std::size_t{32} << 20;
constexpr std::size_t most_recipes = 4096;
/// Some algorithms put the batch on a grid axis that ends at 65535.
constexpr std::int64_t largest_batch = 32768;

using Handle = std::unique_ptr<void, Status (*)(void*)>;
using SetAttribute = Status (*)(void* object, int attribute, const void* value, std::size_t bytes);

struct Api {
  const char* (*error_text)(Status);
  Status (*create)(void**);
  Status (*destroy)(void*);
  Status (*create_operation)(void**, int compute_type, int scale_type);
  Status (*destroy_operation)(void*);
  SetAttribute set_on_operation;
  Status (*create_layout)(void**, int type, std::uint64_t rows, std::uint64_t columns, std::int64_t leading);
  Status (*destroy_layout)(void*);
  SetAttribute set_on_layout;
  Status (*create_preference)(void**);
  Status (*destroy_preference)(void*);
  SetAttribute set_on_preference;
  Status (*choose)(void* library, void* operation, void* a, void* b, void* c, void* d, void* preference,
                   int wanted, Heuristic* results, int* found);
  Status (*multiply)(void* library, void* operation, const void* alpha, Address a, void* a_layout, Address b,
                     void* b_layout, const void* beta, Address c, void* c_layout, Address d, void* d_layout,
                     const void* algorithm, void* workspace, std::size_t workspace_bytes, Stream);

  void require(Status status) const {
    if (status != success) throw Error(ErrorKind::Device, text("cuBLASLt failed: {}", error_text(status)));
  }
  template <class... Parameters, class... Arguments>
  Handle make(Status (*create_object)(void**, Parameters...), Status (*destroy_object)(void*),
              Arguments... arguments) const {
    void* object = nullptr;
    require(create_object(&object, arguments...));
    return {object, destroy_object};
  }
  template <class T>
  void set(SetAttribute setter, const Handle& object, int attribute, T value) const {
    require(setter(object.get(), attribute, &value, sizeof value));
  }
};

/// The one that was installed with `nvrtc` comes first, as an older one may not know the GPU. CUDA 12's
/// wheels have a folder each.
std::vector<std::string> candidates(const Nvrtc& nvrtc) {
  std::vector<std::string> paths = toolkit_candidates("cublasLt", nvrtc.major_version());
  const std::string folder = nvrtc.path().substr(0, nvrtc.path().rfind('/'));
  const std::string file = text("libcublasLt.so.{}", nvrtc.major_version());
  paths.insert(paths.begin(), {text("{}/{}", folder, file), text("{}/../../cublas/lib/{}", folder, file)});
  return paths;
}

/// Gives why this library will not do, or nothing.
std::string bind_all(Api& api, SharedLibrary& library) {
  library.bind(api.error_text, "cublasLtGetStatusString");
  library.bind(api.create, "cublasLtCreate");
  library.bind(api.destroy, "cublasLtDestroy");
  library.bind(api.create_operation, "cublasLtMatmulDescCreate");
  library.bind(api.destroy_operation, "cublasLtMatmulDescDestroy");
  library.bind(api.set_on_operation, "cublasLtMatmulDescSetAttribute");
  library.bind(api.create_layout, "cublasLtMatrixLayoutCreate");
  library.bind(api.destroy_layout, "cublasLtMatrixLayoutDestroy");
  library.bind(api.set_on_layout, "cublasLtMatrixLayoutSetAttribute");
  library.bind(api.create_preference, "cublasLtMatmulPreferenceCreate");
  library.bind(api.destroy_preference, "cublasLtMatmulPreferenceDestroy");
  library.bind(api.set_on_preference, "cublasLtMatmulPreferenceSetAttribute");
  library.bind(api.choose, "cublasLtMatmulAlgoGetHeuristic");
  library.bind(api.multiply, "cublasLtMatmul");
  return library.failure();
}

Api load(const Nvrtc& nvrtc) {
  Api api = {};
  const SharedLibrary library =
      first_that_serves(candidates(nvrtc), [&](SharedLibrary& each) { return bind_all(api, each); });
  if (!library.usable()) throw Error(ErrorKind::Device, "cuBLASLt did not load: " + library.failure());
  return api;
}

/// Counted only as far as 16 bytes, so that where a buffer happens to lie cannot change the algorithm.
std::uint32_t alignment_of(const Matrix& matrix, const Product& product) {
  const std::uint64_t strides = matrix.leading | (product.batch > 1 ? matrix.batch_stride : 0);
  const std::uint64_t bits = matrix.address | strides * size_of(product.dtype) | 16U;
  return static_cast<std::uint32_t>(bits & -bits);
}

Matrix result_of(const Product& product) { return {product.result, false, product.n, product.m * product.n}; }

/// All that a product needs but its addresses.
struct Recipe {
  Handle operation, first, second, result;
  Heuristic heuristic = {};
};

Hash recipe_key(const Product& product) {
  Hasher hasher;
  hasher.add(product.dtype, product.is_wide, product.bias.has_value(), product.batch, product.m, product.n,
             product.k);
  for (const Matrix& matrix : {product.a, product.b, result_of(product)}) {
    hasher.add(matrix.transposed, matrix.leading, matrix.batch_stride, alignment_of(matrix, product));
  }
  return hasher.finish();
}

}  // namespace

struct Cublas::State {
  Api api;
  Stream stream;
  std::shared_ptr<void> library;
  std::shared_ptr<void> workspace;
  std::unordered_map<Hash, Recipe, Hash::Bucket> recipes;

  Handle layout(const Product& product, const Matrix& matrix, std::int64_t rows, std::int64_t columns,
                DType dtype) const {
    if (!matrix.transposed) std::swap(rows, columns);
    Handle handle =
        api.make(api.create_layout, api.destroy_layout, data_type(dtype), rows, columns, matrix.leading);
    if (product.batch > 1) {
      api.set(api.set_on_layout, handle, layout_batch_count, static_cast<std::int32_t>(product.batch));
      api.set(api.set_on_layout, handle, layout_batch_stride, matrix.batch_stride);
    }
    return handle;
  }

  Recipe make_recipe(const Product& product) const {
    const bool wide = product.dtype == float64;
    const Matrix result = result_of(product);
    Recipe recipe{api.make(api.create_operation, api.destroy_operation,
                           wide ? compute_float64 : compute_float32, data_type(wide ? float64 : float32)),
                  layout(product, product.b, product.k, product.n, product.dtype),
                  layout(product, product.a, product.m, product.k, product.dtype),
                  layout(product, result, product.m, product.n, product.result_dtype())};
    api.set<std::int32_t>(api.set_on_operation, recipe.operation, operation_transpose_first,
                          product.b.transposed);
    api.set<std::int32_t>(api.set_on_operation, recipe.operation, operation_transpose_second,
                          product.a.transposed);
    if (product.bias) {
      api.set(api.set_on_operation, recipe.operation, operation_epilogue, epilogue_bias);
      api.set(api.set_on_operation, recipe.operation, operation_bias, *product.bias);
    }

    const Handle preference = api.make(api.create_preference, api.destroy_preference);
    api.set<std::uint64_t>(api.set_on_preference, preference, preference_workspace_bytes, workspace_bytes);
    // The other ways to split `k` round the partial sums to the result's dtype.
    api.set(api.set_on_preference, preference, preference_reduction_schemes, reduce_in_compute_type);
    int attribute = preference_first_alignment;
    for (const Matrix& matrix : {product.b, product.a, result, result}) {
      api.set(api.set_on_preference, preference, attribute++, alignment_of(matrix, product));
    }
    int found = 0;
    api.require(api.choose(library.get(), recipe.operation.get(), recipe.first.get(), recipe.second.get(),
                           recipe.result.get(), recipe.result.get(), preference.get(), 1, &recipe.heuristic,
                           &found));
    if (found == 0) {
      throw Error(ErrorKind::Device, text("cuBLASLt has no algorithm for {0}[{1}, {2}] by {0}[{2}, {3}]",
                                          name_of(product.dtype), product.m, product.k, product.n));
    }
    return recipe;
  }

  template <class Scale>
  void run(const Product& product) {
    const Hash key = recipe_key(product);
    auto known = recipes.find(key);
    if (known == recipes.end()) {
      if (recipes.size() == most_recipes) recipes.clear();
      known = recipes.emplace(key, make_recipe(product)).first;
    }
    const Recipe& recipe = known->second;
    if (product.bias) api.set(api.set_on_operation, recipe.operation, operation_bias, *product.bias);
    const Scale one = 1;
    const Scale zero = 0;
    api.require(api.multiply(library.get(), recipe.operation.get(), &one, product.b.address,
                             recipe.first.get(), product.a.address, recipe.second.get(), &zero,
                             product.result, recipe.result.get(), product.result, recipe.result.get(),
                             &recipe.heuristic.algorithm, workspace.get(), workspace_bytes, stream));
  }
};

std::string Cublas::why_absent(const Nvrtc& nvrtc) { return why_none_of(candidates(nvrtc)); }

Cublas::Cublas(const Nvrtc& nvrtc, const Queue& queue) : state_(std::make_unique<State>()) {
  const Api& api = state_->api = load(nvrtc);
  state_->library = queue.own(api.make(api.create, api.destroy).release(), api.destroy);
  Address workspace = 0;
  check(driver().allocate(&workspace, workspace_bytes), "allocate cuBLASLt's workspace");
  state_->workspace = queue.own<void>(reinterpret_cast<void*>(workspace), [](void* memory) {
    return driver().free(reinterpret_cast<Address>(memory));
  });
}

Cublas::~Cublas() = default;

void Cublas::multiply(const Product& product, Stream stream) {
  state_->stream = stream;
  const auto width = static_cast<std::int64_t>(size_of(product.dtype));
  for (std::int64_t done = 0; done < product.batch; done += largest_batch) {
    Product part = product;
    part.batch = std::min(largest_batch, product.batch - done);
    part.a.address += done * product.a.batch_stride * width;
    part.b.address += done * product.b.batch_stride * width;
    part.result += done * product.m * product.n * static_cast<std::int64_t>(size_of(product.result_dtype()));
    if (product.dtype == float64) {
      state_->run<double>(part);
    } else {
      state_->run<float>(part);
    }
  }
}

}  // namespace pellucid::device::cuda
