// Kernels that were built before their operator gained arguments with defaults. Such a kernel serves the calls that
// leave those at their defaults, and declines the others.
#pragma once

#include <keyway/schema.h>

#include "registry/kernel_record.h"

namespace keyway::detail {

// Whether a kernel of that signature fits the schema without some of its last arguments, which all have defaults.
bool is_older_signature(const Schema& schema, const SignatureInfo& signature);

// Puts `record` inside a conditional one that can serve such a schema, unless it is inside one already.
void allow_newer_schemas(OwnedRecord& record, KernelKey key);

// Whether the functions are those of such a conditional record.
bool is_older_kernel(const KernelFunctions& kernel);
// These two are for such a record. The first tells it of its operator's schema, which must last for the process.
void follow_schema(const KernelFunctions& kernel, const Schema& schema) noexcept;
bool older_kernel_takes(const KernelFunctions& kernel, Args args);

}  // namespace keyway::detail
