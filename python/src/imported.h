// What comes of another library's array.
#pragma once

#include <keyway/tensor.h>

namespace keyway::python {

struct Imported {
  Tensor tensor;
  // Null if the tensor shares the array's memory. Otherwise it is a copy, and this completes "The array ...".
  const char* copied_since = nullptr;
};

inline constexpr const char* kHasNegativeStrides = "has negative strides";
inline constexpr const char* kIsMisaligned = "is not aligned";

}  // namespace keyway::python
