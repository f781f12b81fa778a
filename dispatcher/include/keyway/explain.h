// Which kernels a call would run, and why.
#pragma once

#include <keyway/operator.h>

#include <string>
#include <vector>

namespace keyway {

// What explain gives: the ids that a call would have, the kernels that would run, and why the others would not.
struct Explanation {
  // Where one of a call's ids comes from.
  struct Source {
    TensorTypeId id;   // The backend or layer.
    std::string from;  // One of "argument 'name'", "the thread's included ids" and "the default".
  };
  // Describes one registered kernel, fallback or fallthrough.
  struct Kernel {
    std::string id;  // The name of its id, or "any backend" for a composite kernel if the call has no backend.
    Coverage kind = Coverage::Nothing;  // Whether it is a kernel, composite kernel, fallback or fallthrough.
    int rank = 0;                       // The rank that it was registered with.
    std::string origin;                 // Where it was registered, as "file:line in 'library'".
    std::string reason;                 // Why it does not run, or empty if it does.
  };

  std::string schema;           // The operator's schema, as text.
  std::vector<Source> sources;  // The call's ids, once for each source, even those that the thread excludes.
  // What runs: the layers' kernels in order, taking each to pass the call on, and then the backend's if it has one.
  std::vector<Kernel> path;
  bool served = false;              // Whether the backend has a kernel for the call, which is then the last of `path`.
  std::vector<Kernel> passed_over;  // The kernels that do not run, each with its `reason`.
};

// Says what `op.call_boxed(args, ...)` would run, with the ids that this thread includes and excludes. It runs kernels'
// conditions but no kernel. It throws for arguments that a call would refuse, and if the operator is no longer defined.
// A missing kernel is no error: `served` is then false.
KEYWAY_API Explanation explain(const OperatorHandle& op, Args args);
// The explanation as lines of text, for a person to read.
KEYWAY_API std::string to_string(const Explanation& explanation);

namespace detail {
// The function of the kernel that a call on `backend` would run, or null if there is none. `args` are all the schema's.
// Without them it is the first that a call would try.
BoxedFunction chosen_function(const OperatorHandle& op, TensorTypeId backend, std::optional<Args> args);
}  // namespace detail

}  // namespace keyway
