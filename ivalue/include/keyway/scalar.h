// Scalar, one number of any DTypeKind.
#pragma once

#include <keyway/dtype.h>

#include <complex>
#include <concepts>
#include <cstdint>
#include <string>
#include <utility>

namespace keyway {
namespace detail {

// Integers proper: neither bool nor a character.
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char> && !std::same_as<T, wchar_t> &&
                  !std::same_as<T, char8_t> && !std::same_as<T, char16_t> && !std::same_as<T, char32_t>;

// Floats that a double holds exactly.
template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

template <Integer To, Integer From>
To checked_integer(From value) {
  if (!std::in_range<To>(value)) [[unlikely]] {
    fail_unnamed(ErrorCode::InvalidArgument, value, " does not fit in ", std::is_signed_v<To> ? "int" : "uint",
                 8 * sizeof(To), ".");
  }
  return static_cast<To>(value);
}

}  // namespace detail

// One number, held by value as a bool, an int64_t, a double or a complex double. It is the C++ type for `Scalar` in a
// schema, and C++ numbers convert to it implicitly.
class KEYWAY_API Scalar {
 public:
  // The integer 0.
  Scalar() : Scalar(0) {}
  // Holds a bool.
  template <std::same_as<bool> T>
  Scalar(T value) : value_{.boolean = value}, dtype_(DType::Bool) {}
  // Holds an integer, as an int64_t. A value beyond int64 is an error.
  template <detail::Integer T>
  Scalar(T value) : value_{.integer = detail::checked_integer<int64_t>(value)}, dtype_(DType::Int64) {}
  // Holds a float or a double, as a double.
  template <detail::Real T>
  Scalar(T value) : value_{.real = value}, dtype_(DType::Float64) {}
  // Holds a complex number, as two doubles.
  template <detail::Real T>
  Scalar(std::complex<T> value) : value_{.complex = {value.real(), value.imag()}}, dtype_(DType::Complex128) {}

  // Reads the number at `element`, which is host memory of that dtype. A dtype that is not convertible is an error, as
  // is a uint64 beyond int64.
  static Scalar load(const void* element, DType dtype);

  // The dtype in which the number is held: Bool, Int64, Float64 or Complex128.
  DType dtype() const { return dtype_; }
  // A pointer to the number, as one element of dtype(). It points into this Scalar.
  const void* data() const { return &value_; }

  // Returns the number as a T, converted as cast() does. It does not check that the number fits: fits() does.
  template <Element T>
  T to() const {
    if constexpr (kind_of(kDTypeOf<T>) == DTypeKind::Complex && !ComplexNumber<T>) {
      const auto parts = to<Complex<typename T::value_type>>();
      return {parts.real, parts.imag};
    } else {
      if (dtype_ == DType::Int64) return cast<T>(value_.integer);
      if (dtype_ == DType::Float64) return cast<T>(value_.real);
      return dtype_ == DType::Bool ? cast<T>(value_.boolean) : cast<T>(value_.complex);
    }
  }

  // Whether `dtype` can stand for this number: exactly if it is an integer type or bool, else up to rounding.
  bool fits(DType dtype) const;

 private:
  union Value {
    bool boolean;
    int64_t integer;
    double real;
    Complex<double> complex;
  } value_;
  DType dtype_;
};

// Returns the number as text, such as "true", "2", "2.0" or "1.0+2.0j".
KEYWAY_API std::string to_string(const Scalar& scalar);

}  // namespace keyway
