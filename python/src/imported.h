// What comes of another library's array.
#pragma once

#include <keyway/tensor.h>

namespace keyway::python {

struct Loan;

struct Imported {
  Tensor tensor;
  // Null if the tensor shares the array's memory. Otherwise it is a copy, and this completes "The array ...".
  const char* copied_since = nullptr;
  // For memory on a GPU: what the tensor's storage holds of the array. See end_loan_with_call.
  Loan* loan = nullptr;
};

inline constexpr const char* kHasNegativeStrides = "has negative strides";
inline constexpr const char* kIsMisaligned = "is not aligned";

// Before another library is given a view of a tensor, which it may keep. A read-only short loan is copied. One that is
// written is not, since a kernel further up may have its address.
inline void prepare_export(const Tensor& tensor) {
  if (tensor.is_read_only()) detail::end_short_loan(*tensor.storage());
}

}  // namespace keyway::python
