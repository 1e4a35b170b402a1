#include "device/cuda/cuda_backend.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <optional>

#include "compiler/codegen/codegen.hpp"
#include "compiler/ir/ir.hpp"
#include "device/cuda/attention.hpp"
#include "device/cuda/cublas.hpp"
#include "device/cuda/cudnn.hpp"
#include "device/cuda/recorder.hpp"
#include "device/cuda/stopwatch.hpp"
#include "device/cuda/uploader.hpp"
#include "device/inspectable.hpp"
#include "device/kernel_cache.hpp"
#include "device/thread_pool.hpp"
#include "pellucid/error.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace {

int device_at(int ordinal) {
  const Driver& api = driver();
  if (!api.failure.empty()) throw Error(ErrorKind::Device, api.failure);
  if (ordinal >= api.device_count) {
    throw Error(ErrorKind::Device,
                text("the last GPU that the NVIDIA driver sees is cuda:{}", api.device_count - 1));
  }
  int device = 0;
  check(api.device_at(&device, ordinal), "find the GPU");
  return device;
}

int architecture_of(int device) {
  int major = 0;
  int minor = 0;
  check(driver().device_attribute(&major, attribute_capability_major, device), "describe the GPU");
  check(driver().device_attribute(&minor, attribute_capability_minor, device), "describe the GPU");
  return major * 10 + minor;
}

/// A GPU and the libraries that serve it: all that can be known without a context.
struct Gpu {
  explicit Gpu(int ordinal) : name(text("cuda:{}", ordinal)), device(device_at(ordinal)) {}

  std::string description() const {
    std::array<char, 256> model = {};
    std::size_t bytes = 0;
    check(driver().device_name(model.data(), model.size() - 1, device), "describe the GPU");
    check(driver().device_memory(&bytes, device), "describe the GPU");
    return text(
        "{}, sm_{}, {} MiB; driver for CUDA {}.{}; NVRTC {}; {}; {}", model.data(), architecture, bytes >> 20,
        driver().version / 1000, driver().version % 1000 / 10, nvrtc.version(),
        why_no_cublas.empty() ? "cuBLASLt"
                              : text("no cuBLASLt, so matrix products are slow ({})", why_no_cublas),
        why_no_cudnn.empty() ? "cuDNN" : text("no cuDNN, so convolutions are slow ({})", why_no_cudnn));
  }

  std::string name;
  int device;
  int architecture = architecture_of(device);
  Nvrtc nvrtc{architecture, driver().version / 1000};
  std::string why_no_cublas = Cublas::why_absent(nvrtc);
  std::string why_no_cudnn = Cudnn::why_absent(nvrtc);
};

struct CudaProgram : Program {
  std::shared_ptr<OpaqueModule> module;
  Function function = nullptr;
  unsigned group_size = 1;
};

class CudaBackend : public Backend, public Inspectable, public Timed {
 public:
  explicit CudaBackend(int ordinal)
      : gpu_(ordinal),
        capabilities_(capabilities_for(gpu_.architecture)),
        queue_(std::make_shared<Queue>(gpu_.device)) {
    if (!gpu_.why_no_cublas.empty()) capabilities_.product_dtypes = 0;
    capabilities_.fuses_products = true;
  }

  std::string name() const override { return gpu_.name; }
  const Capabilities& capabilities() const override { return capabilities_; }
  std::uintptr_t native_stream() const override { return reinterpret_cast<std::uintptr_t>(queue_->stream()); }

  Address allocate(std::size_t bytes) override {
    const Queue::Current current(*queue_);
    Address address = 0;
    const Status status = driver().allocate(&address, std::max<std::size_t>(bytes, 1));
    if (status == out_of_memory) return 0;
    check(status, "allocate memory");
    return address;
  }

  void release(Address address, std::size_t /*bytes*/) noexcept override {
    const Queue::Current current(*queue_);
    driver().wait_for_stream(queue_->stream());
    driver().free(address);
  }

  void upload(Address destination, const void* source, std::size_t bytes) override {
    const Queue::Current current(*queue_);
    if (!uploader_) uploader_.emplace(*queue_);
    uploader_->upload(destination, source, bytes);
  }

  void download(void* destination, Address source, std::size_t bytes) override {
    const Queue::Current current(*queue_);
    if (bytes != 0)
      check(driver().download(destination, source, bytes, queue_->stream()), "copy from the GPU");
    wait();
  }

  void copy(Address destination, Address source, std::size_t bytes) override {
    const Queue::Current current(*queue_);
    if (bytes == 0) return;
    recorder_.give(
        [=](Stream stream) { check(driver().copy(destination, source, bytes, stream), "copy on the GPU"); });
  }

  void fill(Address destination, std::uint8_t byte, std::size_t bytes) override {
    const Queue::Current current(*queue_);
    if (bytes == 0) return;
    recorder_.give(
        [=](Stream stream) { check(driver().fill(destination, byte, bytes, stream), "fill memory"); });
  }

  std::vector<std::shared_ptr<Program>> compile(std::span<const ir::Kernel* const> kernels) override;

  Artifact source_of(const ir::Kernel& kernel) const override {
    return {"cu", codegen::to_cuda(kernel).text};
  }
  Artifact binary_of(const ir::Kernel& kernel) const override {
    return {"cubin", gpu_.nvrtc.compile(source_of(kernel).bytes, kernel.group_size)};
  }

  void launch(const Program& program, const Launch& launch) override {
    if (launch.groups == 0) return;
    if (launch.groups > std::numeric_limits<std::int32_t>::max()) {
      throw Error(ErrorKind::Unsupported, text("a kernel of {} blocks is too large for CUDA", launch.groups));
    }
    // The driver reads as many bytes as each parameter has, and those are the low bytes of its word.
    parameters_.clear();
    for (const std::uint64_t& word : launch.arguments)
      parameters_.push_back(const_cast<std::uint64_t*>(&word));
    const auto& kernel = static_cast<const CudaProgram&>(program);
    const Queue::Current current(*queue_);
    recorder_.launch({kernel.function,
                      {static_cast<unsigned>(launch.groups), 1, 1},
                      {kernel.group_size, 1, 1},
                      0,
                      parameters_.data()});
  }

  Routine routine_for(const CallSignature& call) override {
    if (call.attention) return attentions_.routine_for(call);
    if (call.id == OperationId::Conv && gpu_.why_no_cudnn.empty()) {
      if (Routine routine = cudnn_.routine_for(call); routine.run) return routine;
    }
    return Backend::routine_for(call);
  }

  void multiply(const Product& product) override {
    const Queue::Current current(*queue_);
    if (!cublas_) load_cublas();
    recorder_.give([this, product](Stream stream) { cublas_->multiply(product, stream); });
  }
  void expect(const Product& /*product*/) override { expects_products_ = true; }

  std::shared_ptr<Replay> record(const std::function<void()>& work, bool is_only_thread) override {
    const Queue::Current current(*queue_);
    return recorder_.record(work, is_only_thread);
  }

  void wait() override {
    const Queue::Current current(*queue_);
    check(driver().wait_for_stream(queue_->stream()), "finish its work");
  }

  void wait_for_others() noexcept override {
    const std::lock_guard none_captures(Recorder::capturing());
    const Queue::Current current(*queue_);
    driver().wait_for_context();
  }

  void begin_interval(std::span<const std::string> /*labels*/, bool follows) override {
    if (follows) return;  // The stamp that ended the last interval serves again.
    const Queue::Current current(*queue_);
    stopwatch_.stamp(false);
  }

  void end_interval() override {
    const Queue::Current current(*queue_);
    stopwatch_.stamp(true);
  }

  std::vector<Interval> take_intervals() override {
    const Queue::Current current(*queue_);
    return stopwatch_.take();
  }

 private:
  std::shared_ptr<Program> load(const std::string& cubin, const std::string& symbol, int group_size) const;
  void load_cublas() {
    const Queue::Current current(*queue_);
    cublas_.emplace(gpu_.nvrtc, *queue_);
  }

  Gpu gpu_;
  Capabilities capabilities_;
  KernelCache cache_ = KernelCache::from_environment();
  ThreadPool compilers_{configured_threads()};
  std::shared_ptr<Queue> queue_;
  Recorder recorder_{queue_};
  Stopwatch stopwatch_{*queue_};
  Attentions attentions_{gpu_.device, gpu_.architecture, gpu_.nvrtc, cache_, *queue_, recorder_};
  std::optional<Uploader> uploader_;
  std::optional<Cublas> cublas_;
  bool expects_products_ = false;
  Cudnn cudnn_{gpu_.nvrtc, queue_, recorder_};
  std::vector<void*> parameters_;
};

std::shared_ptr<Program> CudaBackend::load(const std::string& cubin, const std::string& symbol,
                                           int group_size) const {
  const Queue::Current current(*queue_);
  auto program = std::make_shared<CudaProgram>();
  Module loaded = nullptr;
  check(driver().load_module(&loaded, cubin.data()), "load a kernel");
  program->module = queue_->own(loaded, driver().unload_module);
  check(driver().module_function(&program->function, loaded, symbol.c_str()), "find a kernel");
  program->group_size = static_cast<unsigned>(group_size);
  return program;
}

std::vector<std::shared_ptr<Program>> CudaBackend::compile(std::span<const ir::Kernel* const> kernels) {
  struct Missing {
    std::size_t position;
    codegen::Source source;
    Hash key;
    std::string cubin;
  };
  const std::string toolchain = gpu_.nvrtc.identity();
  std::vector<std::shared_ptr<Program>> programs(kernels.size());
  std::vector<Missing> missing;
  for (std::size_t position = 0; position < kernels.size(); ++position) {
    codegen::Source source = codegen::to_cuda(*kernels[position]);
    const Hash key = KernelCache::key(toolchain, source.text);
    if (const auto cubin = cache_.load(key)) {
      programs[position] = load(*cubin, source.symbol, kernels[position]->group_size);
      programs[position]->from_disk_cache = true;
    } else {
      missing.push_back({position, std::move(source), key, {}});
    }
  }
  std::vector<std::function<void()>> jobs = attentions_.take_jobs();
  // To load cuBLASLt takes as long as to compile.
  if (expects_products_ && !cublas_ && !missing.empty()) jobs.emplace_back([this] { load_cublas(); });
  for (Missing& kernel : missing) {
    jobs.emplace_back(
        [&] { kernel.cubin = gpu_.nvrtc.compile(kernel.source.text, kernels[kernel.position]->group_size); });
  }
  compilers_.run_each(jobs, [](const std::function<void()>& job) { job(); });
  for (const Missing& kernel : missing) {
    programs[kernel.position] =
        load(kernel.cubin, kernel.source.symbol, kernels[kernel.position]->group_size);
    cache_.store({&kernel.key, 1}, kernel.cubin);
  }
  return programs;
}

}  // namespace

Capabilities capabilities_for(int architecture) {
  const bool has_bfloat16 = architecture >= 80;
  Capabilities capabilities{.group_size = 256,
                            .subgroup_size = 32,
                            .vector_bytes = 16,
                            .host_memory = false,
                            .paired_halves = has_bfloat16,
                            .wide_products = true,
                            .biased_products = true,
                            .attends = architecture >= oldest_for_attention,
                            .replays = true};
  for (const DType dtype : {float16, float32, float64}) capabilities.add_product(dtype);
  if (has_bfloat16) capabilities.add_product(bfloat16);
  return capabilities;
}

std::vector<DeviceInfo> list_devices() {
  if (!driver().failure.empty()) return {{"cuda", false, driver().failure}};
  std::vector<DeviceInfo> devices;
  for (int ordinal = 0; ordinal < driver().device_count; ++ordinal) {
    try {
      const Gpu gpu(ordinal);
      devices.push_back({gpu.name, true, gpu.description()});
    } catch (const Error& error) {
      devices.push_back({text("cuda:{}", ordinal), false, std::string(error.message())});
    }
  }
  return devices;
}

Properties properties_of(int ordinal) {
  const Gpu gpu(ordinal);
  std::size_t bytes = 0;
  check(driver().device_memory(&bytes, gpu.device), "describe the GPU");
  Properties all = {{"architecture", text("sm_{}", gpu.architecture)},
                    {"memory_bytes", std::to_string(bytes)},
                    {"driver", text("CUDA {}.{}", driver().version / 1000, driver().version % 1000 / 10)},
                    {"dtypes", "all"}};
  // With their numbers in CUdevice_attribute.
  for (const auto& [name, attribute] : {std::pair{"multiprocessors", 16},
                                        {"max_group_size", 1},
                                        {"max_groups", 5},
                                        {"shared_memory_bytes", 8},
                                        {"subgroup_size", 10}}) {
    int value = 0;
    check(driver().device_attribute(&value, attribute, gpu.device), "describe the GPU");
    all.emplace_back(name, std::to_string(value));
  }
  return all;
}

std::unique_ptr<Backend> open_device(int ordinal) { return std::make_unique<CudaBackend>(ordinal); }

}  // namespace pellucid::device::cuda
