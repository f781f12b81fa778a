// Which kernels a call would run, and why.
#pragma once

#include <keyway/operator.h>

#include <string>
#include <vector>

namespace keyway {

struct Explanation {
  struct Source {
    TensorTypeId id;
    std::string from;  // "argument 'self'", "the thread's included ids" or "the default"
  };
  struct Kernel {
    std::string id;  // or "any backend", for a composite that was not reached
    Coverage kind = Coverage::Nothing;
    int rank = 0;
    std::string origin;  // "file:line in 'plugin'"
    std::string reason;  // why it does not run
  };

  std::string schema;
  std::vector<Source> sources;
  // The layers in order, taking each to pass the call on, and then the backend's kernel if it has one.
  std::vector<Kernel> path;
  bool served = false;  // whether it has
  std::vector<Kernel> passed_over;
};

// For this thread's state. It runs kernels' conditions but no kernel, and refuses the arguments that a call would.
KEYWAY_API Explanation explain(const OperatorHandle& op, Args args);
KEYWAY_API std::string to_string(const Explanation& explanation);

namespace detail {

// For the conformance check: the operator's own kernels for a backend and then its composite ones, each by descending
// rank.
std::vector<Explanation::Kernel> all_kernels(const OperatorHandle& op, TensorTypeId backend);
// Those that take these arguments, which must be one value of the right type for each of the schema's.
std::vector<Explanation::Kernel> kernels_taking(const OperatorHandle& op, TensorTypeId backend, Args args);
// Runs one of those, as a redispatch to the backend would. An error if it has been removed since.
void run_kernel(const OperatorHandle& op, TensorTypeId backend, const Explanation::Kernel& kernel, Args args,
                Results results);

}  // namespace detail

}  // namespace keyway
