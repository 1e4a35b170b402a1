#include "device/cuda/recorder.hpp"

#include <utility>

namespace pellucid::device::cuda {
namespace {

class Commands : public Replay {
 public:
  Commands(std::shared_ptr<Queue> queue, std::vector<Recorder::Command> commands)
      : queue_(std::move(queue)), commands_(std::move(commands)) {}

  void start() const override {
    const Queue::Current current(*queue_);
    for (const Recorder::Command& command : commands_) command(queue_->stream());
  }

 private:
  std::shared_ptr<Queue> queue_;
  std::vector<Recorder::Command> commands_;
};

}  // namespace

std::mutex& Recorder::capturing() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void Recorder::launch(const KernelLaunch& kernel) {
  if (!commands_) {
    return check(driver().launch(kernel.function, kernel.grid[0], 1, 1, kernel.block[0], 1, 1,
                                 kernel.shared_bytes, target_, kernel.parameters, nullptr),
                 "launch a kernel");
  }
  if (graph_ == nullptr) check(driver().create_graph(&graph_, 0), "create a graph");
  const GraphNode before = last_node_;
  check(driver().add_kernel_node(&last_node_, graph_, &before, before != nullptr ? 1 : 0, &kernel),
        "add to a graph");
}

void Recorder::end_graph() {
  last_node_ = nullptr;
  const std::unique_ptr<OpaqueGraph, Status (*)(Graph)> graph(std::exchange(graph_, nullptr),
                                                              driver().destroy_graph);
  if (!graph) return;
  ReadyGraph ready = nullptr;
  check(driver().make_ready(&ready, graph.get(), 0), "prepare a graph");
  commands_->emplace_back([owned = queue_->own(ready, driver().destroy_ready_graph)](Stream stream) {
    check(driver().launch_graph(owned.get(), stream), "launch a graph");
  });
}

void Recorder::capture(const std::function<void()>& work) {
  if (Stream stream = nullptr; !captured_) {
    check(driver().create_stream(&stream, stream_non_blocking), "create a stream");
    captured_ = queue_->own(stream, driver().destroy_stream);
  }
  const std::lock_guard lock(capturing());
  check(driver().begin_capture(captured_.get(), capture_relaxed), "begin a capture");
  target_ = captured_.get();
  const auto end = [this] {
    target_ = queue_->stream();
    return driver().end_capture(captured_.get(), &graph_);
  };
  try {
    work();
  } catch (const std::exception&) {
    end();
    throw;
  }
  check(end(), "end a capture");
}

std::shared_ptr<Replay> Recorder::record(const std::function<void()>& work, bool may_capture) {
  std::shared_ptr<Replay> replay;
  try {
    if (may_capture) capture(work);
    commands_.emplace();
    if (!may_capture) work();
    end_graph();
    replay = std::make_shared<Commands>(queue_, std::move(*commands_));
  } catch (const std::exception&) {
    // Nothing has run. If the work itself is at fault, it fails again when it does.
    if (graph_ != nullptr) driver().destroy_graph(std::exchange(graph_, nullptr));
    last_node_ = nullptr;
  }
  commands_.reset();
  return replay;
}

}  // namespace pellucid::device::cuda
