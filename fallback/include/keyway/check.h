// The conformance check, which compares a backend with the CPU, and an operator's kernels with each other.
// docs/testing.md says what it tries.
#pragma once

#include <keyway/library.h>
#include <keyway/testing.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// The arguments of one call, with tensors on the CPU. Those with defaults may be left out.
using Sample = std::vector<IValue>;

struct SampleOptions {
  // For results of any dtype, and of particular ones. Where neither says, a dtype has its default.
  std::optional<testing::Tolerance> tolerance{};
  std::map<DType, testing::Tolerance> tolerance_for{};
  // A plain statement of what the operator does, with which every kernel is then compared. It takes all the arguments,
  // on the CPU, writes to those that the operator writes, and returns its results. Without it, the lowest CPU kernel
  // serves.
  std::function<std::vector<IValue>(Args args)> reference{};
  // The names of the written arguments that it overwrites whole and does not read. Unset, these are the ones whose
  // names are `out`, `output` or `result`, alone or before a digit or an underscore.
  std::optional<std::vector<std::string>> outputs{};
  bool any_strides = true;       // false if its results depend on its arguments' strides or offsets
  bool exact_derivative = true;  // false if its derivative is not meant to match finite differences
};

// Has the check try `op` on what `make` returns. The samples are kept as an operator in the namespace `check`, so they
// go when the library does, and an operator has one set of them.
KEYWAY_API void add_samples(Library& library, std::string_view op, std::function<std::vector<Sample>()> make,
                            SampleOptions options = {}, SourceLine where = SourceLine::here());
// The same with no `outputs`. For a sample itself, a device may differ from the CPU by only `ulps` units in the last
// place.
KEYWAY_API void add_samples(Library& library, std::string_view op, std::vector<Sample> (*make)(), double ulps,
                            SourceLine where = SourceLine::here());

// What check_backend gives. CheckResult says more.
struct CheckReport {
  // As in CheckResult, where the cases that a device leaves to the fallback for their dtype are counted apart.
  struct Row {
    std::string op;
    int64_t native = 0;
    int64_t fallback = 0;
    int64_t failed = 0;
  };
  struct Failure {
    std::string name;       // of the case, such as "core::square/12" or "demo::f/0:transposed"
    std::string arguments;  // their dtypes, shapes and strides
    std::string reason;
    std::string command;  // for a shell, to run this case alone
  };

  std::vector<Row> rows;
  std::vector<Failure> failures;
};

struct CheckOptions {
  // An operator with its overloads, one overload, or one case. `*` and `?` are wildcards. The namespace defaults to
  // core.
  std::string only{};
  // Adds the cases past 4 GiB and 2^31 elements.
  bool large = false;
  // Called before each case, with its name and the command that runs it alone.
  std::function<void(const std::string& name, const std::string& command)> before_case{};
};

struct CheckResult {
  // The numbers of an operator's cases. One that the device rightly refuses, as the CPU does, is in none of them.
  struct Row {
    std::string op;
    int64_t native = 0;       // passed on the backend's own or composite kernels
    int64_t fallback = 0;     // passed through the host
    int64_t unsupported = 0;  // not run on the device for its dtype, or a variant of a sample that is refused
    int64_t failed = 0;
  };
  struct Failure : CheckReport::Failure {
    std::string op;  // of its row
  };

  Device device;
  std::vector<Row> rows;
  std::vector<Failure> failures;
  // Users' operators that `only` selects but that have no samples, and so were not checked.
  std::vector<std::string> without_samples;
  // What else it could not check, and why.
  std::vector<std::string> notes;
};

// An error if `only` selects no case, or the device cannot be used at all. It must be the device's only user meanwhile.
KEYWAY_API CheckResult run_checks(Device device, const CheckOptions& options = {});
KEYWAY_API CheckReport check_backend(Device device, std::string_view only = {});

// The table, each operator's first few failures, and what was not checked.
KEYWAY_API std::string to_string(const CheckResult& result);
KEYWAY_API std::string to_string(const CheckReport& report);
// JUnit's XML, with a test case for each row.
KEYWAY_API std::string junit_xml(const CheckResult& result);

}  // namespace keyway
