// The Traits of single values: numbers, strings, tensors, devices and opaque objects.
//
// Some types can be boxed, but kernels do not take them: float, `std::complex<float>`, `std::nullopt`, C strings, and
// integers other than int64_t. Of those, only the integers can be unboxed, and a value out of range is an error both
// ways.
#pragma once

#include <keyway/ivalue.h>
#include <keyway/scalar.h>

#include <complex>
#include <optional>
#include <string>
#include <string_view>

namespace keyway {

// A type that a kernel may take or return. Other Boxable types, such as int, only go in and out of IValues.
template <class T>
concept SchemaType = Boxable<T> && requires(const T& value, const IValue& boxed) {
  { Traits<T>::kCode } -> std::convertible_to<uint64_t>;
  { Traits<T>::schema() } -> std::convertible_to<std::string>;
  { Traits<T>::keys(value) } -> std::convertible_to<TensorTypeSet>;
  Traits<T>::unbox(boxed);
};

namespace detail {

// Boxes with no allocation or count where the trait knows how. The result must not outlive `value`.
template <class T>
IValue borrow(const T& value) {
  if constexpr (requires { Traits<T>::borrow(value); }) {
    return Traits<T>::borrow(value);
  } else {
    return Traits<T>::box(value);
  }
}

// What Traits<T>::unbox gives, by value: T, or something that owns what a T would view.
template <class T>
using Unboxed = std::remove_cvref_t<decltype(Traits<T>::unbox(std::declval<const IValue&>()))>;

template <size_t N>
struct Literal {
  constexpr Literal(const char (&letters)[N]) {
    for (size_t i = 0; i < N; ++i) text[i] = letters[i];
  }
  char text[N]{};
};

// A type with a one-word schema name. `CppName` tells apart several C++ types for one schema type.
template <class T, Literal SchemaName, Literal CppName = SchemaName>
struct NamedTraits {
  static constexpr uint64_t kCode = type_code(CppName.text);
  static std::string schema() { return SchemaName.text; }
  static TensorTypeSet keys(const T& /*value*/) { return {}; }
};

// A type that is stored in the payload itself.
template <class T, IValue::Kind Kind, Literal Name>
struct PlainTraits : NamedTraits<T, Name> {
  static IValue box(T value) { return Boxes::plain(Kind, value); }
  static T unbox(const IValue& value) {
    Boxes::expect(value, Kind);
    return Boxes::payload<T>(value);
  }
};

template <class T, Literal CppName>
struct StringTraits : NamedTraits<T, "str", CppName> {
  static IValue borrow(std::string_view text) {
    return Boxes::borrow_items(IValue::Kind::String, IValue::Kind::None, text.data(), text.size());
  }
  static IValue box(std::string_view text) { return Boxes::own(borrow(text)); }
  static T unbox(const IValue& value) {
    Boxes::expect(value, IValue::Kind::String);
    const ListRef<char> letters = Boxes::items<char>(value);
    return T(letters.data(), letters.size());
  }
};

}  // namespace detail

template <>
struct Traits<bool> : detail::PlainTraits<bool, IValue::Kind::Bool, "bool"> {};
template <>
struct Traits<int64_t> : detail::PlainTraits<int64_t, IValue::Kind::Int, "int"> {};
template <>
struct Traits<double> : detail::PlainTraits<double, IValue::Kind::Float, "float"> {};
template <>
struct Traits<DType> : detail::PlainTraits<DType, IValue::Kind::DType, "ScalarType"> {};
template <>
struct Traits<Layout> : detail::PlainTraits<Layout, IValue::Kind::Layout, "Layout"> {};
template <>
struct Traits<Device> : detail::PlainTraits<Device, IValue::Kind::Device, "Device"> {
  static TensorTypeSet keys(Device device) { return device.type(); }
};
template <>
struct Traits<TensorOptions> : detail::PlainTraits<TensorOptions, IValue::Kind::TensorOptions, "TensorOptions"> {
  static TensorTypeSet keys(TensorOptions options) { return options.type_set(); }
};
template <>
struct Traits<std::string_view> : detail::StringTraits<std::string_view, "std::string_view"> {};
template <>
struct Traits<std::string> : detail::StringTraits<std::string, "std::string"> {};

template <>
struct Traits<Tensor> : detail::NamedTraits<Tensor, "Tensor"> {
  static IValue borrow(const Tensor& tensor) { return detail::Boxes::borrow_handle(IValue::Kind::Tensor, tensor); }
  static IValue box(const Tensor& tensor) { return Tensor(tensor); }
  static const Tensor& unbox(const IValue& value) {
    detail::Boxes::expect(value, IValue::Kind::Tensor);
    return detail::Boxes::tensor(value);
  }
  // With the flags. An undefined tensor claims every id, which sends the call to the path that reports it.
  static TensorTypeSet keys(const Tensor& tensor) {
    if (!tensor.defined()) [[unlikely]]
      return TensorTypeSet::from_bits(~uint64_t{0});
    return tensor.ids_and_flags();
  }
};

template <>
struct Traits<std::complex<double>> : detail::NamedTraits<std::complex<double>, "complex"> {
  static IValue borrow(const std::complex<double>& number) { return borrow_parts(&number); }
  static IValue borrow_parts(const void* parts) {
    return detail::Boxes::borrow_items(IValue::Kind::Complex, IValue::Kind::Float, parts, 2);
  }
  static IValue box(const std::complex<double>& number) { return detail::Boxes::own(borrow(number)); }
  static std::complex<double> unbox(const IValue& value) {
    detail::Boxes::expect(value, IValue::Kind::Complex);
    const ListRef<double> parts = detail::Boxes::items<double>(value);
    return {parts[0], parts[1]};
  }
};

template <>
struct Traits<Scalar> : detail::NamedTraits<Scalar, "Scalar"> {
  static IValue borrow(const Scalar& scalar) {
    if (scalar.dtype() == DType::Int64) return scalar.to<int64_t>();
    if (scalar.dtype() == DType::Float64) return scalar.to<double>();
    if (scalar.dtype() == DType::Bool) return scalar.to<bool>();
    return Traits<std::complex<double>>::borrow_parts(scalar.data());
  }
  static IValue box(const Scalar& scalar) { return detail::Boxes::own(borrow(scalar)); }
  static Scalar unbox(const IValue& value) {
    switch (value.kind()) {
      case IValue::Kind::Int: return value.to<int64_t>();
      case IValue::Kind::Float: return value.to<double>();
      case IValue::Kind::Bool: return value.to<bool>();
      case IValue::Kind::Complex: return value.to<std::complex<double>>();
      default: detail::Boxes::fail_type(value, "Scalar");
    }
  }
};

template <>
struct Traits<IValue> : detail::NamedTraits<IValue, "Any"> {
  static IValue borrow(const IValue& value) { return detail::Boxes::borrow(value); }
  static IValue box(const IValue& value) { return value; }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): to() && copies it
  static const IValue& unbox(const IValue& value) { return value; }
  static TensorTypeSet keys(const IValue& value) { return detail::Boxes::keys(value); }
};

template <class T>
struct Traits<Opaque<T>> {
  static constexpr uint64_t kCode = Opaque<T>::kCode;
  static std::string schema() { return std::string(kOpaqueName<T>); }
  static TensorTypeSet keys(const Opaque<T>& /*object*/) { return {}; }
  static IValue borrow(const Opaque<T>& object) {
    return detail::Boxes::borrow_handle<detail::OpaqueBase*>(IValue::Kind::Opaque, &object.box());
  }
  static IValue box(const Opaque<T>& object) { return detail::Boxes::own(borrow(object)); }
  static Opaque<T> unbox(const IValue& value) {
    using Box = typename Opaque<T>::Box;
    auto* object = detail::Boxes::payload<detail::OpaqueBase*>(value);
    if (value.kind() != IValue::Kind::Opaque || object->code != kCode) detail::Boxes::fail_type(value, kOpaqueName<T>);
    object->retain();
    return Opaque<T>(Ref<Box>::adopt(static_cast<Box*>(object)));
  }
};

// What callers hold but kernels do not take. Integers are checked both ways.

template <detail::Integer T>
struct Traits<T> {
  static IValue box(T number) { return detail::checked_integer<int64_t>(number); }
  static T unbox(const IValue& value) { return detail::checked_integer<T>(value.to<int64_t>()); }
};
template <>
struct Traits<float> {
  static IValue box(float number) { return static_cast<double>(number); }
};
template <>
struct Traits<std::complex<float>> {
  static IValue box(std::complex<float> number) { return std::complex<double>(number); }
};
template <>
struct Traits<std::nullopt_t> {
  static IValue box(std::nullopt_t /*none*/) { return {}; }
};
template <>
struct Traits<const char*> {
  static IValue box(const char* text) {
    if (text == nullptr) fail(ErrorCode::InvalidArgument, "A null pointer is not a string.");
    return std::string_view(text);
  }
};
template <>
struct Traits<char*> : Traits<const char*> {};
template <size_t N>
struct Traits<char[N]> : Traits<const char*> {};

}  // namespace keyway
