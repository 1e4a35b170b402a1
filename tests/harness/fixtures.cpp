// The fixtures, and the entry point of every test program.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "harness/harness.hpp"
#include "pellucid/device_state.hpp"

namespace pellucid::test {
namespace {

/// So that the developer's own settings cannot change what a test sees.
void forget_settings() {
  std::vector<std::string> names = {"PELLUCID_CONFIG", "PELLUCID_DEVICE"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    if (setting.starts_with("PELLUCID_DEBUG")) names.emplace_back(setting.substr(0, setting.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

/// A test that planted a fault may leave work behind that would raise it in the next test.
void drain() {
  constexpr int most_faults = 100;
  for (int attempt = 0; attempt < most_faults; ++attempt) {
    try {
      synchronize();
      return;
    } catch (const Fault&) {
      continue;
    }
  }
}

/// A software Vulkan driver compiles so slowly that these tests would take minutes.
bool is_too_slow(const std::string& device) {
  if (!device.ends_with("vulkan") || std::getenv("PELLUCID_TEST_SLOW") != nullptr) return false;
  const std::string_view test = testing::UnitTest::GetInstance()->current_test_info()->name();
  const bool heavy = device == "wide_vulkan" ? !test.starts_with("WritesThroughViews")
                                             : test.find("Random") != test.npos ||
                                                   test.starts_with("ABirthIsFoundAfterThousands") ||
                                                   test.starts_with("GiveTheSameVerdictsUnfused");
  return heavy &&
         std::ranges::count(device_properties("vulkan"), Properties::value_type("kind", "software")) > 0;
}

}  // namespace

void OnReference::SetUp() {
  debug().reset();
  set_device("reference");
}

void OnReference::TearDown() {
  drain();
  debug().reset();
  clear_notes();
}

void OnDevice::SetUp() {
  OnReference::SetUp();
  try {
    set_device(device_named(GetParam()));
  } catch (const Error& error) {
    const char* required = std::getenv("PELLUCID_TEST_REQUIRE");
    if (error.error_kind() != ErrorKind::Device || (required != nullptr && required == GetParam())) throw;
    GTEST_SKIP() << error.what();
  }
  if (is_too_slow(GetParam()))
    GTEST_SKIP() << "it is slow on a software driver; PELLUCID_TEST_SLOW=1 runs it";
}

void OnDevice::TearDown() {
  OnReference::TearDown();
  for (const ValidationMessage& message : validation_status().messages) ADD_FAILURE() << message.text;
}

std::string device_label(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace pellucid::test

int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  pellucid::test::forget_settings();
  // Lavapipe leaks each time it is loaded. Once it is unloaded, the leak checker blames what takes its place.
  if (std::getenv("PELLUCID_TEST_SANITIZED") != nullptr) dlopen("libvulkan_lvp.so", RTLD_LAZY);
  const pellucid::test::TemporaryFolder scratch;
  // PELLUCID_TEST_CACHE_DIR keeps kernels between runs, for quick edits.
  const char* kept = std::getenv("PELLUCID_TEST_CACHE_DIR");
  const pellucid::test::Variable cache("PELLUCID_CACHE_DIR", kept != nullptr ? kept : scratch.path());
  return RUN_ALL_TESTS();
}
