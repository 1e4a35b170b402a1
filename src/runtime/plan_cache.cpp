#include "runtime/plan_cache.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "compiler/schedule/explain.hpp"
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

}  // namespace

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

void PlanCache::compile_kernels(Executable& executable) {
  const passes::Checks checks = checks_under(executable.options);
  const auto key_of = [&](const schedule::FusedKernel& kernel) {
    Hasher hasher;
    hasher.add(kernel.fingerprint.low, kernel.fingerprint.high, checks.signature(kernel.user != nullptr));
    return hasher.finish();
  };

  std::unordered_map<Hash, CompiledKernel, Hash::Bucket> used;
  std::deque<ir::Kernel> prepared;
  std::vector<const ir::Kernel*> sources;
  std::vector<CompiledKernel*> waiting;
  for (const schedule::Step& step : executable.steps) {
    if (!step.kernel) continue;
    const Hash key = key_of(*step.kernel);
    if (CompiledKernel known = kernels_.find(key); known.program) used.emplace(key, std::move(known));
    if (used.contains(key)) {
      ++counters.cache_hits;
      if (logs(LogLevel::Debug))
        log(LogLevel::Debug, text("{}: cache hit for a kernel, in memory", backend_.name()));
      continue;
    }
    ir::Kernel& code = prepared.emplace_back(*step.kernel->code);
    auto records = std::make_shared<passes::RecordLayout>(
        passes::prepare(code, step.kernel->traced(), checks, backend_.capabilities()));
    waiting.push_back(
        &used.emplace(key, CompiledKernel{nullptr, std::move(records), step.kernel->code}).first->second);
    sources.push_back(&code);
  }
  if (!sources.empty()) {
    const std::vector<std::shared_ptr<device::Program>> programs = compile(backend_, sources);
    for (std::size_t k = 0; k < programs.size(); ++k) {
      ++(programs[k]->from_disk_cache ? counters.cache_hits : counters.compiles);
      log(LogLevel::Debug,
          text("{}: {}", backend_.name(),
               programs[k]->from_disk_cache ? "cache hit for a kernel, on disk" : "compiled a kernel"));
      waiting[k]->program = programs[k];
    }
    for (const auto& [key, kernel] : used) kernels_.add(key, kernel);
  }

  for (schedule::Step& step : executable.steps) {
    const CompiledKernel compiled = step.kernel ? used.at(key_of(*step.kernel)) : CompiledKernel();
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

std::shared_ptr<const Executable> PlanCache::find_or_build(const graph::Graph& graph, const Options& options,
                                                           const graph::MergeOptions& merging) {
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
  compile_kernels(*built);
  built->launches = std::ranges::count_if(built->steps, &schedule::Step::launches);
  for (const schedule::Step& step : built->steps) {
    built->work += step.work;
    built->routines.push_back(step.is_call() ? backend_.routine_for(built->items[step.item].call()->signature)
                                             : device::Routine());
  }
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
