// The options in force, and the API that changes them.
#include "base/options.hpp"

#include <algorithm>
#include <mutex>

#include "base/option_sources.hpp"

namespace pellucid {
namespace {

struct State {
  std::mutex mutex;
  /// One for each row of the table; empty until the environment has been read.
  Settings settings;
  std::shared_ptr<const Options> snapshot;
  std::vector<void (*)()> hooks;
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

void commit(State& locked, const Settings& changes) {
  locked.settings = overridden(std::move(locked.settings), changes);
  auto options = std::make_shared<Options>();
  for (const Setting& setting : locked.settings) setting.row->store(*options, *setting.row, setting.value);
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
  std::vector<void (*)()> hooks;
  {
    const std::lock_guard lock(state().mutex);
    const Settings& now = state().settings;
    if (!now.empty() &&
        !std::ranges::equal(now, overridden(now, changes), {}, &Setting::value, &Setting::value)) {
      hooks = state().hooks;
    }
  }
  for (const auto hook : hooks) hook();
  const std::lock_guard lock(state().mutex);
  commit(state(), changes);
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

std::shared_ptr<const Options> current_options() {
  const auto lock = lock_loaded();
  return state().snapshot;
}

void before_options_change(void (*hook)()) {
  const std::lock_guard lock(state().mutex);
  if (std::ranges::find(state().hooks, hook) == state().hooks.end()) state().hooks.push_back(hook);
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

OptionInfo Debug::describe(std::string_view name) const {
  const OptionRow& row = option_named(name, "API");
  std::vector<std::string> values = row.choices;
  std::ranges::stable_partition(values,
                                [&row](const std::string& value) { return value == row.default_value; });
  const auto lock = lock_loaded();
  const Setting& setting = state().settings[position_of(row)];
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
