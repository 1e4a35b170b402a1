#include "device/vulkan/stopwatch.hpp"

#include <cmath>

namespace pellucid::device::vulkan {

Stopwatch::Stopwatch(const Context& context)
    : context_(context),
      valid_bits_(enumerate<VkQueueFamilyProperties>(context.api.vkGetPhysicalDeviceQueueFamilyProperties,
                                                     context.adapter.handle)
                      .at(context.adapter.queue_family)
                      .timestampValidBits) {}

void Stopwatch::begin() {
  intervals_.push_back({.known = false});
  running_ = true;
}

void Stopwatch::stamp(VkCommandBuffer commands, std::uint64_t batch) {
  if (!running_ || valid_bits_ == 0) return;
  const Functions& api = context_.api;
  if (unread_.empty() || unread_.back().batch != batch) {
    if (spare_.empty()) {
      spare_.push_back(context_.make(api.vkCreateQueryPool, api.vkDestroyQueryPool,
                                     {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                      .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                      .queryCount = 2 * most_commands},
                                     "create a pool of time stamps"));
    }
    unread_.push_back({batch, std::move(spare_.back()), {}});
    spare_.pop_back();
    api.vkCmdResetQueryPool(commands, unread_.back().pool.get(), 0, 2 * most_commands);
  }
  Queries& queries = unread_.back();
  api.vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries.pool.get(),
                          static_cast<std::uint32_t>(queries.intervals.size()));
  queries.intervals.push_back(taken_ + intervals_.size() - 1);
}

void Stopwatch::read(const Queries& queries) {
  std::vector<std::uint64_t> readings(queries.intervals.size());
  check(context_.api.vkGetQueryPoolResults(
            context_.device, queries.pool.get(), 0, static_cast<std::uint32_t>(readings.size()),
            readings.size() * sizeof(std::uint64_t), readings.data(), sizeof(std::uint64_t),
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read time stamps");
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - valid_bits_);
  for (std::size_t at = 0; at < readings.size(); ++at) {
    if (has_reading_) ticks_ += (readings[at] - last_reading_) & mask;
    has_reading_ = true;
    last_reading_ = readings[at];
    Interval& interval = intervals_[queries.intervals[at] - taken_];
    interval.end =
        std::llround(static_cast<double>(ticks_) * context_.adapter.properties.limits.timestampPeriod);
    if (!interval.known) interval = {interval.end, interval.end};
  }
}

std::vector<Interval> Stopwatch::take(std::uint64_t finished) {
  for (; !unread_.empty() && unread_.front().batch <= finished; unread_.pop_front()) {
    read(unread_.front());
    spare_.push_back(std::move(unread_.front().pool));
  }
  const std::uint64_t count =
      unread_.empty() ? intervals_.size() : unread_.front().intervals.front() - taken_;
  const auto end = intervals_.begin() + static_cast<std::ptrdiff_t>(count);
  std::vector<Interval> done(intervals_.begin(), end);
  intervals_.erase(intervals_.begin(), end);
  taken_ += count;
  return done;
}

}  // namespace pellucid::device::vulkan
