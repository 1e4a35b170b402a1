// Times intervals of a queue, with a time stamp on each side of each command, in the command's own batch.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "device/timed.hpp"
#include "device/vulkan/context.hpp"

namespace pellucid::device::vulkan {

class Stopwatch {
 public:
  /// The most in one batch.
  static constexpr std::uint32_t most_commands = 128;

  explicit Stopwatch(const Context& context);

  void begin();
  void end() { running_ = false; }
  bool is_running() const { return running_; }

  /// Called before and after each command of the batch of this number.
  void stamp(VkCommandBuffer commands, std::uint64_t batch);
  /// The batches up to `finished` have run.
  std::vector<Interval> take(std::uint64_t finished);

 private:
  struct Queries {
    std::uint64_t batch = 0;
    std::shared_ptr<VkQueryPool_T> pool;
    std::vector<std::uint64_t> intervals;  ///< The number of each stamp's.
  };
  void read(const Queries& queries);

  const Context& context_;
  std::uint32_t valid_bits_;
  bool running_ = false;
  std::deque<Queries> unread_;
  std::vector<std::shared_ptr<VkQueryPool_T>> spare_;
  std::deque<Interval> intervals_;
  std::uint64_t taken_ = 0;  ///< The number of the first of `intervals_`.
  /// The device's counter may wrap, so its steps are added up here.
  std::uint64_t last_reading_ = 0;
  std::uint64_t ticks_ = 0;
  bool has_reading_ = false;
};

}  // namespace pellucid::device::vulkan
