#include "device/vulkan/vulkan_backend.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/site.hpp"
#include "device/inspectable.hpp"
#include "device/vulkan/matrix_attention.hpp"
#include "device/vulkan/matrix_launches.hpp"
#include "device/vulkan/pipelines.hpp"
#include "device/vulkan/queue.hpp"
#include "device/vulkan/tiled_product.hpp"
#include "support/spelling.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

/// The most that one vkCmdUpdateBuffer can write.
constexpr std::size_t scratch_bytes = 65536;

class VulkanBackend : public Backend, public Inspectable, public Timed {
 public:
  VulkanBackend(std::shared_ptr<Context> context, int vector_bytes, const codegen::GlslTarget& target)
      : context_(std::move(context)), target_(target) {
    capabilities_.paired_halves = target.native_float16;
    capabilities_.vector_bytes = vector_bytes;
    capabilities_.wide_products = capabilities_.biased_products = capabilities_.attends = cores_.has_value();
    if (scratch_.mapped != nullptr) std::memset(scratch_.mapped, 0, scratch_bytes);
  }

  std::string name() const override { return context_->name; }
  const Capabilities& capabilities() const override { return capabilities_; }
  ValidationStatus validation() const override { return context_->instance.status(); }

  QueueState state() const override {
    QueueState state = queue_.state();
    state.slabs = slabs_.state();
    state.mapped_bytes += static_cast<std::int64_t>(downloads_.bytes);
    return state;
  }

  Address allocate(std::size_t bytes) override {
    queue_.check_health();
    if (const Address address = slabs_.allocate(bytes)) return address;
    queue_.wait();  // Frees the slabs that were kept for work in flight.
    return slabs_.allocate(bytes);
  }

  void release(Address address, std::size_t bytes) noexcept override {
    if (std::shared_ptr<Block> slab = slabs_.release(address, bytes)) queue_.retire(std::move(slab));
  }

  void upload(Address destination, const void* source, std::size_t bytes) override {
    for (std::size_t done = 0; done < bytes; done += Queue::staging_bytes) {
      const std::size_t piece = std::min(bytes - done, Queue::staging_bytes);
      queue_.upload(slabs_.find(destination + done, piece), static_cast<const std::byte*>(source) + done,
                    piece);
      queue_.pace(0);
    }
  }

  void download(void* destination, Address source, std::size_t bytes) override {
    if (bytes == 0) wait();
    for (std::size_t done = 0; done < bytes; done += downloads_.bytes) {
      const std::size_t piece = std::min(bytes - done, downloads_.bytes);
      queue_.copy({downloads_.buffer.get(), 0}, slabs_.find(source + done, piece), piece, "download");
      wait();
      std::memcpy(static_cast<std::byte*>(destination) + done, downloads_.mapped, piece);
    }
  }

  void copy(Address destination, Address source, std::size_t bytes) override {
    if (bytes == 0) return;
    queue_.copy(slabs_.find(destination, bytes), slabs_.find(source, bytes), bytes, "copy");
    queue_.pace(static_cast<std::int64_t>(bytes));
  }

  void fill(Address destination, std::uint8_t byte, std::size_t bytes) override;
  void launch(const Program& program, const Launch& launch) override;
  Routine routine_for(const CallSignature& call) override;
  void multiply(const Product& product) override;
  void expect(const Product& product) override;
  void wait() override;

  void begin_interval(std::span<const std::string> labels, bool /*follows*/) override {
    queue_.begin_interval(labels);
  }
  void end_interval() override { queue_.end_interval(); }
  std::vector<Interval> take_intervals() override { return queue_.take_intervals(); }

  std::vector<std::shared_ptr<Program>> compile(std::span<const ir::Kernel* const> kernels) override {
    return pipelines_.compile(kernels);
  }

  Artifact source_of(const ir::Kernel& kernel) const override {
    return {"comp", codegen::to_glsl(kernel, target_).text};
  }
  Artifact binary_of(const ir::Kernel& kernel) const override {
    return {"spv",
            compile_glsl(source_of(kernel).bytes, context_->adapter.float_modes(), target_.software_float64)};
  }

 private:
  /// Fills `words_`, and writes those past the push constants to the scratch buffer.
  void pass_arguments(const Pipeline& pipeline, std::span<const std::uint64_t> arguments);
  Routine attention_routine(const CallSignature& call);
  Routine convolution_routine(const MatrixLaunches& launches);
  void expect_launches(const MatrixLaunches& launches);
  void start(const MatrixLaunches& launches);
  Pipelines::Source adding_source() const;
  /// Their kernels count in 32 bits.
  bool fits_matrix_cores(const Shape& extents) const {
    return cores_ && std::ranges::max(extents) <= 1 << 30;
  }
  bool suits_matrix_cores(const Product& product) const {
    return product.dtype == float16 && fits_matrix_cores({product.m, product.n, product.k});
  }
  Pipelines::Source product_source(const MatrixProduct& kernel) const;
  Pipelines::Source product_source(const Tiling& tiling) const;
  /// `programs` is where this kind of kernel is remembered, with null for one that is only expected.
  template <class Kernel>
  void expect_product(std::map<Kernel, const Program*>& programs, const Kernel& kernel) {
    if (programs.try_emplace(kernel).second) pipelines_.expect(product_source(kernel));
  }
  template <class Kernel>
  const Program& product_program(std::map<Kernel, const Program*>& programs, const Kernel& kernel) {
    const Program*& program = programs[kernel];
    if (program == nullptr) program = &pipelines_.program_of(product_source(kernel));
    return *program;
  }

  std::shared_ptr<Context> context_;
  const Functions& api_ = context_->api;
  Capabilities capabilities_ = context_->adapter.capabilities();
  codegen::GlslTarget target_;
  Slabs slabs_{*context_, !validation().active.pool_disabled};
  Block scratch_{*context_, scratch_bytes,
                 target_.most_loop_turns > 0 ? Block::Use::Download : Block::Use::Kernels,
                 "Pellucid arguments"};
  Block downloads_{*context_, Queue::staging_bytes, Block::Use::Download, "Pellucid downloads"};
  Pipelines pipelines_{*context_, target_};
  std::map<Tiling, const Program*> products_;
  /// Their kernels round with the driver's own conversions.
  std::optional<MatrixCores> cores_ = target_.native_float16 ? context_->adapter.matrix_cores : std::nullopt;
  std::map<MatrixProduct, const Program*> matrix_products_;
  // For split products, from the first on.
  const Program* adding_ = nullptr;
  std::optional<Block> partial_sums_;
  std::vector<std::uint32_t> words_;
  /// Destroyed first, which waits for the work that uses the rest.
  Queue queue_{*context_};
};

void VulkanBackend::fill(Address destination, std::uint8_t byte, std::size_t bytes) {
  // Vulkan fills whole words.
  const std::uint32_t word = byte * 0x01010101U;
  const std::size_t head = std::min<std::size_t>(bytes, -destination % sizeof word);
  const std::size_t body = (bytes - head) / sizeof word * sizeof word;
  upload(destination, &word, head);
  upload(destination + head + body, &word, bytes - head - body);
  if (body == 0) return;
  const Place place = slabs_.find(destination + head, body);
  queue_.record(Queue::Stage::Transfer, "fill", nullptr, [&](VkCommandBuffer commands) {
    api_.vkCmdFillBuffer(commands, place.buffer, place.offset, body, word);
  });
  queue_.pace(static_cast<std::int64_t>(body));
}

void VulkanBackend::pass_arguments(const Pipeline& pipeline, std::span<const std::uint64_t> arguments) {
  const auto add = [this](std::uint64_t bits, bool wide) {
    words_.push_back(static_cast<std::uint32_t>(bits));
    if (wide) words_.push_back(static_cast<std::uint32_t>(bits >> 32));
  };
  words_.assign(codegen::ScratchWord, 0);
  add(scratch_.address, true);
  for (std::size_t at = 0; at < arguments.size(); ++at) add(arguments[at], pipeline.wide[at]);
  const auto pushed = static_cast<std::size_t>(target_.push_words);
  if (words_.size() <= pushed) return words_.resize(pushed);
  if (4 * words_.size() > scratch_bytes)
    fail(ErrorKind::Unsupported, text("a kernel of {} arguments is too large for Vulkan", arguments.size()));
  queue_.record(Queue::Stage::Transfer, "arguments", nullptr, [&](VkCommandBuffer commands) {
    api_.vkCmdUpdateBuffer(commands, scratch_.buffer.get(), 4 * pushed, 4 * (words_.size() - pushed),
                           &words_[pushed]);
  });
}

void VulkanBackend::launch(const Program& program, const Launch& launch) {
  if (launch.groups == 0) return;
  if (launch.groups > std::numeric_limits<std::int32_t>::max())
    fail(ErrorKind::Unsupported, text("a kernel of {} groups is too large for Vulkan", launch.groups));
  const auto& pipeline = static_cast<const Pipeline&>(program);
  pass_arguments(pipeline, launch.arguments);
  const std::int64_t most_groups = context_->adapter.properties.limits.maxComputeWorkGroupCount[0];
  queue_.record(Queue::Stage::Compute, pipeline.label.c_str(), pipeline.shared_from_this(),
                [&](VkCommandBuffer commands) {
                  api_.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle.get());
                  for (std::int64_t first = 0; first < launch.groups; first += most_groups) {
                    words_[codegen::FirstGroupWord] = static_cast<std::uint32_t>(first);
                    api_.vkCmdPushConstants(commands, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                            4 * target_.push_words, words_.data());
                    api_.vkCmdDispatch(
                        commands, static_cast<std::uint32_t>(std::min(launch.groups - first, most_groups)), 1,
                        1);
                  }
                });
  queue_.pace(launch.work);
}

/// Long rows times a vector would leave most of each tile idle, and are quicker as sums.
bool is_sums_of_rows(const CallSignature& call) {
  constexpr std::int64_t shortest = 256;
  if (call.id != OperationId::Matmul || call.operands[0].layout.shape.size() != 3) return false;
  const Layout& a = call.operands[0].layout;
  const Layout& b = call.operands[1].layout;
  return a.shape[2] >= shortest &&
         ((b.shape[2] == 1 && a.strides[2] == 1) || (a.shape[1] == 1 && b.strides[1] == 1));
}

Routine VulkanBackend::routine_for(const CallSignature& call) {
  if (call.attention) return attention_routine(call);
  if (is_sums_of_rows(call)) return {};
  if (call.id == OperationId::Conv && cores_) {
    if (const auto launches = MatrixLaunches::for_convolution(call, capabilities_))
      return convolution_routine(*launches);
  }
  // Only the kernel for matrix cores takes a bias.
  if (call.id == OperationId::BiasedMatmul &&
      (call.dtype != float16 || !fits_matrix_cores(call.operands[0].layout.shape) ||
       !fits_matrix_cores(call.operands[1].layout.shape)))
    return {};
  return Backend::routine_for(call);
}

Routine VulkanBackend::attention_routine(const CallSignature& call) {
  const auto chosen = fits_matrix_cores(call.operands[1].layout.shape)
                          ? MatrixAttention::choose(call, *cores_, capabilities_)
                          : std::nullopt;
  if (!chosen) return {};
  const auto kernels = [this, attention = *chosen] {
    std::vector<std::pair<Pipelines::Source, std::int64_t>> all;
    const std::vector<bool> wide(attention.tiles.argument_count(), true);
    for (auto& [label, source, groups] : attention.kernels(target_.push_words))
      all.emplace_back(Pipelines::Source{std::move(source), label, attention.group_size(), wide}, groups);
    return all;
  };
  using Launches = std::vector<std::pair<const Program*, std::int64_t>>;
  auto run = [this, kernels, tiles = chosen->tiles, launches = Launches()](std::span<const Address> operands,
                                                                           Address result) mutable {
    if (launches.empty()) {
      Launches compiled;
      for (const auto& [source, groups] : kernels())
        compiled.emplace_back(&pipelines_.program_of(source), groups);
      launches = std::move(compiled);
    }
    const std::vector<std::uint64_t> words = tiles.arguments(operands, result);
    for (const auto& [program, groups] : launches)
      launch(*program, {groups, words, tiles.batches * tiles.rows * tiles.keys});
  };
  const auto expect_all = [this, kernels] {
    for (auto& [source, groups] : kernels()) pipelines_.expect(std::move(source));
  };
  return {.run = std::move(run), .scratch_bytes = chosen->tiles.scratch_bytes(), .expect = expect_all};
}

Routine VulkanBackend::convolution_routine(const MatrixLaunches& launches) {
  auto run = [this, placed = launches](std::span<const Address> operands, Address result) mutable {
    placed.place(operands, result);
    start(placed);
  };
  return {.run = std::move(run), .expect = [this, launches] { expect_launches(launches); }};
}

void VulkanBackend::expect_launches(const MatrixLaunches& launches) {
  expect_product(matrix_products_, launches.kernel);
  if (launches.split.is_split() && adding_ == nullptr) pipelines_.expect(adding_source());
}

void VulkanBackend::start(const MatrixLaunches& launches) {
  const SplitProduct& split = launches.split;
  const Product& product = split.product;
  if (split.is_split() && adding_ == nullptr) {
    partial_sums_.emplace(*context_, SplitProduct::most_bytes, Block::Use::Kernels, "Pellucid partial sums");
    adding_ = &pipelines_.program_of(adding_source());
  }
  const Address sums = partial_sums_ ? partial_sums_->address : 0;
  launch(product_program(matrix_products_, launches.kernel),
         {launches.groups(), launches.arguments(sums), product.batch * product.m * product.n * product.k});
  if (split.is_split()) launch(*adding_, {split.groups(), split.arguments(sums), product.m * product.n});
}

Pipelines::Source VulkanBackend::adding_source() const {
  return {SplitProduct::source(*cores_, target_.push_words), "sum of partial products",
          SplitProduct::group_size, std::vector(SplitProduct::argument_count, true)};
}

Pipelines::Source VulkanBackend::product_source(const MatrixProduct& kernel) const {
  return {kernel.source(*cores_, target_.push_words),
          kernel.window.empty() ? "float16 product" : "float16 convolution", kernel.group_size(*cores_),
          std::vector(MatrixProduct::most_arguments, true)};
}

Pipelines::Source VulkanBackend::product_source(const Tiling& tiling) const {
  Pipelines::Source source = pipelines_.source_of(tiling.kernel());
  source.label = text("{} product", name_of(tiling.dtype));
  return source;
}

void VulkanBackend::expect(const Product& product) {
  if (suits_matrix_cores(product)) return expect_launches({product, capabilities_});
  expect_product(products_, Tiling::choose(product, capabilities_, target_));
}

void VulkanBackend::multiply(const Product& product) {
  if (suits_matrix_cores(product)) return start({product, capabilities_});
  const Tiling tiling = Tiling::choose(product, capabilities_, target_);
  launch(product_program(products_, tiling), {tiling.groups(product), tiling.arguments(product),
                                              product.batch * product.m * product.n * product.k});
}

void VulkanBackend::wait() {
  queue_.wait();
  if (const std::string errors = context_->instance.take_errors(); !errors.empty())
    throw Error(ErrorKind::Device, text("the validation layer objects to work on {}:{}", name(), errors));
  if (scratch_.mapped != nullptr && std::exchange(*scratch_.mapped, std::byte{0}) != std::byte{0}) {
    throw Error(
        ErrorKind::Unsupported,
        text("{} is lavapipe, which cuts a thread's loops short after about {} turns, so results since the "
             "last wait are wrong; use shorter rows or another device",
             name(), target_.most_loop_turns));
  }
}

}  // namespace

std::unique_ptr<Backend> open_device(std::shared_ptr<Context> context, int vector_bytes,
                                     const codegen::GlslTarget& target) {
  return std::make_unique<VulkanBackend>(std::move(context), vector_bytes, target);
}

}  // namespace pellucid::device::vulkan
