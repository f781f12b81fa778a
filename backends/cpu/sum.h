// The CPU's kernel for sum_to_size.
#pragma once

#include <keyway/library.h>

namespace keyway::cpu {

void register_sum(Library& library);

}  // namespace keyway::cpu
