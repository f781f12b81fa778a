// The kernels that PyTorch calls.
#pragma once

#include <keyway/detail/bridged_op.h>

#include <string>

#include "stable_abi.h"

namespace keyway::pytorch {

// Returns a kernel that runs `op`, for PyTorch's operator `target`. Each target always gets the same function, which
// runs the `op` that it was last given. It is an error if there are too many targets.
StableKernel kernel_for(const std::string& target, const detail::BridgedOp& op);

}  // namespace keyway::pytorch
