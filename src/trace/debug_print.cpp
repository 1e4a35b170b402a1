// Keeps the arrays given to `debug_print` until the host waits anyway, and then shows them in order.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/log.hpp"
#include "base/site.hpp"
#include "base/text.hpp"
#include "graph/window.hpp"
#include "io/tensor.hpp"
#include "pellucid/print_queue.hpp"
#include "pellucid/printing.hpp"
#include "pellucid/runtime.hpp"
#include "runtime/observers.hpp"
#include "trace/print_styles.hpp"

namespace pellucid {
namespace {

/// The queue keeps its arrays alive, so past either bound it waits for them.
constexpr std::size_t most_prints = 256;
constexpr std::size_t most_bytes = std::size_t{64} << 20;

struct Print {
  Array array;
  std::string label;
  Location where;
  std::shared_ptr<const Options> options;
  pid_t process = getpid();  ///< A forked child leaves its parent's prints to its parent.
};

struct Queue {
  std::mutex mutex;
  std::vector<Print> prints;
  std::size_t bytes = 0;
  /// One thread shows prints at a time. Others do not wait for it, since its writer may need their locks.
  bool flushing = false;
};

Queue& queue() {
  static auto* const instance = new Queue;  // Never destroyed: it is used at exit.
  return *instance;
}

std::atomic<void (*)(const std::string&)> chosen_writer = nullptr;

void show(const Print& print) {
  const io::FreshTensor copy(print.array.dtype(), print.array.shape());
  graph::fetch(print.array, copy.bytes);
  const std::string shown = trace::present(copy.tensor, print.label, print.where, *print.options);
  if (const auto writer = chosen_writer.load()) return writer(shown);
  std::fwrite(shown.data(), 1, shown.size(), stdout);
  std::fflush(stdout);
}

/// A print must not fail the unrelated call that happened to wait.
template <class Action>
void logging_failure(const std::string& subject, Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    log(LogLevel::Error, text("debug_print of {}: {}", subject, error.what()));
  }
}

void show_all(std::vector<Print> prints) {
  std::erase_if(prints, [self = getpid()](const Print& print) { return print.process != self; });
  std::vector<Array> arrays;
  arrays.reserve(prints.size());
  for (const Print& print : prints) arrays.push_back(print.array);
  logging_failure("the waiting arrays", [&] { eval(arrays); });
  for (const Print& print : prints)
    logging_failure(text("\"{}\"", printable(print.label)), [&] { show(print); });
}

void enqueue(Print print) {
  runtime::set_wait_observer(flush_debug_prints);
  runtime::call_at_exit(flush_debug_prints);
  std::unique_lock lock(queue().mutex);
  queue().bytes += print.array.nbytes();
  queue().prints.push_back(std::move(print));
  const bool full = queue().prints.size() >= most_prints || queue().bytes > most_bytes;
  lock.unlock();
  if (full || switches.device_sync_mode) flush_debug_prints();
}

}  // namespace

void debug_print(const Array& x, const std::string& label, Location where) {
  const Operation operation("debug_print", where);
  if (current_options()->print_style == PrintStyle::None) return;
  runtime::observe(x, [label, line = attribution().site.where](const Array& copy) {
    copy.window().cell->shadow.reset();  // To look at unwritten elements is not to use them.
    enqueue({copy, label, line, current_options()});
  });
}

void flush_debug_prints() {
  std::unique_lock lock(queue().mutex);
  if (std::exchange(queue().flushing, true)) return;
  while (!queue().prints.empty()) {
    std::vector<Print> prints = std::exchange(queue().prints, {});
    queue().bytes = 0;
    lock.unlock();
    logging_failure("the waiting arrays", [&] { show_all(std::move(prints)); });
    lock.lock();
  }
  queue().flushing = false;
}

void set_debug_print_writer(void (*writer)(const std::string& text)) { chosen_writer = writer; }

}  // namespace pellucid
