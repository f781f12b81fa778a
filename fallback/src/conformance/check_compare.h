// Compares what a backend gave with what the CPU gave.
#pragma once

#include <keyway/traits.h>

#include <optional>
#include <string>

namespace keyway::detail {

// How they first differ, if they do. Tensors in `got` must be on `device`; they are read with nothing but its byte
// copy. NaN matches NaN, and a real zero matches only one of its own sign.
std::optional<std::string> find_difference(const IValue& got, const IValue& wanted, Device device, double ulps);

}  // namespace keyway::detail
