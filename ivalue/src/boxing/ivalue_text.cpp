#include "boxing/ivalue_text.h"

#include <absl/strings/escaping.h>
#include <keyway/container_traits.h>

#include <array>

namespace keyway {
namespace {

using detail::Boxes;
using Kind = IValue::Kind;

std::string_view kind_name(Kind kind) {
  constexpr std::array<std::string_view, 15> kNames = {
      "None",       "bool",   "int",           "float",  "complex", "str",    "Tensor",          "Device",
      "ScalarType", "Layout", "TensorOptions", "a list", "a tuple", "a dict", "an opaque object"};
  return kNames[static_cast<size_t>(kind)];
}

template <class Printer>
std::string join(size_t count, const Printer& print) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += (i == 0 ? "" : ", ") + print(i);
  return text;
}

// The one type that `count` items share, apart from Nones; else Any.
template <class Getter>
std::string common_type(size_t count, const Getter& item) {
  std::string common;
  bool optional = false;
  for (size_t i = 0; i < count; ++i) {
    const std::string name = item(i).type_name();
    if (name == "None") {
      optional = true;
    } else if (common.empty()) {
      common = name;
    } else if (name != common) {
      return "Any";
    }
  }
  if (common.empty()) return optional ? "None" : "Any";
  return optional ? common + "?" : common;
}

}  // namespace

std::string detail::type_name_of(const IValue& value) {
  const auto item = [&](size_t i) { return value.at(i); };
  switch (value.kind()) {
    case Kind::List: return common_type(value.size(), item) + "[]";
    case Kind::Tuple: return concat("(", join(value.size(), [&](size_t i) { return value.at(i).type_name(); }), ")");
    case Kind::Dict:
      return concat("Dict(", common_type(value.size(), [&](size_t i) { return value.key_at(i); }), ", ",
                    common_type(value.size(), item), ")");
    case Kind::Opaque: return std::string(Boxes::payload<detail::OpaqueBase*>(value)->name);
    default: return std::string(kind_name(value.kind()));
  }
}

std::string to_string(const IValue& value) {
  const auto item = [&](size_t i) { return to_string(value.at(i)); };
  switch (value.kind()) {
    case Kind::None: return "None";
    case Kind::String: return concat('"', absl::Utf8SafeCEscape(value.to<std::string>()), '"');
    case Kind::Tensor: return describe(value.to<Tensor>());
    case Kind::Device: return concat(value.to<Device>());
    case Kind::DType: return concat(value.to<DType>());
    case Kind::Layout: return concat(value.to<Layout>());
    case Kind::TensorOptions: return concat(value.to<TensorOptions>());
    case Kind::List: return concat("[", join(value.size(), item), "]");
    case Kind::Tuple: return concat("(", join(value.size(), item), ")");
    case Kind::Dict:
      return concat("{", join(value.size(), [&](size_t i) { return concat(value.key_at(i), ": ", item(i)); }), "}");
    case Kind::Opaque: return concat("<", value.type_name(), ">");
    default: return to_string(value.to<Scalar>());
  }
}

void Boxes::fail_kind(const IValue& value, Kind expected) { fail_type(value, kind_name(expected)); }

void Boxes::fail_type(const IValue& value, std::string_view expected) {
  fail_unnamed(ErrorCode::TypeMismatch, "Expected ", expected, ", but the IValue holds ", value.type_name(), ".");
}

}  // namespace keyway
