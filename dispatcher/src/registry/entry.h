// Everything that a call needs to know about one operator.
#pragma once

#include <keyway/library.h>
#include <keyway/operator.h>

#include <string>
#include <vector>

#include "registry/kernel_record.h"

namespace keyway::detail {

// An entry has one schema for good and is never freed. Defining the operator again with the same schema revives it;
// another schema gets another entry. So handles need no check of their own.
struct Entry : DispatchTable {
  Entry(Schema definition, OperatorOptions options);

  const OperatorHandle handle{*this};
  // For each argument, the kinds of IValue that need no closer look: they suit it, and only a Tensor among them has
  // ids.
  const std::vector<uint32_t> quick_kinds;
  // For each result, the kinds that suit it whatever they hold.
  const std::vector<uint32_t> result_kinds;
  const bool writes;
  const bool mixed_devices;
  Slot composite{&no_kernel()};
  const Schema schema;
  const std::string name;

  // The library that defines it, or last did. Guarded by the registry's lock.
  std::string library;
};

inline const Entry& entry_of(const DispatchTable& table) { return static_cast<const Entry&>(table); }

}  // namespace keyway::detail
