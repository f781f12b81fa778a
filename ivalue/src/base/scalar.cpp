#include <keyway/scalar.h>

#include <cmath>
#include <cstring>

namespace keyway {

Scalar Scalar::load(const void* element, DType dtype) {
  return detail::visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) -> Scalar {
    if constexpr (std::same_as<T, bool>) return detail::load_element<bool>(element);
    T value;
    std::memcpy(&value, element, sizeof value);
    if constexpr (detail::Inconvertible<T>) {
      detail::fail_no_arithmetic(dtype);
    } else if constexpr (ComplexNumber<T>) {
      return std::complex<double>(value.real, value.imag);
    } else if constexpr (ShortFloat<T> || Float8Number<T>) {
      return cast<double>(value);
    } else {
      return value;
    }
  });
}

bool Scalar::fits(DType dtype) const {
  const auto number = to<Complex<double>>();
  if (kind_of(dtype) != DTypeKind::Complex && number.imag != 0) return false;
  return detail::visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (detail::Inconvertible<T>) {
      return false;
    } else if constexpr (std::same_as<T, bool>) {
      return number.real == 0 || number.real == 1;
    } else if constexpr (std::integral<T>) {
      if (dtype_ == DType::Int64) return std::in_range<T>(value_.integer);
      const double past_top = std::ldexp(1.0, std::numeric_limits<T>::digits);
      return number.real < past_top && static_cast<double>(cast<T>(number.real)) == number.real;
    } else {
      const auto rounded = cast<Complex<double>>(cast<T>(number));
      const auto stays = [](double a, double b) {
        return std::isinf(a) == std::isinf(b) && std::isnan(a) == std::isnan(b);
      };
      return stays(rounded.real, number.real) && stays(rounded.imag, number.imag);
    }
  });
}

std::string to_string(const Scalar& scalar) {
  if (scalar.dtype() == DType::Bool) return scalar.to<bool>() ? "true" : "false";
  if (scalar.dtype() == DType::Int64) return concat(scalar.to<int64_t>());
  if (scalar.dtype() == DType::Float64) return concat(scalar.to<double>());
  const std::string imag = concat(scalar.to<Complex<double>>().imag);
  return concat(scalar.to<double>(), imag.starts_with('-') ? "" : "+", imag, "j");
}

}  // namespace keyway
