// Commands, gathered into batches that signal one timeline semaphore. Each command waits for all before it.
#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "device/vulkan/slabs.hpp"
#include "device/vulkan/stopwatch.hpp"

namespace pellucid::device::vulkan {

/// One thread at a time gives it work. `retire` and `state` may come from any, and never wait for the device.
/// Once a batch has failed, the device counts as lost and all further work throws.
class Queue {
 public:
  static constexpr std::size_t staging_bytes = std::size_t{4} << 20;

  explicit Queue(const Context& context);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  enum class Stage : std::uint8_t { Transfer, Compute };
  /// Calls `write` with a command buffer. `label` lives as long as `user`, which the batch keeps.
  template <class Write>
  void record(Stage stage, const char* label, std::shared_ptr<const void> user, const Write& write) {
    write(begin_command(stage, label, std::move(user)));
    end_command();
  }

  /// At most `staging_bytes`.
  void upload(Place destination, const void* source, std::size_t bytes);
  void copy(Place destination, Place source, std::size_t bytes, const char* label);
  /// Submits the open batch if it is long, or if it holds enough `work` and the device may run dry.
  void pace(std::int64_t work);
  void wait();

  /// As in `Timed`.
  void begin_interval(std::span<const std::string> labels);
  void end_interval();
  std::vector<Interval> take_intervals();

  /// Frees a slab once the work given so far has finished.
  void retire(std::shared_ptr<Block> slab);
  /// Throws if the device is lost.
  void check_health() const;
  QueueState state() const;

 private:
  /// What is made once and used by one batch after another.
  struct Frame {
    std::shared_ptr<VkCommandPool_T> pool;
    VkCommandBuffer commands = VK_NULL_HANDLE;
    std::optional<Block> staging;
  };
  struct Batch {
    std::uint64_t number = 0;
    Frame frame;
    std::vector<std::pair<const char*, std::shared_ptr<const void>>> commands;
    std::vector<std::shared_ptr<Block>> retired;
    std::size_t staged = 0;
  };

  VkCommandBuffer begin_command(Stage stage, const char* label, std::shared_ptr<const void> user);
  void end_command();
  Batch& open_batch();
  Frame make_frame() const;
  void submit();
  void wait_for(std::uint64_t number);
  void collect(std::uint64_t finished);
  /// Collects what has finished, without waiting.
  void look();
  bool labels_commands() const;
  /// A failure here means that work was dropped, so it loses the device.
  void require(VkResult result, std::string_view action);

  const Context& context_;
  const Functions& api_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::shared_ptr<VkSemaphore_T> timeline_;
  Batch* open_ = nullptr;  ///< The last of `batches_`, until it is submitted.
  Stage last_stage_ = Stage::Transfer;
  std::int64_t open_work_ = 0;
  Stopwatch stopwatch_{context_};
  std::span<const std::string> labels_;  ///< Of the interval that is being timed.

  /// The thread that gives work holds this to change what follows, and others to read it.
  mutable std::mutex mutex_;
  std::deque<Batch> batches_;
  std::vector<Frame> spare_;
  std::uint64_t submitted_ = 0;
  std::uint64_t finished_ = 0;
  std::size_t mapped_bytes_ = 0;
  std::string lost_;
};

}  // namespace pellucid::device::vulkan
