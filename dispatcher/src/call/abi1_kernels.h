// Keeps storage dtypes from code built against ABI 1, whose compiled-in tables have no room for them.
//
// Such a kernel's boxed function is replaced by one that looks at the arguments first. Its direct function cannot be
// wrapped, so calls must keep away from that: a tensor's kStorageDTypeFlag makes them, and a kernel that takes a dtype
// by value is given no direct function.
#pragma once

#include "registry/entry.h"

namespace keyway::detail {

// Does that for a record whose other fields are set.
void guard_abi1_kernel(KernelRecord& record) noexcept;

// Whether a C++ function could be given a dtype that is not a tensor's.
bool takes_dtype_values(const SignatureInfo& signature);

// For a kernel built against ABI 1 that has passed its call on: an error if it would get back a storage dtype.
void check_results_for_abi1(const Entry& entry, Args results);

}  // namespace keyway::detail
