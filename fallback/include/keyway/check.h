// The conformance check, which compares a backend with the CPU.
#pragma once

#include <keyway/library.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// The arguments of one call, with tensors on the CPU.
using Sample = std::vector<IValue>;

// Has check_backend try `op` on these too. Floating results may differ by `ulps` units in the last place.
// They are kept as an operator in the namespace `check`, so they go when the library does.
KEYWAY_API void add_samples(Library& library, std::string_view op, std::vector<Sample> (*make)(), double ulps = 4,
                            SourceLine where = SourceLine::here());

struct CheckReport {
  // How many cases passed on the backend's own or composite kernels, passed through the CPU fallback, and failed.
  // A case that the backend rightly refuses is in none of these, and nor is a built-in one whose storage dtype it
  // refuses.
  struct Row {
    std::string op;
    int64_t native = 0;
    int64_t fallback = 0;
    int64_t failed = 0;
  };
  struct Failure {
    std::string name;       // of the case, such as "core::square/12"
    std::string arguments;  // their dtypes, shapes and strides
    std::string reason;
    std::string command;  // for a shell, to run this case alone
  };

  std::vector<Row> rows;
  std::vector<Failure> failures;
};

// Runs each case on the CPU and, under the layer Verify, on `device`. `only` names one operator or one case.
KEYWAY_API CheckReport check_backend(Device device, std::string_view only = {});

// The table, and each operator's first few failures.
KEYWAY_API std::string to_string(const CheckReport& report);

}  // namespace keyway
