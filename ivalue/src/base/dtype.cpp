#include <keyway/dtype.h>

#include <algorithm>
#include <array>

namespace keyway {
namespace {

constexpr std::array<std::string_view, kAllDTypeCount> kNames = {"bool",
                                                                 "uint8",
                                                                 "uint16",
                                                                 "uint32",
                                                                 "uint64",
                                                                 "int8",
                                                                 "int16",
                                                                 "int32",
                                                                 "int64",
                                                                 "float16",
                                                                 "bfloat16",
                                                                 "float32",
                                                                 "float64",
                                                                 "complex64",
                                                                 "complex128",
                                                                 "float8_e4m3fn",
                                                                 "float8_e5m2",
                                                                 "float8_e4m3fnuz",
                                                                 "float8_e5m2fnuz",
                                                                 "float8_e8m0fnu",
                                                                 "float4_e2m1fn_x2"};

}  // namespace

std::string_view to_string(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < kAllDTypeCount ? kNames[index] : "invalid dtype";
}

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

void detail::fail_no_arithmetic(DType dtype, std::string_view op) {
  if (static_cast<size_t>(dtype) >= kAllDTypeCount)
    fail_unnamed(ErrorCode::InvalidArgument, static_cast<int>(dtype), " is not a dtype.");
  fail_unnamed(ErrorCode::TypeMismatch, op, op.empty() ? "" : ": ", dtype,
               is_convertible(dtype) ? " has no arithmetic.\nUse `to` to convert it to a wider dtype, such as float32."
                                     : " can only be stored, viewed and copied.\nUse `view.dtype` to see its bits as "
                                       "uint8, and convert those yourself.");
}

void detail::fail_not_among(DType dtype, std::initializer_list<DType> allowed) {
  std::string names;
  for (const DType each : allowed) names += concat(names.empty() ? "" : ", ", each);
  fail_unnamed(ErrorCode::TypeMismatch, dtype, " is not supported. The supported dtypes are: ", names, ".");
}

}  // namespace keyway
