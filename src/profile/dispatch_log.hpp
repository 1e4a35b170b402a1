// Launches whose device time is known: the latest of them, and totals by kernel and by scope.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "pellucid/profiler.hpp"
#include "profile/json_fields.hpp"

namespace pellucid::profile {

/// What the launches of one step of a plan share while its sites and constants stay the same.
struct Work {
  Dispatch dispatch;  ///< Without a time.
  std::string row;    ///< Its name and buffer types.
  std::string place;
  Fields fields;
};

class Totals {
 public:
  void add(const Work& work, double device_us);
  DispatchSummary summary() const;
  void clear();

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, DispatchSummary::Row> kernels_;
  std::map<std::vector<std::string>, DispatchSummary::Row> scopes_;  ///< Without the scopes inside them.
};

class DispatchLog {
 public:
  static constexpr std::size_t most_entries = 16384;

  void add(std::shared_ptr<const Work> work, double device_us);
  std::vector<Dispatch> entries() const;
  DispatchSummary summary() const { return totals_.summary(); }
  void clear();

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<std::shared_ptr<const Work>, double>> entries_;
  Totals totals_;
};

DispatchLog& process_dispatch_log();
/// Of the latest trace.
Totals& trace_totals();

}  // namespace pellucid::profile
