// The conditions that Keyway adds to a kernel's own.
#pragma once

#include <keyway/kernel_visit.h>

namespace keyway::detail {

// Whether the device of the arguments has their dtypes: those of its tensors at any depth, and those that are named.
// A number or a CPU tensor counts only if it is complex, as complex64, since it makes the result so.
bool device_has_dtypes(Args args);

}  // namespace keyway::detail
