// Checker, which names, selects and counts the conformance check's cases.
#pragma once

#include <keyway/check.h>

#include <map>
#include <set>

namespace keyway::detail {

// How a case that did not fail came out. A case that passed is native unless it used the host.
enum class Verdict : uint8_t { Passed, PassedLackingDType, RightlyRefused, Unsupported };

class Checker {
 public:
  // What a running case says about itself, for its failure.
  struct Notes {
    std::string arguments;
  };
  // The code of one case. It throws a Fault or an Error if the case fails.
  using Body = FunctionRef<Verdict(Notes&)>;

  Checker(Device device, const CheckOptions& options);

  Device device() const { return result_.device; }
  bool large() const { return options_.large; }

  // "op/N", counting from 0 for each operator whether or not its cases are selected.
  std::string next_name(const std::string& op);
  // Whether `only` selects every case of that operator, or might select some.
  bool selects(const std::string& op) const;
  bool may_select(const std::string& op) const;

  // Runs the case if it is selected, and counts it in the row of `op`. `name` begins with what next_name gave, and a
  // case whose number there is odd runs on a stream of its own.
  void run(const std::string& name, const std::string& op, Body body);
  // Announces work that a case and its variants share, so that a crash there is charged to that case. Returns false if
  // none of them is selected.
  bool prepare(const std::string& name);
  // Adds a note to the report. Only the first about each subject is kept, and the subject defaults to the text.
  void note(const std::string& text, const std::string& subject = {});
  bool has_failures(const std::string& op) const { return rows_.contains(op) && rows_.at(op).failed != 0; }
  // Runs a case that needs much memory. It is unsupported, with a note, if an Error says that there is too little.
  Verdict unless_memory_is_short(FunctionRef<Verdict()> body);
  void note_without_samples(const std::string& op) { result_.without_samples.push_back(op); }

  // Returns the report. It is an error if no case was selected.
  CheckResult finish();

 private:
  const CheckOptions& options_;
  std::string only_;
  std::string command_;  // up to a case's name
  std::map<std::string, int64_t> numbers_;
  std::map<std::string, CheckResult::Row> rows_;
  std::set<std::string> subjects_;
  CheckResult result_;
};

// Describes the arguments' dtypes, shapes and strides.
std::string describe_arguments(Args args);
// Whether the arguments have a dtype that the device's kernels do not take.
bool lacks_dtype(Device device, Args args);

// Each of these gives the checker one file's cases, always the same ones in the same order.
void check_builtins(Checker& checker);
void check_large_tensors(Checker& checker);
void check_device_functions(Checker& checker);
void check_samples(Checker& checker);

// Whether add_samples has given the operator some.
bool has_samples(const std::string& op);

}  // namespace keyway::detail
