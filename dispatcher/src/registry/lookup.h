// Finding the operators that a caller's name means.
#pragma once

#include <string_view>

#include "registry/errors.h"
#include "registry/registry.h"
#include "schema/schema_internal.h"

namespace keyway::detail {

// As NameIndex::for_each_overload, for the operators that find_overloads(name) gives, or with `exactly` for the one
// that find_op does. An error if there is none; only then does it take the registry's lock.
template <class Start, class Visitor>
void for_each_named(std::string_view name, bool exactly, const Start& start, const Visitor& visitor) {
  const std::string_view stem = without_overload(name);
  const bool all = !exactly && stem.size() == name.size();
  name = without_default(name);
  for (bool found = false;;) {
    registry().names().for_each_overload(
        stem,
        [&] {
          found = false;
          start();
        },
        [&](const Entry& entry) {
          if (!all && entry.name != name) return;
          found = true;
          visitor(entry);
        });
    if (found) return;
    registry().read([&](const Catalog& catalog) { check_defined(catalog, name); });
  }
}

}  // namespace keyway::detail
