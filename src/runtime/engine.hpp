// The runtime of one device. One lock guards it and the nodes recorded on it, so devices never wait for each
// other.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "device/pool.hpp"
#include "pellucid/device.hpp"
#include "runtime/fault_log.hpp"
#include "runtime/lazy/node.hpp"
#include "runtime/pacer.hpp"
#include "runtime/pending.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/print_log.hpp"
#include "runtime/results.hpp"
#include "runtime/session.hpp"
#include "runtime/timeline.hpp"

namespace pellucid::runtime {

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  /// Recursive, and its owner can count its own holds, to let go of them all for a while.
  struct Mutex {
    void lock() {
      inner.lock();
      ++holds;
    }
    bool try_lock() { return inner.try_lock() && ++holds > 0; }
    void unlock() {
      --holds;
      inner.unlock();
    }

    std::recursive_mutex inner;
    int holds = 0;
  };
  using Lock = std::unique_lock<Mutex>;

  explicit Engine(std::unique_ptr<device::Backend> backend);

  const std::string& name() const { return name_; }
  const Capabilities& capabilities() const { return backend_->capabilities(); }

  /// Runs what is pending and waits. With `raises`, throws a `Fault` if a check has fired.
  void finish(const Session& session, bool raises);
  /// Never waits for the lock.
  DeviceState state();

  bool uses_driver() const { return runs_by_itself_ && !capabilities().host_memory; }
  /// For a child process, whose GPU is its parent's. From now on `lock` throws.
  void leave_to_parent();
  bool is_parents() const { return is_parents_; }
  std::recursive_mutex& mutex() { return mutex_.inner; }

  /// Everything below needs this held. Whatever can run work may let go of it between two kernels.
  [[nodiscard]] Lock lock();
  [[nodiscard]] Lock try_lock() { return {mutex_, std::try_to_lock}; }

  /// From now on nothing runs unless it is asked for. For a device that only plans.
  void stop_running() { runs_by_itself_ = false; }
  bool only_plans() const { return !runs_by_itself_; }

  /// Takes note of a new node, and runs nothing.
  void add(const lazy::NodeRef& node, const Session& session);
  /// Runs the nodes that were just added if they touch shared memory, and older ones if too many are pending.
  void run_if_due(std::span<const lazy::NodeRef> added, const Session& session);
  /// Starts the work that gives these nodes their elements, and every pending launch of a user's kernel.
  /// Those have effects, so they run in order, and whether or not anything refers to them.
  void evaluate(std::vector<lazy::NodeRef> wanted, const Session& session);
  void run_pending(const Session& session);
  std::vector<lazy::NodeRef> pending_launches(const Session& session) const;
  /// Runs what is pending for the last time.
  void end(const Session& session);

  /// The one way in which work reaches the device. Gives the storage of the outputs, and of the held values
  /// that were worth storing, by value. They may be left unfinished, until `complete`. Whoever runs a graph
  /// often can keep its plan from the cache's evictions, and pass that.
  Results run(const graph::Graph& graph, std::span<const Storage> inputs, const Session& session,
              std::shared_ptr<const Executable> plan = nullptr);
  /// Launches what is left of the runs that make `values`. Throws if the program is interrupted meanwhile.
  void complete(std::span<const Storage> values);

  /// Waits for the device, and brings the histories and the ledgers up to date.
  void wait();
  /// The same, if any work that is in flight could add to `ledger`.
  void wait_for(const blame::Ledger& ledger);
  /// Throws a `Fault` if the session's ledger has any.
  void raise_faults(const Session& session) const;

  /// Pending work keeps its data alive, so much new data is also a reason to run it.
  void note_upload(std::size_t bytes, const Session& session);
  /// Drops what is pending, and refuses all further work.
  void retire();

  device::Backend& backend() { return *backend_; }
  device::Pool& pool() { return *pool_; }
  PlanCache& plans() { return plans_; }
  /// The Calls that have been recorded here, with their decompositions.
  Recent<std::shared_ptr<const graph::Detail>>& calls() { return calls_; }
  FaultLog& fault_log() { return fault_log_; }
  Pacer& pacer() { return pacer_; }
  PrintLog& prints() { return prints_; }
  Timeline& timeline() { return timeline_; }

 private:
  /// What one session has recorded and not yet run.
  struct Backlog {
    Pending nodes;
    std::vector<lazy::NodeRef> launches;
    std::size_t uploaded_bytes = 0;
  };

  /// Gives what has to be completed before it is called again; nothing once all of `wanted` has been
  /// launched.
  std::optional<Storage> start(std::vector<lazy::NodeRef>& wanted, const Session& session);
  void check_signals();
  void refuse_if_retired(const lazy::Node& node) const;

  std::shared_ptr<device::Backend> backend_;
  std::string name_;
  std::shared_ptr<device::Pool> pool_;
  Mutex mutex_;
  PlanCache plans_;
  Recent<std::shared_ptr<const graph::Detail>> calls_{1024};
  FaultLog fault_log_;
  Timeline timeline_;
  PrintLog prints_{*backend_};
  Pacer pacer_;
  std::map<std::uint64_t, Backlog> backlogs_;  ///< By session.
  bool runs_by_itself_ = true;
  std::uint64_t sequence_ = 0;
  bool retired_ = false;
  bool is_parents_ = false;
};

/// A device over any back end. It has no name that `Device` would find, but `synchronize` waits for it too.
Device make_device(std::unique_ptr<device::Backend> backend);
/// Those that exist now, and are this process's.
std::vector<Device> open_devices();
/// Guards the list of them.
std::recursive_mutex& directory_mutex();

void run_pending_everywhere(const Session& session = Session::current());

}  // namespace pellucid::runtime
