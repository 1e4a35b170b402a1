#include "runtime/execution.hpp"

#include <algorithm>

#include "runtime/counters.hpp"
#include "runtime/launch_watch.hpp"

namespace pellucid::runtime {

using device::Address;
using schedule::Item;
using schedule::Step;

Execution::Execution(Engine& engine, std::shared_ptr<const Executable> plan, graph::Graph graph,
                     std::span<const Storage> inputs, const Session& session, Results& results,
                     bool is_replay)
    : engine_(engine),
      backend_(engine.backend()),
      plan_(latest_of(std::move(plan))),
      graph_(std::move(graph)),
      replays_(plan_->may_be_replayed && !switches.watches_launches) {
  std::vector<Address>& addresses = plan_->replays.addresses;
  if (replays_) addresses.resize(plan_->slots.size());
  slots_.reserve(plan_->slots.size());
  for (const schedule::Slot& slot : plan_->slots) {
    const std::size_t number = slots_.size();
    slots_.push_back(slot.data < 0 ? engine.pool().allocate(slot.bytes, replays_ ? addresses[number] : 0)
                                   : inputs[plan_->items[slot.data].value].buffer);
    if (replays_) addresses[number] = slots_.back()->address();
  }

  results.reserve(slots_.size() + inputs.size());
  const bool follows_values = plan_->options.nan_check != NanCheck::Off;
  blame::Run checked{plan_,
                     graph_,
                     {},
                     {},
                     plan_->options.nan_check,
                     plan_->options.assert_level,
                     is_replay ? next_operation() : 0};
  for (int index = 0; index < std::ssize(plan_->items); ++index) {
    const Item& item = plan_->items[index];
    if (item.kind == graph::Kind::Input) {
      const Storage& result = results.add(item.value) = inputs[item.value];
      if (follows_values && result.history) checked.given.emplace_back(index, result.history);
    } else if (item.kept) {
      Storage& result = results.add(item.value);
      const int slot = plan_->slot_of[index];
      result.buffer = slots_[slot];
      result.thread = std::this_thread::get_id();
      result.operation = is_replay ? checked.replayed_at : graph_.site(item.value).operation;
      if (const int base = plan_->slots[slot].data; base >= 0)
        result.loan = inputs[plan_->items[base].value].loan;
      if (!follows_values || !is_floating(item.dtype)) continue;
      result.history = checked.results.emplace_back(index, std::make_shared<blame::History>()).second;
    }
  }
  if (follows_values || plan_->record_words > 0) checks_ = {std::move(checked), session.ledger(engine)};
  if (follows_values && (plan_->may_give_signs || !plan_->attentions.empty())) {
    for (const Storage& input : inputs) checks_->inputs.push_back(input.buffer);
    checks_->plan = plan_;
    settles_at_once_ = std::ranges::any_of(inputs, &Storage::is_shared);
  }
  counters.launches.fetch_add(plan_->launches, std::memory_order_relaxed);
}

void Execution::advance() {
  if (is_finished()) return;
  const bool is_checked = checks_.has_value();
  const Address records = is_checked ? engine_.fault_log().add(*std::exchange(checks_, std::nullopt)) : 0;
  const bool is_paced = embedding().check_signals != nullptr;
  const bool is_queued = is_paced && !backend_.capabilities().host_memory;
  if (next_step_ == 0 && replays_ && replay(records)) {
    next_step_ = plan_->steps.size();
    if (is_queued) engine_.pacer().count(plan_->work, backend_);
  }
  const Pacer::Clock::time_point deadline = Pacer::Clock::now() + Pacer::slice;
  while (next_step_ < plan_->steps.size()) {
    run_step(next_step_, records);
    if (is_queued) engine_.pacer().count(plan_->steps[next_step_].work, backend_);
    if (++next_step_ == plan_->steps.size() || !is_paced || Pacer::Clock::now() < deadline) continue;
    if (is_checked) checks_ = engine_.fault_log().take_back_latest();
    return;
  }
  slots_.clear();
  if (settles_at_once_) engine_.fault_log().settle();
}

FaultLog::Entry Execution::finish_apart() {
  while (!is_finished()) advance();
  return engine_.fault_log().take_only();
}

void Execution::run_step(std::size_t number, Address records) {
  const Step& step = plan_->steps[number];
  const auto start = [&] {
    if (step.kernel) launch(number, records);
    if (step.is_call()) call(number, records);
    if (step.kind != Step::Kind::Copy) return;
    const Item& write = plan_->items[step.item];
    backend_.copy(address(step.item), address(write.inputs[0]), write.bytes());
  };
  const auto start_timed = [&] { engine_.timeline().run_step(plan_, number, graph_, std::ref(start)); };
  if (!switches.watches_launches) {
    start();
  } else if (switches.logs_launches && (step.launches() || step.kind == Step::Kind::HostCall)) {
    watch_launch(backend_, *plan_, step, graph_, start_timed);
  } else {
    start_timed();
  }
}

bool Execution::replay(Address records) {
  const FaultLog& log = engine_.fault_log();
  Hasher key(plan_->replays.addresses.size() + graph_.constants().size() + 4);
  key.add_list(plan_->replays.addresses);
  key.add_list(graph_.constants());
  key.add(log.evidence(), log.fixed_place());
  const std::size_t record_bytes = plan_->record_words * sizeof(std::uint64_t);
  const device::Replay* recorded = plan_->replays.find(backend_, key.finish(), [&] {
    backend_.fill(log.fixed_place(), 0xff, record_bytes);
    for (std::size_t number = 0; number < plan_->steps.size(); ++number) run_step(number, log.fixed_place());
  });
  if (recorded == nullptr) return false;
  recorded->start();
  backend_.copy(records, log.fixed_place(), record_bytes);
  return true;
}

void Execution::launch(std::size_t step, Address records) {
  const schedule::FusedKernel& kernel = *plan_->steps[step].kernel;
  arguments_.clear();
  constexpr std::size_t most_for_checks = 5;
  arguments_.reserve(kernel.buffers.size() + kernel.scalars.size() + most_for_checks);
  for (const int item : kernel.buffers) arguments_.push_back(address(item));
  const bool prints = kernel.user && kernel.traced()->print_words > 0;
  std::uint32_t number = 0;
  if (kernel.user) {
    for (std::size_t at = 0; at < kernel.buffers.size(); ++at)
      arguments_[at] +=
          kernel.user->buffers[at].layout.offset * size_of(plan_->items[kernel.buffers[at]].dtype);
  }
  if (prints) {
    number = engine_.prints().add(kernel.user->kernel, kernel.groups * kernel.code->group_size);
    arguments_.push_back(engine_.prints().address());
  }
  if (plan_->records[step].layout->words > 0) {
    arguments_.push_back(records + plan_->records[step].first_word * sizeof(std::uint64_t));
    arguments_.push_back(engine_.fault_log().evidence());
  }
  for (const schedule::ScalarArgument& scalar : kernel.scalars) {
    arguments_.push_back(
        scalar.constant < 0 ? scalar.bits : plan_->items[scalar.constant].constant_among(graph_.constants()));
  }
  if (prints) arguments_.push_back(number);
  if (plan_->records[step].layout->patterns != 0) arguments_.push_back(passes::map_words(kernel.keys()));
  backend_.launch(*plan_->programs[step], {kernel.groups, arguments_, kernel.work, kernel.in_order});
}

void Execution::call(std::size_t step, Address records) {
  const int item = plan_->steps[step].item;
  arguments_.clear();
  for (const int operand : plan_->items[item].inputs) arguments_.push_back(address(operand));
  if (plan_->items[item].call()->signature.attention) {
    const auto& [layout, word, has_signs] = plan_->records[step];
    arguments_.insert(arguments_.end(),
                      {has_signs ? records + word * sizeof(std::uint64_t) : 0,
                       engine_.fault_log().evidence() + passes::EvidenceLog::Alarm * sizeof(std::uint64_t),
                       plan_->options.nan_check == NanCheck::Strict ? 1U : 0U});
  }
  plan_->routines[step].run(arguments_, address(item));
}

}  // namespace pellucid::runtime
