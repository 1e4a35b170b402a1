#include "script.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include "output.hpp"

namespace pellucid::cli {
namespace {

/// Without the module, `python -m pellucid` would exit with 1, as a fault does. The first two arguments are
/// what to print in that case.
constexpr const char* launcher = R"(
import importlib.util, os, sys
complaint, report, *words = sys.argv[1:]
if getattr(importlib.util.find_spec("pellucid"), "origin", None):
    os.execv(sys.executable, [sys.executable, "-m", "pellucid", "--debug", "nan-check", *words])
print("error:", complaint, file=sys.stderr)
sys.stdout.write(report)
sys.exit(2)
)";

bool names_a_script(const std::vector<std::string>& words) {
  constexpr std::array<std::string_view, 4> with_values = {"--debug", "--device", "--html", "--repro"};
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (words[at] == "-m") return true;
    if (!words[at].starts_with('-')) return words[at].ends_with(".py");
    at += std::ranges::count(with_values, words[at]);
  }
  return false;
}

}  // namespace

void check_if_script(const std::vector<std::string>& words) {
  if (words.empty() || words[0] != "check" || !names_a_script(words)) return;
  // pip puts the command beside the interpreter that has the module.
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("python3");
  const std::string python = access(beside.c_str(), X_OK) == 0 ? beside.string() : "python3";
  const std::string complaint = "a script is checked by Pellucid's Python module, which " + python +
                                " does not have; install it there with pip";
  const bool json = std::ranges::count(words, "--json") > 0;
  std::vector<std::string> command = {python, "-c", launcher, complaint,
                                      json ? error_object(complaint) + "\n" : ""};
  command.insert(command.end(), words.begin() + 1, words.end());
  std::vector<char*> pointers;
  pointers.reserve(command.size() + 1);
  for (std::string& word : command) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execvp(pointers[0], pointers.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + python);
}

void refuse_python(const std::string& model, bool is_check) {
  if (model.ends_with(".ipynb")) {
    throw std::runtime_error(model +
                             " is a notebook; to check it, run `%load_ext pellucid` in its first cell");
  }
  if (!model.ends_with(".py")) return;
  throw std::runtime_error(
      is_check ? model + " is a Python script, which takes only --json, --html, --repro, --debug and --device"
               : model + " is a Python script, and this command takes an ONNX model; use `pellucid check " +
                     model + "`, or `python -m pellucid " + model + "` to run it with no check");
}

}  // namespace pellucid::cli
