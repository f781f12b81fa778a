// Deriving the dispatch tables, which calls read with no lock, from the catalog.
#pragma once

#include "registry/catalog.h"

namespace keyway::detail {

// Brings up to date every table that adding or removing `batch` has touched. `new_ids` says that it declared some.
void refresh_tables(const Catalog& catalog, const Batch& batch, bool new_ids) noexcept;

}  // namespace keyway::detail
