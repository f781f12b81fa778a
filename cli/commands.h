// The subcommands. Each prints to standard output, and throws to refuse.
#pragma once

#include <keyway/type_id.h>

#include <optional>
#include <string>
#include <vector>

namespace keyway::cli {

struct CallRequest {
  std::vector<std::string> words;  // the operator, then its arguments
  std::optional<std::string> device;
  std::optional<std::string> output;
  std::optional<std::string> trace;  // a file for the Trace layer's JSON
  TensorTypeSet layers;              // included during the call itself
  bool compares = false;             // whether Keyway's own Compare is one of them
};

struct CheckRequest {
  std::string device;
  std::string only;
  bool large = false;
  std::optional<std::string> junit;  // a file for the report
};

void run_call(const CallRequest& request);
void run_explain(const CallRequest& request);
void run_check(const CheckRequest& request);
void run_devices();
// `kind` is "op" or "backend".
void run_new(const std::string& kind, const std::string& name);
void run_ops(const std::string& pattern);
void run_schema(const std::string& path, const std::vector<std::string>& opaque_names);

}  // namespace keyway::cli
