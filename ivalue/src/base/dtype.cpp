#include <keyway/dtype.h>

#include <algorithm>
#include <array>

namespace keyway {
namespace {

constexpr std::array<std::string_view, kDTypeCount> kNames = {
    "bool",  "uint8",   "uint16",   "uint32",  "uint64",  "int8",      "int16",     "int32",
    "int64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

}  // namespace

std::string_view to_string(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < kDTypeCount ? kNames[index] : "invalid dtype";
}

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace keyway
