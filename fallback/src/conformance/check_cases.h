// The calls that the conformance check makes.
#pragma once

#include <keyway/check.h>

namespace keyway::detail {

struct CheckCase {
  std::string op;
  Sample args;
  double ulps = 0;
  bool scalars_stay = false;   // its 0-d tensors stay on the CPU
  bool uninitialized = false;  // its results' values may be anything
};

// Always the same ones, in the same order. Each has tensors of its own. `pow_bound` is the device's, in ULP.
void for_each_builtin_case(double pow_bound, FunctionRef<void(const CheckCase&)> visitor);

}  // namespace keyway::detail
