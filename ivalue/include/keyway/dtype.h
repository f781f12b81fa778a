// DType, and the way from a dtype to its C++ type and back.
#pragma once

#include <keyway/error.h>
#include <keyway/numbers.h>

#include <complex>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>

namespace keyway {

enum class DType : uint8_t {
  Bool,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  // The storage dtypes. They have no arithmetic.
  Float8E4M3FN,
  Float8E5M2,
  Float8E4M3FNUZ,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float4E2M1FNx2,
};

// How many dtypes have arithmetic, and how many there are with the storage dtypes, which follow those.
inline constexpr size_t kDTypeCount = 15;
inline constexpr size_t kAllDTypeCount = 21;

constexpr bool is_storage_dtype(DType dtype) { return dtype > DType::Complex128; }
// Whether it converts to and from the other dtypes. All but float8_e8m0fnu and float4_e2m1fn_x2 do.
constexpr bool is_convertible(DType dtype) { return dtype < DType::Float8E8M0FNU; }

// In the order of promotion.
enum class DTypeKind : uint8_t { Bool, Integer, Floating, Complex };

constexpr DTypeKind kind_of(DType dtype) {
  if (dtype == DType::Complex64 || dtype == DType::Complex128) return DTypeKind::Complex;
  if (dtype >= DType::Float16) return DTypeKind::Floating;
  return dtype == DType::Bool ? DTypeKind::Bool : DTypeKind::Integer;
}

constexpr bool is_unsigned(DType dtype) { return dtype <= DType::UInt64; }

namespace detail {
// Throws the error for arithmetic on a storage dtype, or for a number that is no dtype. It begins with `op`, if given.
[[noreturn, gnu::cold]] KEYWAY_API void fail_no_arithmetic(DType dtype, std::string_view op = {});
// Throws the error of visit_dtypes.
[[noreturn, gnu::cold]] KEYWAY_API void fail_not_among(DType dtype, std::initializer_list<DType> allowed);
}  // namespace detail

// Calls `visitor(std::type_identity<T>{})` with the dtype's element type: `[]<class T>(std::type_identity<T>) {...}`.
// A storage dtype is an error.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  using std::type_identity;
  switch (dtype) {
    case DType::Bool: return visitor(type_identity<bool>{});
    case DType::UInt8: return visitor(type_identity<uint8_t>{});
    case DType::UInt16: return visitor(type_identity<uint16_t>{});
    case DType::UInt32: return visitor(type_identity<uint32_t>{});
    case DType::UInt64: return visitor(type_identity<uint64_t>{});
    case DType::Int8: return visitor(type_identity<int8_t>{});
    case DType::Int16: return visitor(type_identity<int16_t>{});
    case DType::Int32: return visitor(type_identity<int32_t>{});
    case DType::Int64: return visitor(type_identity<int64_t>{});
    case DType::Float16: return visitor(type_identity<Half>{});
    case DType::BFloat16: return visitor(type_identity<BFloat16>{});
    case DType::Float32: return visitor(type_identity<float>{});
    case DType::Float64: return visitor(type_identity<double>{});
    case DType::Complex64: return visitor(type_identity<Complex<float>>{});
    case DType::Complex128: return visitor(type_identity<Complex<double>>{});
    default: detail::fail_no_arithmetic(dtype);
  }
}

namespace detail {

// As visit_dtype, for the storage dtypes too.
template <class Visitor>
constexpr decltype(auto) visit_any_dtype(DType dtype, Visitor&& visitor) {
  using std::type_identity;
  switch (dtype) {
    case DType::Float8E4M3FN: return visitor(type_identity<Float8E4M3FN>{});
    case DType::Float8E5M2: return visitor(type_identity<Float8E5M2>{});
    case DType::Float8E4M3FNUZ: return visitor(type_identity<Float8E4M3FNUZ>{});
    case DType::Float8E5M2FNUZ: return visitor(type_identity<Float8E5M2FNUZ>{});
    case DType::Float8E8M0FNU: return visitor(type_identity<Float8E8M0FNU>{});
    case DType::Float4E2M1FNx2: return visitor(type_identity<Float4E2M1FNx2>{});
    default: return visit_dtype(dtype, visitor);
  }
}

// Whether T is the element type of a dtype that is not convertible.
template <class T>
concept Inconvertible = std::same_as<T, Float8E8M0FNU> || std::same_as<T, Float4E2M1FNx2>;

inline constexpr uint8_t kBytesOfDType[kAllDTypeCount] = {1, 1, 2, 4,  8, 1, 2, 4, 8, 2, 2,
                                                          4, 8, 8, 16, 1, 1, 1, 1, 1, 1};

template <class T>
constexpr DType find_dtype() {
  if (std::same_as<T, std::complex<float>>) return DType::Complex64;
  if (std::same_as<T, std::complex<double>>) return DType::Complex128;
  size_t index = 0;
  const auto matches = []<class U>(std::type_identity<U>) { return std::same_as<T, U>; };
  while (index < kAllDTypeCount && !visit_any_dtype(static_cast<DType>(index), matches)) ++index;
  return static_cast<DType>(index);
}

}  // namespace detail

// The types that visit_dtype gives, those of <keyway/float8.h>, and std::complex.
template <class T>
concept Element = static_cast<size_t>(detail::find_dtype<std::remove_const_t<T>>()) < kAllDTypeCount;

template <Element T>
inline constexpr DType kDTypeOf = detail::find_dtype<std::remove_const_t<T>>();

constexpr int64_t element_size(DType dtype) { return detail::kBytesOfDType[static_cast<size_t>(dtype)]; }

namespace detail {

template <class T, class... Rest, class Visitor>
constexpr decltype(auto) visit_match(DType dtype, Visitor& visitor) {
  if constexpr (sizeof...(Rest) != 0) {
    if (dtype != kDTypeOf<T>) return visit_match<Rest...>(dtype, visitor);
  }
  return visitor(std::type_identity<T>{});
}

}  // namespace detail

// As visit_dtype, but the visitor is compiled only for the chosen types, which may be those of storage dtypes:
// `visit_dtypes<float, Half>(dtype, visitor)`. Any other dtype is an error that lists them.
template <Element... T, class Visitor>
constexpr decltype(auto) visit_dtypes(DType dtype, Visitor&& visitor) {
  static_assert(sizeof...(T) != 0, "Name the element types to visit, as in visit_dtypes<float, Half>.");
  if (((dtype != kDTypeOf<T>) && ...)) detail::fail_not_among(dtype, {kDTypeOf<T>...});
  return detail::visit_match<T...>(dtype, visitor);
}

// "float32", and back.
KEYWAY_API std::string_view to_string(DType dtype);
KEYWAY_API std::optional<DType> parse_dtype(std::string_view name);

}  // namespace keyway
