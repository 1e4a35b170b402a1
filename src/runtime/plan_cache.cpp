#include "runtime/plan_cache.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "compiler/schedule/explain.hpp"
#include "device/generated_routine.hpp"
#include "profile/host_events.hpp"
#include "runtime/counters.hpp"
#include "runtime/dumps.hpp"
#include "runtime/pacer.hpp"
#include "runtime/planning.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace pellucid::runtime {
namespace {

/// Whatever a compiler is given, and above all what it refuses, is left where the user can look at it.
std::vector<std::shared_ptr<device::Program>> compile(device::Backend& backend,
                                                      std::span<const ir::Kernel* const> kernels) {
  std::vector<std::shared_ptr<device::Program>> programs;
  profile::Span span("compile");
  span.arguments.add("on", backend.name()).add_integer("kernels", std::ssize(kernels));
  try {
    programs = backend.compile(kernels);
  } catch (const Error& error) {
    const std::string path = dump_latest(kernels, backend);
    if (path.empty()) throw;
    throw Error(error.error_kind(),
                text("{}\nThe source is in {}, and its IR beside it.", error.what(), printable(path)));
  }
  const std::int64_t cached = std::ranges::count_if(programs, &device::Program::from_disk_cache);
  span.arguments.add_integer("from the cache", cached);
  if (cached < std::ssize(programs)) dump_latest(kernels, backend);
  return programs;
}

template <class Word>
Hash extended(const Hash& key, const std::vector<Word>& words) {
  Hasher hasher;
  hasher.add(key.low, key.high);
  hasher.add_list(words);
  return hasher.finish();
}

/// Whether a second run would have the same bits as the first, and change nothing.
bool is_repeatable(const schedule::Plan& plan) {
  using schedule::Step;
  const auto item_varies = [](const schedule::Item& item) {
    return item.kind == graph::Kind::Input ? !item.kept : item.kind == graph::Kind::Scatter;
  };
  const auto step_varies = [](const Step& step) {
    return step.kind == Step::Kind::Claim || step.kind == Step::Kind::Allocate ||
           (step.kernel && step.kernel->user);
  };
  return std::ranges::none_of(plan.items, item_varies) && std::ranges::none_of(plan.steps, step_varies);
}

/// Its inputs are mostly weights, so it costs little memory to keep them until the next wait.
bool is_network(const Executable& plan) {
  constexpr std::int64_t fewest_calls = 8;
  return !plan.attentions.empty() ||
         std::ranges::count_if(plan.steps, &schedule::Step::is_call) >= fewest_calls;
}

Hash key_of(const Hash& fingerprint, int checks) { return extended(fingerprint, std::vector{checks}); }

}  // namespace

/// The kernels of one plan. Those that are not at hand are compiled together.
class PlanCache::Batch {
 public:
  explicit Batch(PlanCache& cache) : cache_(cache) {}

  /// Its program is there after `finish`.
  const CompiledKernel& add(const Hash& fingerprint, std::shared_ptr<const ir::Kernel> lowered,
                            const ir::UserKernel* user, const passes::Checks& checks) {
    const Hash key = key_of(fingerprint, checks.signature(user != nullptr));
    const auto [entry, is_new] = used_.try_emplace(key, cache_.kernels_.find(key));
    CompiledKernel& kernel = entry->second;
    if (!is_new || kernel.program) {
      ++counters.cache_hits;
      if (logs(LogLevel::Debug))
        log(LogLevel::Debug, text("{}: cache hit for a kernel, in memory", cache_.backend_.name()));
      return kernel;
    }
    ir::Kernel& code = prepared_.emplace_back(*lowered);
    kernel.records = std::make_shared<passes::RecordLayout>(
        passes::prepare(code, user, checks, cache_.backend_.capabilities()));
    kernel.code = std::move(lowered);
    waiting_.push_back(&kernel);
    return kernel;
  }

  void finish() {
    if (prepared_.empty()) return;
    std::vector<const ir::Kernel*> sources;
    for (const ir::Kernel& code : prepared_) sources.push_back(&code);
    const std::vector<std::shared_ptr<device::Program>> programs = compile(cache_.backend_, sources);
    for (std::size_t k = 0; k < programs.size(); ++k) {
      ++(programs[k]->from_disk_cache ? counters.cache_hits : counters.compiles);
      log(LogLevel::Debug,
          text("{}: {}", cache_.backend_.name(),
               programs[k]->from_disk_cache ? "cache hit for a kernel, on disk" : "compiled a kernel"));
      waiting_[k]->program = programs[k];
    }
    for (const auto& [key, kernel] : used_) cache_.kernels_.add(key, kernel);
  }

 private:
  PlanCache& cache_;
  std::unordered_map<Hash, CompiledKernel, Hash::Bucket> used_;
  std::deque<ir::Kernel> prepared_;
  std::vector<CompiledKernel*> waiting_;
};

std::shared_ptr<const Executable> latest_of(std::shared_ptr<const Executable> plan) {
  while (plan->successor) plan = std::shared_ptr(plan->successor);
  return plan;
}

passes::Checks checks_under(const Options& options) {
  const AssertLevel level = options.assert_level;
  return {.nonfinite = options.nan_check != NanCheck::Off,
          .indices = level != AssertLevel::None,
          .negative_indices = options.negative_index_check,
          .everything = level == AssertLevel::All || level == AssertLevel::Warn,
          .goes_on = level == AssertLevel::Warn,
          .unwritten = options.uninitialized_read_check,
          .races = options.race_check};
}

schedule::PlanOptions plan_options(const Options& options) {
  return {options.fusion, options.nan_check != NanCheck::Off, options.fusion_min_ops};
}

void PlanCache::compile_kernels(Executable& executable, const std::vector<Hash>& recording) {
  const passes::Checks checks = checks_under(executable.options);
  Batch batch(*this);
  std::vector<const CompiledKernel*> kernels;
  std::vector<std::pair<device::OwnKernels*, const CompiledKernel*>> of_routines;
  for (const schedule::Step& step : executable.steps) {
    const device::Routine& routine = executable.routines[kernels.size()];
    kernels.push_back(nullptr);
    if (routine.expect) routine.expect();
    if (routine.kernels && routine.kernels->programs.empty()) {
      for (ir::Kernel& made : routine.kernels->make()) {
        const auto code = std::make_shared<const ir::Kernel>(std::move(made));
        of_routines.emplace_back(routine.kernels.get(),
                                 &batch.add(ir::fingerprint(*code), code, nullptr, {}));
      }
    }
    if (!step.kernel) continue;
    const Hash& fingerprint = step.kernel->fingerprint;
    passes::Checks own = checks;
    // One that has had to record in another plan is likely to again, as a mask's kernel is.
    own.only_signs = executable.may_give_signs && std::ranges::count(recording, fingerprint) == 0 &&
                     !kernels_.find(key_of(fingerprint, checks.signature(false))).program;
    kernels.back() = &batch.add(fingerprint, step.kernel->code, step.kernel->traced(), own);
  }
  batch.finish();
  for (const auto& [own, kernel] : of_routines) own->programs.push_back(kernel->program);

  executable.programs.clear();
  executable.records.clear();
  executable.record_words = executable.map_words = 0;
  for (schedule::Step& step : executable.steps) {
    const CompiledKernel compiled = step.kernel ? *kernels[executable.programs.size()] : CompiledKernel();
    if (step.kernel) step.kernel->code = compiled.code;
    executable.programs.push_back(compiled.program);
    executable.records.push_back({compiled.records, executable.record_words});
    if (checks.nonfinite && step.is_call() && executable.items[step.item].call()->signature.attention) {
      executable.records.back().has_signs = true;
      ++executable.record_words;
    }
    if (!compiled.records) continue;
    executable.record_words += static_cast<std::size_t>(compiled.records->words);
    if (compiled.records->patterns != 0) executable.map_words += passes::map_words(step.kernel->keys());
  }
}

void PlanCache::make_recording(const std::shared_ptr<const Executable>& plan,
                               std::span<const std::size_t> steps) {
  const std::shared_ptr<const Executable> latest = latest_of(plan);
  const auto records = [&](std::size_t step) { return latest->records[step].layout->sign == 0; };
  if (std::ranges::all_of(steps, records)) return;
  std::vector<Hash> recording;
  for (std::size_t step = 0; step < latest->steps.size(); ++step) {
    const std::optional<schedule::FusedKernel>& kernel = latest->steps[step].kernel;
    if (kernel && (latest->records[step].layout->patterns != 0 || std::ranges::count(steps, step) > 0))
      recording.push_back(kernel->fingerprint);
  }
  const auto successor = std::make_shared<Executable>(*latest);
  successor->replays = {};
  compile_kernels(*successor, recording);
  latest->successor = successor;
}

std::shared_ptr<const Executable> PlanCache::find_or_build(const graph::Graph& graph, const Options& options,
                                                           const graph::MergeOptions& merging,
                                                           bool inputs_last) {
  Hash key{graph.key().low ^ options.compile_key.low, graph.key().high ^ options.compile_key.high};
  if (!merging.left_apart.empty()) key = extended(key, merging.left_apart);
  while (std::shared_ptr<const Executable> known = plans_.find(key)) {
    const auto holds = [&](const auto& assumed) {
      return graph.constants()[assumed.first] == assumed.second;
    };
    if (std::ranges::all_of(known->assumptions, holds)) {
      if (logs(LogLevel::Trace)) log(LogLevel::Trace, text("{}: cache hit for a plan", backend_.name()));
      return known;
    }
    std::vector<Bits> constants;
    for (const auto& [value, assumed] : known->assumptions) constants.push_back(graph.constants()[value]);
    key = extended(key, constants);
  }
  const profile::Span span("plan");
  const std::shared_ptr<Executable> built = make_plan(graph, backend_, options, merging);
  if (options.fusion_debug)
    write_log(LogLevel::Info, schedule::explain_plan(*built, graph, backend_.name()).text());
  if (!options.ir_output_dir.empty())
    dump_plan(options.ir_output_dir, *built, checks_under(options), backend_);
  built->launches = std::ranges::count_if(built->steps, &schedule::Step::launches);
  for (const schedule::Step& step : built->steps) {
    built->work += step.work;
    built->routines.push_back(step.is_call() ? backend_.routine_for(built->items[step.item].call()->signature)
                                             : device::Routine());
  }
  // The CPU compiles a cold path when a launch first takes it.
  built->may_give_signs = options.nan_check != NanCheck::Off && backend_.capabilities().is_gpu() &&
                          (inputs_last || is_network(*built)) && is_repeatable(*built);
  compile_kernels(*built, {});
  // A recording cannot pause, and so much work would gain nothing by it.
  built->may_be_replayed =
      backend_.capabilities().replays && Replays::suit(*built) && built->work < Pacer::most_work;
  ++counters.plans;
  log(LogLevel::Debug,
      text("{}: built a plan; nodes: {}, steps: {}", backend_.name(), graph.size(), built->steps.size()));
  plans_.add(key, built, built->items.size());
  return built;
}

}  // namespace pellucid::runtime
