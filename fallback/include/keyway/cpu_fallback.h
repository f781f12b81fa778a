// The CPU fallback, with which a backend that can only allocate and copy runs every operator that the CPU has.
#pragma once

#include <keyway/host_traffic.h>
#include <keyway/library.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// WarnOnce writes a line to standard error at each operator's first fallback.
enum class FallbackPolicy : uint8_t { Allow, WarnOnce, Deny };

// For a dense backend. `policy` holds until set_fallback_policy gives another.
KEYWAY_API void register_cpu_fallback(Library& library, TensorTypeId backend,
                                      FallbackPolicy policy = FallbackPolicy::Allow,
                                      SourceLine where = SourceLine::here());

// For all operators, or for "ns::name" with all its overloads, or for "ns::name.overload". The narrowest setting wins.
KEYWAY_API void set_fallback_policy(TensorTypeId backend, FallbackPolicy policy, std::string_view op = {});

// Forgets the counts, the warnings given, and what set_fallback_policy was told.
KEYWAY_API void reset_fallback(TensorTypeId backend);

}  // namespace keyway
