// The CPU fallback, with which a backend that can only allocate and copy runs every operator that the CPU has.
#pragma once

#include <keyway/host_traffic.h>
#include <keyway/library.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// What the CPU fallback does with a call. Allow runs it on the CPU. WarnOnce does too, and writes a line to standard
// error at each operator's first fallback. Deny makes the call an error with the code NoKernel.
enum class FallbackPolicy : uint8_t { Allow, WarnOnce, Deny };

// Registers a fallback for the dense backend `backend`, which runs an operator that has no kernel there by copying its
// arguments to the CPU and its results back. fallback_counts counts those calls. `policy` holds until
// set_fallback_policy gives another. It is an error if `backend` is the CPU, Meta or a layer.
KEYWAY_API void register_cpu_fallback(Library& library, TensorTypeId backend,
                                      FallbackPolicy policy = FallbackPolicy::Allow,
                                      SourceLine where = SourceLine::here());

// Sets the policy of the CPU fallback of `backend`, for every thread. An empty `op` means all operators, "ns::name" an
// operator with all its overloads, and "ns::name.overload" one overload. The narrowest setting wins. A name that no
// operator has is an error, unless it begins with "aten::". It is safe beside calls on other threads.
KEYWAY_API void set_fallback_policy(TensorTypeId backend, FallbackPolicy policy, std::string_view op = {});

// Forgets, for `backend`, the fallback_counts, the warnings given, and what set_fallback_policy was told. It is safe
// beside calls on other threads.
KEYWAY_API void reset_fallback(TensorTypeId backend);

namespace detail {

// Whether something other than the CPU fallback would serve a call on `backend`. `args` are all the schema's. Without
// them, it says whether anything might.
KEYWAY_API bool has_kernel_for(const OperatorHandle& op, TensorTypeId backend, std::optional<Args> args);
// For a caller that runs the operator `op` on the CPU itself: warns or throws as the backend's CPU fallback would.
KEYWAY_API void apply_fallback_policy(const std::string& op, TensorTypeId backend, bool has_declined);

}  // namespace detail
}  // namespace keyway
