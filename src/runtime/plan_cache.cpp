#include "runtime/plan_cache.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "diagnose/explain.hpp"
#include "profile/host_events.hpp"
#include "runtime/counters.hpp"
#include "runtime/dumps.hpp"

namespace pellucid::runtime {
namespace {

/// A generation of plans ends when it holds this many items, which take a few megabytes.
constexpr std::size_t items_in_generation = 8192;
constexpr std::size_t fewest_plans_in_generation = 4;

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

void add_options(Hasher& hasher, const Options& options) {
  // Turning on a dump or a print makes a new plan, since that is when they are made.
  hasher.add(options.nan_check, options.assert_level, options.fusion, options.fusion_min_ops,
             options.fusion_debug, options.uninitialized_read_check, options.negative_index_check,
             options.race_check, options.ir_output_dir.empty() ? 0 : hash_bytes(options.ir_output_dir).low);
}

void PlanCache::compile_kernels(Executable& executable) {
  const passes::Checks checks = checks_under(executable.options);
  const auto key_of = [&](const schedule::FusedKernel& kernel) {
    Hasher hasher;
    hasher.add(kernel.fingerprint.low, kernel.fingerprint.high, checks.signature(kernel.user != nullptr));
    return hasher.finish();
  };

  decltype(kernels_) fresh;
  std::deque<ir::Kernel> prepared;
  std::vector<const ir::Kernel*> sources;
  std::vector<CompiledKernel*> waiting;
  for (const schedule::Step& step : executable.steps) {
    if (!step.kernel) continue;
    const Hash key = key_of(*step.kernel);
    if (kernels_.contains(key) || fresh.contains(key)) {
      ++counters.cache_hits;
      if (logs(LogLevel::Debug))
        log(LogLevel::Debug, text("{}: cache hit for a kernel, in memory", backend_.name()));
      continue;
    }
    ir::Kernel& code = prepared.emplace_back(*step.kernel->code);
    auto records = std::make_shared<passes::RecordLayout>(
        passes::prepare(code, step.kernel->traced(), checks, backend_.capabilities()));
    waiting.push_back(
        &fresh.emplace(key, CompiledKernel{nullptr, std::move(records), step.kernel->code}).first->second);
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
    kernels_.merge(fresh);
  }

  for (schedule::Step& step : executable.steps) {
    const CompiledKernel compiled = step.kernel ? kernels_.at(key_of(*step.kernel)) : CompiledKernel();
    if (step.kernel) step.kernel->code = compiled.code;
    executable.programs.push_back(compiled.program);
    executable.records.push_back({compiled.records, executable.record_words});
    if (compiled.records) executable.record_words += static_cast<std::size_t>(compiled.records->words);
  }
}

std::shared_ptr<const Executable> PlanCache::find_or_build(const schedule::Capture& capture,
                                                           const Options& options) {
  Hasher hasher;
  hasher.add(capture.key.low, capture.key.high);
  add_options(hasher, options);
  const Hash key = hasher.finish();
  if (options.log_level == LogLevel::Trace && (recent_.contains(key) || older_.contains(key)))
    log(LogLevel::Trace, text("{}: cache hit for a plan", backend_.name()));
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;

  std::shared_ptr<const Executable> executable;
  if (const auto found = older_.find(key); found != older_.end()) {
    executable = found->second;
  } else {
    const profile::Span span("plan");
    auto built = std::make_shared<Executable>(capture, backend_.capabilities(), plan_options(options));
    built->options = options;
    if (options.fusion_debug)
      write_log(LogLevel::Info, diagnose::explain_plan(*built, capture, backend_.name()).text());
    if (!options.ir_output_dir.empty())
      dump_plan(options.ir_output_dir, *built, checks_under(options), backend_);
    compile_kernels(*built);
    built->launches = std::ranges::count_if(built->steps, &schedule::Step::launches);
    built->may_be_replayed = backend_.capabilities().replays && Replays::suit(*built);
    ++counters.plans;
    log(LogLevel::Debug, text("{}: built a plan; nodes: {}, steps: {}", backend_.name(),
                              capture.entries.size(), built->steps.size()));
    executable = std::move(built);
  }
  if (recent_items_ > items_in_generation && recent_.size() >= fewest_plans_in_generation) {
    older_ = std::exchange(recent_, {});
    recent_items_ = 0;
  }
  recent_items_ += executable->items.size();
  return recent_[key] = executable;
}

}  // namespace pellucid::runtime
