// The options in force, and the API that changes them.
#include "base/options.hpp"

#include <algorithm>
#include <mutex>

#include "base/crash.hpp"
#include "base/option_sources.hpp"

namespace pellucid {
namespace {

using Hooks = std::vector<void (*)()>;

struct State {
  std::mutex mutex;
  /// One for each row of the table; empty until the environment has been read.
  Settings settings;
  Settings in_force;  ///< `settings`, with `sensible` applied.
  std::shared_ptr<const Options> snapshot;
  Hooks before_change;
  Hooks after_change;
};

State& state() {
  static auto* const instance = new State;  // Never destroyed, as the table is not.
  return *instance;
}

std::size_t position_of(const OptionRow& row) { return &row - option_table().data(); }

Settings defaults() {
  Settings settings;
  for (const OptionRow& row : option_table()) settings.push_back({&row, row.default_value, "default"});
  return settings;
}

/// Defaults first, so that every option is set.
Settings initial_settings() {
  Settings settings = defaults();
  std::ranges::move(settings_from_environment(), std::back_inserter(settings));
  return settings;
}

Settings overridden(Settings settings, const Settings& changes) {
  settings.resize(option_table().size());
  for (const Setting& change : changes) settings[position_of(*change.row)] = change;
  return settings;
}

/// `sensible` changes only the options that no source has set, so the order of the two does not matter.
Settings with_sensible(Settings settings) {
  const Setting& sensible = settings[position_of(option_named("sensible", "API"))];
  if (sensible.value == "off") return settings;
  for (Setting& implied : settings_from_list(sensible_options, "sensible, from " + sensible.source)) {
    Setting& setting = settings[position_of(*implied.row)];
    if (setting.source == "default") setting = std::move(implied);
  }
  return settings;
}

void publish_watching() {
  switches.watches_launches = switches.logs_launches || switches.dispatch_log || switches.tracing;
}

void publish(const Options& options) {
  switches.device_sync_mode = options.device_sync_mode;
  switches.source_tracebacks = options.source_tracebacks;
  switches.stack_trace_on_error = options.stack_trace_on_error;
  switches.logs_launches =
      options.fusion_debug || options.stack_trace_on_crash || options.op_log_level != LogLevel::NotSet;
  switches.dispatch_log = options.dispatch_log;
  publish_watching();
  report_crashes(options.stack_trace_on_crash);
  switches.loaded = true;
}

void commit(State& locked, const Settings& changes) {
  locked.settings = overridden(std::move(locked.settings), changes);
  locked.in_force = with_sensible(locked.settings);
  auto options = std::make_shared<Options>();
  for (const Setting& setting : locked.in_force) setting.row->store(*options, *setting.row, setting.value);
  publish(*options);
  locked.snapshot = std::move(options);
}

/// Locks the state, once the environment has been read.
std::unique_lock<std::mutex> lock_loaded() {
  std::unique_lock lock(state().mutex);
  if (state().settings.empty()) commit(state(), initial_settings());
  return lock;
}

/// If the environment has not been read, `changes` must set every option.
void change(const Settings& changes) {
  Hooks before;
  Hooks after;
  {
    const std::lock_guard lock(state().mutex);
    const Settings& now = state().settings;
    if (!now.empty() && !std::ranges::equal(state().in_force, with_sensible(overridden(now, changes)), {},
                                            &Setting::value, &Setting::value)) {
      before = state().before_change;
      after = state().after_change;
    }
  }
  for (const auto hook : before) hook();
  {
    const std::lock_guard lock(state().mutex);
    commit(state(), changes);
  }
  for (const auto hook : after) hook();
}

void add_hook(Hooks& hooks, void (*hook)()) {
  const std::lock_guard lock(state().mutex);
  if (std::ranges::find(hooks, hook) == hooks.end()) hooks.push_back(hook);
}

void change_some(const Settings& changes) {
  lock_loaded().unlock();
  change(changes);
}

template <class Choice>
Debug& choose(std::string_view name, Choice choice) {
  return debug().set(name, option_named(name, "API").choices.at(static_cast<std::size_t>(choice)));
}

}  // namespace

std::mutex& options_mutex() { return state().mutex; }

std::shared_ptr<const Options>& thread_options() {
  thread_local std::shared_ptr<const Options> options;
  return options;
}

std::shared_ptr<const Options> current_options() {
  if (const std::shared_ptr<const Options>& own = thread_options()) return own;
  const auto lock = lock_loaded();
  return state().snapshot;
}

void before_options_change(void (*hook)()) { add_hook(state().before_change, hook); }
void after_options_change(void (*hook)()) { add_hook(state().after_change, hook); }

void set_tracing(bool on) {
  const std::lock_guard lock(state().mutex);
  switches.tracing = on;
  publish_watching();
}

Debug& debug() {
  static Debug instance;
  return instance;
}

Debug& Debug::set(std::string_view name, std::string_view value) {
  change_some({make_setting(name, value, "API")});
  return *this;
}

Debug& Debug::set_from(std::string_view source, std::string_view list) {
  change_some(settings_from_list(list, source));
  return *this;
}

Debug& Debug::set_nan_check(NanCheck mode) { return choose("nan-check", mode); }
Debug& Debug::set_assert_level(AssertLevel level) { return choose("assert-level", level); }
Debug& Debug::set_fusion(bool on) { return choose("fusion", on); }
Debug& Debug::set_log_level(LogLevel level) { return choose("log-level", level); }
Debug& Debug::set_uninitialized_read_check(bool on) { return choose("uninitialized-read-check", on); }
Debug& Debug::set_device_sync_mode(bool on) { return choose("device-sync-mode", on); }
Debug& Debug::set_source_tracebacks(bool on) { return choose("source-tracebacks", on); }
Debug& Debug::set_stack_trace_on_error(bool on) { return choose("stack-trace-on-error", on); }
Debug& Debug::set_stack_trace_on_crash(bool on) { return choose("stack-trace-on-crash", on); }
Debug& Debug::set_sensible(bool on) { return choose("sensible", on); }
Debug& Debug::set_op_log_level(LogLevel level) { return choose("op-log-level", level); }
Debug& Debug::set_log_dir(std::string_view folder) { return set("log-dir", folder); }
Debug& Debug::set_print_style(PrintStyle style) { return choose("print-style", style); }
Debug& Debug::set_print_dir(std::string_view folder) { return set("print-dir", folder); }
Debug& Debug::set_ir_output_dir(std::string_view folder) { return set("ir-output-dir", folder); }
Debug& Debug::set_fusion_min_ops(std::int64_t count) { return set("fusion-min-ops", std::to_string(count)); }
Debug& Debug::set_fusion_debug(bool on) { return choose("fusion-debug", on); }
Debug& Debug::set_race_check(bool on) { return choose("race-check", on); }
Debug& Debug::set_negative_index_check(bool on) { return choose("negative-index-check", on); }
Debug& Debug::set_dispatch_log(bool on) { return choose("dispatch-log", on); }
Debug& Debug::set_profiling_enabled(bool on) { return choose("profiling-enabled", on); }
Debug& Debug::set_profiling_output_path(std::string_view path) { return set("profiling-output-path", path); }
Debug& Debug::set_profiling_warmup_steps(std::int64_t count) {
  return set("profiling-warmup-steps", std::to_string(count));
}
Debug& Debug::set_profiling_active_steps(std::int64_t count) {
  return set("profiling-active-steps", std::to_string(count));
}
Debug& Debug::set_profiling_periodic_flush_seconds(std::int64_t seconds) {
  return set("profiling-periodic-flush-seconds", std::to_string(seconds));
}
Debug& Debug::set_profiling_dynolog_enabled(bool on) { return choose("profiling-dynolog-enabled", on); }

OptionInfo Debug::describe(std::string_view name) const {
  const OptionRow& row = option_named(name, "API");
  std::vector<std::string> values = row.choices;
  std::ranges::stable_partition(values,
                                [&row](const std::string& value) { return value == row.default_value; });
  const auto lock = lock_loaded();
  const Setting& setting = state().in_force[position_of(row)];
  return {row.name, row.kind, setting.value, setting.source, row.default_value, values, row.help};
}

std::vector<OptionInfo> Debug::options() const {
  std::vector<OptionInfo> all;
  for (const OptionRow& row : option_table()) all.push_back(describe(row.name));
  return all;
}

Debug& Debug::reset() {
  change(defaults());
  return *this;
}

Debug& Debug::reload() {
  change(initial_settings());
  return *this;
}

}  // namespace pellucid
