// Memory for TVM-FFI's tensors.
#pragma once

#include <tvm/ffi/container/tensor.h>

#include <cstdlib>

namespace bench {

// NOLINTBEGIN(readability-identifier-naming): TVM-FFI fixes these two names
struct HostAllocator {
  static void AllocData(DLTensor* tensor) { tensor->data = std::malloc(tvm::ffi::GetDataSize(*tensor)); }
  static void FreeData(DLTensor* tensor) { std::free(tensor->data); }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace bench
