// Reads the default after an argument's `=`.
#pragma once

#include <keyway/schema.h>

#include "ids/id_table.h"
#include "schema/schema_scanner.h"

namespace keyway::detail {

// Sets the argument's default_value and default_text. An error if the default does not suit its type.
void parse_default(Scanner& scanner, Argument& argument, const IdTable& ids);

}  // namespace keyway::detail
