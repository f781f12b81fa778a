// Checks of a call's boxed arguments and results against the schema.
#pragma once

#include <keyway/signature.h>

#include <optional>
#include <string>

#include "registry/entry.h"
#include "schema/schema_internal.h"

namespace keyway::detail {

// Each of these takes one value for each of the schema's arguments.

// Checks their types, and returns the ids that they hold.
TensorTypeSet inspect_closely(const Entry& entry, Args args);

// The same for the usual arguments, adding to `keys`. False where they need the close look.
[[gnu::always_inline]] inline bool inspect_quickly(const Entry& entry, Args args, TensorTypeSet& keys) {
  const uint32_t* quick_kinds = entry.quick_kinds.data();
  for (const IValue& value : args) {
    if ((*quick_kinds++ & kind_bit(value.kind())) == 0) [[unlikely]]
      return false;
    if (!value.is_tensor()) continue;
    if (!Boxes::tensor(value).defined()) [[unlikely]]
      return false;
    keys |= Boxes::tensor(value).type_set();
  }
  return true;
}

inline TensorTypeSet inspect(const Entry& entry, Args args) {
  TensorTypeSet keys;
  return inspect_quickly(entry, args, keys) ? keys : inspect_closely(entry, args);
}

// An error if they are on different devices.
void check_devices(const Entry& entry, Args args);
// The first device of that type among them that has an index; else the CPU.
Device indexed_device(Args args, TensorTypeId device_type);
// Of each storage that the schema marks as written.
void bump_versions(const Entry& entry, Args args);

// An error unless `given` arguments, with defaults for the rest, and room for `room` results make a call.
void check_counts(const Entry& entry, size_t given, size_t room);

void check_results_closely(const Entry& entry, const KernelRecord& kernel, Results results);
inline void check_results(const Entry& entry, const KernelRecord& kernel, Results results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if ((entry.result_kinds[i] & kind_bit(results[i].kind())) == 0) [[unlikely]]
      return check_results_closely(entry, kernel, results);
  }
}

// How a C++ function type disagrees with a schema, or nothing if it agrees.
std::optional<std::string> find_mismatch(const Schema& schema, const SignatureInfo& signature);

}  // namespace keyway::detail
