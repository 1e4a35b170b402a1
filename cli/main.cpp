// Parses the command line and turns errors into exit statuses. The only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <new>

#include "commands.hpp"
#include "output.hpp"
#include "pellucid/debug.hpp"
#include "pellucid/embedding.hpp"
#include "script.hpp"
#include "session.hpp"

namespace pellucid::cli {
namespace {

using Command = ExitStatus (*)(const Arguments&);

/// An empty value is usually an unset shell variable, and must not pass for a flag that was left out.
std::string complaint_if_empty(const std::string& given) { return given.empty() ? "the value is empty" : ""; }

class Parser {
 public:
  Parser()
      : app_("Names the operation and the element where a NaN was born, in a Python script or an ONNX model.",
             "pellucid") {
    app_.set_version_flag("--version", "pellucid " PELLUCID_VERSION);
    app_.footer(
        "Exit status: 0 clean, 1 a fault or a difference, 2 unknown (not all could be checked) or could not "
        "run.");
    app_.require_subcommand(0, 1);

    CLI::App& check =
        add_command("check", "Run a model or a Python script with the checks on, and report", check_command);
    add_model_flags(check, true);
    check.get_option("model")->description("An ONNX model, or a Python script");
    add_precision(check);
    add_tolerance(check, "Under --precision, the largest error of an output that is no fault");
    check.footer(
        "For a script: pellucid check [--json] [--html FILE] [--repro DIR] SCRIPT.py [ITS ARGUMENTS]");
    add_text(check, "--html", arguments_.html, "FILE", "Write the report as a page");
    add_text(check, "--repro", arguments_.repro, "DIR",
             "Write a small model and inputs that show the same fault");

    CLI::App& run = add_command("run", "Run a model under the options in force", run_command);
    add_model_flags(run);
    add_precision(run);
    add_text(run, "--output", arguments_.output, "FILE",
             "Save the outputs to an npz, safetensors or npy file");
    add_list(run, "--dump", arguments_.dump, "NODE", "Add a node's results to the outputs; takes * and ?");
    run.add_option("--repeat", arguments_.repeat, "Run N times, and give the median time")
        ->check(CLI::Range(1, 100'000'000))
        ->option_text("N");

    CLI::App& explain =
        add_command("explain", "Show the kernels, fusion and lifetimes, running nothing", explain_command);
    add_model_flags(explain);
    add_precision(explain);

    CLI::App& compare = add_command("compare", "Find the first node where two runs part", compare_command);
    add_model_flags(compare);
    add_precision(compare);
    add_text(compare, "--against", arguments_.against, "WHAT",
             "A device, a precision such as f16, another ONNX model, or a file of saved tensors")
        ->required();
    add_tolerance(compare, "The largest error that is no difference");

    CLI::App& precision =
        add_command("precision", "Find the nodes that must stay float32", precision_command);
    add_model_flags(precision, true);
    add_text(precision, "--to", arguments_.to, "f16|bf16",
             "The precision of the other nodes; f16 by default");
    add_text(precision, "--output", arguments_.output, "FILE", "Write the mixed model");
    add_tolerance(precision, "The largest error of an output's element, against its own size");
    add_list(precision, "--keep", arguments_.keep, "NODE",
             "Keep this node in float32 in any case; takes * and ?");
    precision
        .add_option("--margin", arguments_.margin,
                    "How many times a value may grow and still fit; 8 by default")
        ->option_text("X");
    precision
        .add_option("--budget", arguments_.budget, "After so long, keep all nodes that are still in doubt")
        ->option_text("SECONDS");

    add_command("devices", "List the devices, and why any is missing", devices_command)
        .add_flag("--details", arguments_.details, "Add each device's driver, memory, limits and features");
    add_validation(
        add_command("verify", "Plant one fault for each check, and show that each fires", verify_command));
    add_command("config", "List each debug option's value, and where it came from", config_command);
  }

  ExitStatus run(int count, const char* const* words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return ExitStatus::Clean;
    } catch (const CLI::ParseError& error) {
      refuse_python(arguments_.model, app_.got_subcommand("check"));
      throw std::runtime_error(std::string(error.what()) + "; see pellucid --help");
    }
    if (command_ == nullptr) throw std::runtime_error("a command is needed\n\n" + app_.help());
    for (const std::string& list : arguments_.debug) debug().set_from("--debug", list);
    if (command_ == check_command || command_ == precision_command) settle_input_sets();
    refuse_python(arguments_.model, command_ == check_command);
    return arguments_.model.empty() ? command_(arguments_) : advising_on_shapes(command_, arguments_);
  }

 private:
  static CLI::Option* add_text(CLI::App& command, const char* name, std::string& value, const char* form,
                               const char* help) {
    return command.add_option(name, value, help)->check(complaint_if_empty)->option_text(form);
  }

  /// One value each time the flag is given, kept as it is: node names may hold commas and brackets.
  static CLI::Option* add_list(CLI::App& command, const char* name, std::vector<std::string>& values,
                               const char* form, const char* help) {
    return command
        .add_option_function<std::string>(
            name, [&values](const std::string& value) { values.push_back(value); }, help)
        ->trigger_on_parse()
        ->option_text(form);
  }

  CLI::App& add_command(const char* name, const char* help, Command function) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.callback([this, function] { command_ = function; });
    add_text(command, "--device", arguments_.device, "DEVICE", "One that `pellucid devices` lists");
    add_list(command, "--debug", arguments_.debug, "OPTIONS",
             "Debug options, such as nan-check=strict,fusion=off");
    command.add_flag("--json", arguments_.json, "Print one JSON object");
    return command;
  }

  void add_validation(CLI::App& command) {
    command
        .add_option(
            "--validation", arguments_.validation,
            "Vulkan's validation: core, gpu_assisted, synchronization, best_practices, printf, pool_disabled")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->option_text("A,B");
  }

  void add_tolerance(CLI::App& command, const char* help) {
    command.add_option("--tolerance", arguments_.tolerance, help)->option_text("X");
  }

  void add_precision(CLI::App& command) {
    add_text(command, "--precision", arguments_.precision, "f16|bf16",
             "Run the model as if it had been converted");
  }

  /// A list of input sets swallows a model that is named after it.
  void settle_input_sets() {
    std::vector<std::string>& sets = arguments_.input_sets;
    if (arguments_.model.empty() && sets.size() > 1) {
      arguments_.model = sets.back();
      sets.pop_back();
    }
    if (arguments_.model.empty()) {
      throw std::runtime_error(command_ == check_command
                                   ? "a Python script or an ONNX model is required; see pellucid check --help"
                                   : "model is required; see pellucid --help");
    }
    if (!sets.empty()) arguments_.inputs = sets.front();
  }

  void add_model_flags(CLI::App& command, bool takes_many_sets = false) {
    add_text(command, "model", arguments_.model, "FILE", "An ONNX model")->required(!takes_many_sets);
    const std::string forms = "An npz or safetensors file, or a folder of .pb tensors";
    CLI::Option* all =
        takes_many_sets
            ? command.add_option("--inputs", arguments_.input_sets, forms + ", for each input set")
                  ->check(complaint_if_empty)
                  ->option_text("FILE...")
            : add_text(command, "--inputs", arguments_.inputs, "FILE", forms.c_str());
    CLI::Option* one =
        add_list(command, "--input", arguments_.single_inputs, "NAME=FILE", "One input, from an npy file");
    add_list(command, "--shape", arguments_.shapes, "NAME=1x128", "The shape of a seeded input")
        ->excludes(all, one);
    command.add_option("--seed", arguments_.seed, "The seed of the inputs that are made when none are given")
        ->option_text("N")
        ->excludes(all, one);
    add_validation(command);
    add_list(command, "--allow", arguments_.allow, "NODE",
             "This node's NaNs and Infs are intended; takes * and ?");
  }

  CLI::App app_;
  Arguments arguments_;
  Command command_ = nullptr;
};

ExitStatus run_guarded(int count, const char* const* words) {
  // Looked for directly, so that a command line that does not parse still gets its JSON object.
  const bool json =
      std::any_of(words + 1, words + count, [](std::string_view word) { return word == "--json"; });
  try {
    check_if_script({words + 1, words + count});
    const ExitStatus status = Parser().run(count, words);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    print_error("cannot write to standard output", false);
  } catch (const std::bad_alloc&) {
    print_error("out of memory", json);
  } catch (const std::exception& error) {
    print_error(error.what(), json);
  }
  return ExitStatus::CouldNotRun;
}

}  // namespace
}  // namespace pellucid::cli

int main(int count, char** words) {
  pellucid::set_embedding({.is_only_thread = [] { return true; }});
  return static_cast<int>(pellucid::cli::run_guarded(count, words));
}
