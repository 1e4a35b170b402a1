// The runtime of one device. One lock guards it and the nodes recorded on it, so devices never wait for each
// other.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "device/pool.hpp"
#include "graph/executor.hpp"
#include "runtime/fault_log.hpp"
#include "runtime/pending.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/print_log.hpp"
#include "runtime/timeline.hpp"

namespace pellucid::runtime {

/// What differs between runs of one plan, by capture entry.
struct Bindings {
  Bindings(const schedule::Capture& capture, const Executable& executable);

  std::vector<Bits> constants;
  std::vector<graph::Storage> data;
  std::shared_ptr<const std::vector<Site>> sites;  ///< Null if nothing is checked or logged.
};

class Engine : public graph::Executor {
 public:
  explicit Engine(std::unique_ptr<device::Backend> backend);

  const std::string& name() const override { return name_; }
  const Capabilities& capabilities() const override { return backend_->capabilities(); }
  void record(const graph::NodeRef& node) override;
  void finish(bool raises) override;

  /// Never waits for the lock.
  DeviceState state();

  bool uses_driver() const { return runs_by_itself_ && !capabilities().host_memory; }
  /// For a child process, whose GPU is its parent's. From now on `lock` throws.
  void leave_to_parent();
  bool is_parents() const { return is_parents_; }
  std::recursive_mutex& mutex() { return mutex_; }

  /// Everything below needs this held.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock();
  [[nodiscard]] std::unique_lock<std::recursive_mutex> try_lock() { return {mutex_, std::try_to_lock}; }

  /// From now on nothing runs unless it is asked for. For a device that only plans.
  void stop_running() { runs_by_itself_ = false; }

  /// Starts the work that turns these nodes into data, and every pending launch of a user's kernel. Those
  /// have effects, so they run in order, and whether or not anything refers to them.
  void evaluate(std::vector<graph::NodeRef> wanted);
  void run_pending();
  const std::vector<graph::NodeRef>& pending_launches() const { return launches_; }
  /// Launches a plan, and gives the storage of its kept items, by capture entry.
  std::vector<graph::Storage> run(const std::shared_ptr<const Executable>& executable,
                                  const Bindings& bindings);
  /// Waits for the device, and brings the histories and the ledger up to date.
  void wait();
  /// Throws a `Fault` if the ledger has any.
  void raise_faults();

  /// A pending graph keeps its data alive, so much new data is also a reason to run it.
  void note_upload(std::size_t bytes);

  /// Drops what is pending, and refuses all further work.
  void retire();

  device::Backend& backend() { return *backend_; }
  device::Pool& pool() { return *pool_; }
  PlanCache& plans() { return plans_; }
  diagnose::Ledger& ledger() { return ledger_; }
  PrintLog& prints() { return prints_; }
  Timeline& timeline() { return timeline_; }

 private:
  void refuse_if_retired(const graph::Node& node) const;

  std::shared_ptr<device::Backend> backend_;
  std::string name_;
  std::shared_ptr<device::Pool> pool_;
  std::recursive_mutex mutex_;
  PlanCache plans_;
  diagnose::Ledger ledger_;
  FaultLog fault_log_;
  Timeline timeline_;
  PrintLog prints_{*backend_};
  Pending pending_;
  std::vector<graph::NodeRef> launches_;
  bool runs_by_itself_ = true;
  std::uint64_t sequence_ = 0;
  std::size_t uploaded_bytes_ = 0;
  bool retired_ = false;
  bool is_parents_ = false;
};

inline Engine& engine_of(const Device& device) { return static_cast<Engine&>(device.executor()); }

/// A device over any back end. It has no name that `Device` would find, but `synchronize` waits for it too.
Device make_device(std::unique_ptr<device::Backend> backend);
/// Those that exist now, and are this process's.
std::vector<Device> open_devices();
/// Guards the list of them.
std::recursive_mutex& directory_mutex();
void run_pending_everywhere();

/// How many `WholeGraph` guards this thread holds.
int& whole_graph_depth();

}  // namespace pellucid::runtime
