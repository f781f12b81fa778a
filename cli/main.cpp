// The keyway command: its flags and its exit status.
#include <keyway/compare.h>
#include <keyway/keyway.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"

namespace keyway::cli {
namespace {

constexpr int kRefused = 1;
constexpr int kBadUsage = 2;

constexpr const char* kCallHelp = R"(Give OP, then its arguments: keyway call pow x.npy 2.5 -o y.npy
OP is ns::name.overload. The namespace defaults to core; with no overload the arguments choose one.
An argument is x.npy or a literal such as [[1,2],[3,4]], either with a dtype to convert to
(bfloat16:x.npy, int8:[1,2]), or a value (2, -0.5, inf, nan, 1+2j, true). NAME=ARG passes it by name.)";

// CLI11 would split a list and refuse -inf, so a call's words are whatever it did not recognize.
std::vector<std::string> call_words(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  const auto separator = std::ranges::find(words, "--");
  const auto flag =
      std::find_if(words.begin(), separator, [](const std::string& word) { return word.starts_with("--"); });
  if (flag != separator) throw CLI::ExtrasError(command.get_name(), {*flag});
  if (separator != words.end()) words.erase(separator);
  if (words.empty()) throw CLI::RequiredError("OP");
  return words;
}

void flush_output() {
  if (!std::cout.flush()) fail(ErrorCode::Io, "Cannot write to standard output.");
}

int run(int argc, char** argv) {
  CLI::App app("Keyway, an operator dispatcher with pluggable backends.", "keyway");
  app.set_version_flag("--version", "keyway " KEYWAY_VERSION);
  app.require_subcommand(1);

  CallRequest request;
  CLI::App& call = *app.add_subcommand("call", "Call an operator by name")->allow_extras()->footer(kCallHelp);
  call.add_option("--device", request.device, "Move the tensors there first")->type_name("DEVICE");
  call.add_option("-o,--output", request.output, "Save the result instead of printing its values")
      ->type_name("FILE.npy");
  call.add_option("--trace", request.trace, "As --with Trace, and save the trace for Perfetto")->type_name("FILE.json");

  CLI::App& explain =
      *app.add_subcommand("explain", "Show which kernel a call would run, and why")->allow_extras()->footer(kCallHelp);
  explain.add_option("--device", request.device, "Move the tensors there first")->type_name("DEVICE");

  CheckRequest checks;
  CLI::App& check =
      *app.add_subcommand("check", "Compare a backend with the CPU, and an operator's kernels with each other");
  check.add_option("DEVICE", checks.device)->required();
  check.add_option("--only", checks.only, "Some operators, as in 'ns::*', or one case")->type_name("OP[/N]");
  check.add_flag("--large", checks.large, "Add the cases past 4 GiB and 2^31 elements");
  check.add_option("--junit", checks.junit, "Also save a report for CI")->type_name("FILE.xml");

  const CLI::App& devices = *app.add_subcommand("devices", "List the devices, with their memory and dtypes");

  std::string kind;
  std::string project;
  CLI::App& scaffold = *app.add_subcommand("new", "Write a plugin's project in ./NAME");
  scaffold.add_option("KIND", kind)->required()->check(CLI::IsMember({"op", "backend"}));
  scaffold.add_option("NAME", project)->required();

  std::string pattern;
  CLI::App& ops = *app.add_subcommand("ops", "List the operators, and what serves each for each id");
  ops.add_option("PATTERN", pattern, "Part of a name; * and ? are wildcards");

  std::string file;
  std::vector<std::string> opaque_names;
  CLI::App& schema = *app.add_subcommand("schema", "Parse one schema a line, and print each in canonical form");
  schema.add_option("--opaque", opaque_names, "Types to accept beside the built-in ones")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME,...");
  schema.add_option("FILE", file)->required();

  std::vector<std::string> plugins;
  std::vector<std::string> layers;
  const auto add_common = [&](CLI::App* command) {
    const auto add = [&](const char* flag, std::vector<std::string>& values, const char* help) {
      const auto append = [&values](const std::vector<std::string>& more) {
        values.insert(values.end(), more.begin(), more.end());
      };
      return command->add_option_function<std::vector<std::string>>(flag, append, help)->allow_extra_args(false);
    };
    add("--plugin", plugins, "Load a file, or an optional plugin such as opencl")->type_name("PLUGIN");
    add("--with", layers, "Include a layer in the call")->type_name("LAYER");
  };
  add_common(&app);
  std::ranges::for_each(app.get_subcommands({}), add_common);

  try {
    app.parse(argc, argv);
    if (call.parsed()) request.words = call_words(call);
    if (explain.parsed()) request.words = call_words(explain);
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) != 0) return kBadUsage;
    flush_output();  // of the help or the version
    return 0;
  }

  const std::vector<Error> failures = load_default_plugins();
  for (const std::string& path : plugins) load_plugin(path);
  for (const std::string& name : layers) {
    // Keyway declares this layer at its first use, unless a plugin has one of that name.
    if (name == "Compare" && std::ranges::count(list_type_ids(), name, &TensorTypeId::name) == 0) {
      detail::compare_layer();
      request.compares = true;
    }
    if (!find_type_id(name).is_layer())
      fail(ErrorCode::InvalidArgument, "--with takes a layer, and ", name, " is a backend. Use --device.");
    request.layers |= find_type_id(name);
  }

  if (call.parsed()) run_call(request);
  if (explain.parsed()) run_explain(request);
  if (check.parsed()) run_check(checks);
  if (devices.parsed()) run_devices();
  if (scaffold.parsed()) run_new(kind, project);
  if (ops.parsed()) run_ops(pattern);
  if (schema.parsed()) run_schema(file, opaque_names);
  flush_output();
  // Where one of these explains a refusal, the refusal has mentioned it.
  for (const Error& failure : failures) std::cerr << "keyway: warning: " << failure.what() << '\n';
  return 0;
}

}  // namespace
}  // namespace keyway::cli

int main(int argc, char** argv) {
  try {
    return keyway::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "keyway: Out of memory.\n";
  } catch (const std::exception& error) {
    std::cerr << "keyway: " << error.what() << '\n';
  } catch (...) {
    std::cerr << "keyway: A kernel threw something that is not a std::exception.\n";
  }
  return keyway::cli::kRefused;
}
