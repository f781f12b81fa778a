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

// The type of a tensor's elements. Those from `Float8E4M3FN` on are the storage dtypes, which have no arithmetic.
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
  // The first of the storage dtypes, whose formats <keyway/float8.h> describes.
  Float8E4M3FN,
  Float8E5M2,
  Float8E4M3FNUZ,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float4E2M1FNx2,
};

// How many dtypes have arithmetic. They are numbered from 0, and the storage dtypes follow them.
inline constexpr size_t kDTypeCount = 15;
// How many dtypes there are, the storage dtypes included.
inline constexpr size_t kAllDTypeCount = 21;

// Whether `dtype` is one of the 8-bit or 4-bit floats, which tensors can hold but which have no arithmetic.
constexpr bool is_storage_dtype(DType dtype) { return dtype > DType::Complex128; }
// Whether `dtype` converts to and from the other dtypes. All but float8_e8m0fnu and float4_e2m1fn_x2 do.
constexpr bool is_convertible(DType dtype) { return dtype < DType::Float8E8M0FNU; }

// The four families of dtypes, in the order of promotion.
enum class DTypeKind : uint8_t { Bool, Integer, Floating, Complex };

// Returns the DTypeKind of `dtype`. The storage dtypes are Floating.
constexpr DTypeKind kind_of(DType dtype) {
  if (dtype == DType::Complex64 || dtype == DType::Complex128) return DTypeKind::Complex;
  if (dtype >= DType::Float16) return DTypeKind::Floating;
  return dtype == DType::Bool ? DTypeKind::Bool : DTypeKind::Integer;
}

// Whether `dtype` is an unsigned integer type or bool.
constexpr bool is_unsigned(DType dtype) { return dtype <= DType::UInt64; }

namespace detail {
// Throws the error for arithmetic on a storage dtype, or for a number that is no dtype. It begins with `op`, if given.
[[noreturn, gnu::cold]] KEYWAY_API void fail_no_arithmetic(DType dtype, std::string_view op = {});
// Throws the error of visit_dtypes.
[[noreturn, gnu::cold]] KEYWAY_API void fail_not_among(DType dtype, std::initializer_list<DType> allowed);
}  // namespace detail

// Calls `visitor(std::type_identity<T>{})`, where T is the dtype's element type, and returns its result. Write the
// visitor as `[]<class T>(std::type_identity<T>) {...}`, with one return type for every T. A storage dtype is an error.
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

// A C++ type, const or not, that is the element type of a dtype: one that visit_dtype gives, one of <keyway/float8.h>,
// or `std::complex` of float or double.
template <class T>
concept Element = static_cast<size_t>(detail::find_dtype<std::remove_const_t<T>>()) < kAllDTypeCount;

// The dtype whose elements are of type T: `kDTypeOf<float>` is `DType::Float32`.
template <Element T>
inline constexpr DType kDTypeOf = detail::find_dtype<std::remove_const_t<T>>();

// Returns the size of one element of `dtype`, in bytes. An element of float4_e2m1fn_x2 is one byte with two numbers.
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

// Returns the dtype's name, such as "float32". The text lasts for the process.
KEYWAY_API std::string_view to_string(DType dtype);
// Returns the dtype whose name is exactly `name`, such as "float32", or nothing if there is none.
KEYWAY_API std::optional<DType> parse_dtype(std::string_view name);

}  // namespace keyway
