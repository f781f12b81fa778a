// Transposing a small matrix, in blocks that fit the processor's 16-byte registers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace keyway::detail {

// A matrix whose rows are arrays, `pitch` bytes apart.
struct Pitched {
  std::byte* data;
  int64_t pitch;
};

// Fills `rows` rows of `columns` elements in `to`, from `columns` rows of `rows` elements in `from`.
// `element_bytes` is 1, 2, 4, 8 or 16.
void transpose(Pitched to, Pitched from, int64_t rows, int64_t columns, int64_t element_bytes);

}  // namespace keyway::detail
