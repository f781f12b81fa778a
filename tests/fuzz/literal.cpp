// A word of the command line is refused, or gives a tensor that can be printed. Its first byte chooses the dtype.
#include "literal.h"

#include <keyway/ops.h>

#include "fuzz.h"

void fuzz(std::string_view text) {
  if (text.empty()) return;
  const size_t choice = static_cast<uint8_t>(text[0]) % (keyway::kAllDTypeCount + 1);
  const auto dtype = choice < keyway::kAllDTypeCount ? std::optional(static_cast<keyway::DType>(choice)) : std::nullopt;
  text.remove_prefix(1);
  refuses([&] { require(keyway::cli::is_number(text) == keyway::cli::parse_scalar(text).has_value()); });
  keyway::Tensor tensor;
  if (refuses([&] { tensor = keyway::cli::literal_tensor(keyway::cli::parse_literal(text), dtype); })) return;
  require(tensor.numel() <= std::ssize(text) && tensor.dtype() == dtype.value_or(tensor.dtype()));
  require(!keyway::to_string(tensor).empty());
}
