// Runs the steps of a plan on a device.
#include "runtime/counters.hpp"
#include "runtime/engine.hpp"
#include "runtime/launch_watch.hpp"

namespace pellucid::runtime {
namespace {

using device::Address;
using schedule::Item;
using schedule::Step;

class Launcher {
 public:
  Launcher(Engine& engine, const std::shared_ptr<const Executable>& plan, const Bindings& bindings,
           const std::vector<std::shared_ptr<device::Buffer>>& slots)
      : backend_(engine.backend()),
        timeline_(engine.timeline()),
        prints_(engine.prints()),
        shared_plan_(plan),
        plan_(*plan),
        bindings_(bindings),
        slots_(slots) {}

  void run(Address records, Address alarm) {
    for (std::size_t number = 0; number < plan_.steps.size(); ++number) {
      const Step& step = plan_.steps[number];
      const auto start = [&] {
        if (step.kernel) launch(*step.kernel, number, records, alarm);
        if (step.kind == Step::Kind::Product) multiply(step.item);
        if (step.kind == Step::Kind::Host) call_host(step.item);
        if (step.kind != Step::Kind::Copy) return;
        const Item& write = plan_.items[step.item];
        backend_.copy(address(step.item), address(write.inputs[0]), write.bytes());
      };
      const auto start_timed = [&] { timeline_.run_step(shared_plan_, number, bindings_, std::ref(start)); };
      if (!switches.watches_launches) {
        start();
      } else if (switches.logs_launches && (step.launches() || step.kind == Step::Kind::Host)) {
        watch_launch(backend_, plan_, step, bindings_, start_timed);
      } else {
        start_timed();
      }
    }
  }

  /// Does the same through a recording, if the plan has run with this memory and these scalars before.
  bool replay(Address records, const FaultLog& log) {
    Hasher key;
    key.add_list(plan_.replays.addresses);
    key.add_list(bindings_.constants);
    key.add(log.alarm(), log.fixed_place());
    const std::size_t record_bytes = plan_.record_words * sizeof(std::uint64_t);
    const device::Replay* recorded = plan_.replays.find(backend_, key.finish(), [&] {
      backend_.fill(log.fixed_place(), 0xff, record_bytes);
      run(log.fixed_place(), log.alarm());
    });
    if (recorded == nullptr) return false;
    recorded->start();
    backend_.copy(records, log.fixed_place(), record_bytes);
    return true;
  }

 private:
  Address address(int item) const { return slots_[plan_.slot_of[item]]->address(); }

  void launch(const schedule::FusedKernel& kernel, std::size_t step, Address records, Address alarm) {
    arguments_.clear();
    for (const int item : kernel.buffers) arguments_.push_back(address(item));
    const bool prints = kernel.user && kernel.traced()->print_words > 0;
    std::uint32_t number = 0;
    if (kernel.user) {
      for (std::size_t at = 0; at < kernel.buffers.size(); ++at)
        arguments_[at] +=
            kernel.user->buffers[at].layout.offset * size_of(plan_.items[kernel.buffers[at]].dtype);
    }
    if (prints) {
      number = prints_.add(kernel.user->kernel, kernel.groups * kernel.code->group_size);
      arguments_.push_back(prints_.address());
    }
    if (plan_.records[step].layout->words > 0) {
      arguments_.push_back(records + plan_.records[step].first_word * sizeof(std::uint64_t));
      arguments_.push_back(alarm);
    }
    for (const schedule::ScalarArgument& scalar : kernel.scalars) {
      arguments_.push_back(scalar.constant < 0 ? scalar.bits
                                               : bindings_.constants[plan_.items[scalar.constant].entry]);
    }
    if (prints) arguments_.push_back(number);
    backend_.launch(*plan_.programs[step], {kernel.groups, arguments_, kernel.work, kernel.in_order});
  }

  void multiply(int index) {
    const Item& item = plan_.items[index];
    const DType dtype = plan_.items[item.inputs[0]].dtype;
    const auto operand = [&](std::size_t position, const Layout& layout) {
      device::Matrix matrix = graph::as_matrix(layout).value_or(device::Matrix());
      matrix.address = address(item.inputs[position]) + static_cast<Address>(layout.offset) * size_of(dtype);
      return matrix;
    };
    const Layout& a = item.detail->layout;
    const Layout& b = item.detail->second_layout;
    backend_.multiply({dtype, a.shape[0], a.shape[1], b.shape[2], a.shape[2], operand(0, a), operand(1, b),
                       address(index), dtype != item.dtype});
  }

  void call_host(int index) {
    const Item& item = plan_.items[index];
    const bool direct = backend_.capabilities().host_memory;
    std::vector<std::vector<std::byte>> copies;
    const auto on_host = [&](int which, const Shape& shape) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      void* data = direct ? reinterpret_cast<void*>(address(which))
                          : copies.emplace_back(plan_.items[which].bytes()).data();
      return graph::HostView{data, plan_.items[which].dtype, shape};
    };
    std::vector<graph::HostView> inputs;
    for (std::size_t position = 0; position < item.inputs.size(); ++position) {
      const int input = item.inputs[position];
      inputs.push_back(on_host(input, item.detail->input_shapes[position]));
      if (!direct) backend_.download(inputs.back().data, address(input), plan_.items[input].bytes());
    }
    const graph::HostView result = on_host(index, item.shape);
    item.detail->function(inputs, result);
    if (!direct) backend_.upload(address(index), result.data, item.bytes());
  }

  device::Backend& backend_;
  Timeline& timeline_;
  PrintLog& prints_;
  const std::shared_ptr<const Executable>& shared_plan_;
  const Executable& plan_;
  const Bindings& bindings_;
  const std::vector<std::shared_ptr<device::Buffer>>& slots_;
  std::vector<std::uint64_t> arguments_;
};

}  // namespace

Bindings::Bindings(const schedule::Capture& capture, const Executable& executable) {
  constants.reserve(capture.entries.size());
  data.reserve(capture.entries.size());
  for (const schedule::Capture::Entry& entry : capture.entries) {
    constants.push_back(entry.node->bits);
    data.push_back(entry.node->storage);
  }
  if (executable.record_words == 0 && executable.options.nan_check == NanCheck::Off &&
      !switches.watches_launches)
    return;
  auto all = std::make_shared<std::vector<Site>>();
  all->reserve(capture.entries.size());
  for (const schedule::Capture::Entry& entry : capture.entries) all->push_back(entry.node->site);
  sites = std::move(all);
}

std::vector<graph::Storage> Engine::run(const std::shared_ptr<const Executable>& executable,
                                        const Bindings& bindings) {
  const Executable& plan = *executable;
  std::vector<std::shared_ptr<device::Buffer>> slots;
  slots.reserve(plan.slots.size());
  const bool replays = plan.may_be_replayed && !switches.watches_launches;
  std::vector<Address>& addresses = plan.replays.addresses;
  if (replays) addresses.resize(plan.slots.size());
  for (const schedule::Slot& slot : plan.slots) {
    const std::size_t number = slots.size();
    slots.push_back(slot.data < 0 ? pool_->allocate(slot.bytes, replays ? addresses[number] : 0)
                                  : bindings.data[plan.items[slot.data].entry].buffer);
    if (replays) addresses[number] = slots.back()->address();
  }

  const bool follows_values = plan.options.nan_check != NanCheck::Off;
  diagnose::Run checked{executable, bindings.sites,         {},
                        {},         plan.options.nan_check, plan.options.assert_level};
  std::vector<graph::Storage> results(bindings.data.size());
  for (int index = 0; index < static_cast<int>(plan.items.size()); ++index) {
    const Item& item = plan.items[index];
    graph::Storage& result = results[item.entry];
    if (schedule::is_leaf(item.kind)) {
      result = bindings.data[item.entry];
      if (follows_values && result.history) checked.given.emplace_back(index, result.history);
    } else if (item.kept) {
      result.buffer = slots[plan.slot_of[index]];
      if (!follows_values || !is_floating(item.dtype)) continue;
      result.history = checked.results.emplace_back(index, std::make_shared<diagnose::History>()).second;
    }
  }
  if (bindings.sites) checked.constants = bindings.constants;
  const Address records = bindings.sites ? fault_log_.add(std::move(checked)) : 0;
  Launcher launcher(*this, executable, bindings, slots);
  if (!replays || !launcher.replay(records, fault_log_)) launcher.run(records, fault_log_.alarm());
  counters.launches.fetch_add(plan.launches, std::memory_order_relaxed);
  return results;
}

}  // namespace pellucid::runtime
