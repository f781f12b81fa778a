#include "signature.h"

#include <algorithm>
#include <cmath>

#include "stable_abi.h"

namespace keyway::pytorch {
namespace {

using Kind = Type::Kind;
using Value = IValue::Kind;

const Type& innermost(const Type& type) {
  const Type* inner = &type;
  while (inner->kind == Kind::Optional || inner->kind == Kind::List) inner = inner->items.data();
  return *inner;
}

bool has_tensors(const Argument& part) { return innermost(part.type).kind == Kind::Tensor; }
bool needs_packing(const Type& type) { return type.kind == Kind::Scalar || type.kind == Kind::Complex; }

// Whether PyTorch has the type. It gives a dtype or a memory format that an operator returns as a bare number.
bool is_shared(const Type& type, bool is_result) {
  if (type.kind == Kind::DType || type.name == "MemoryFormat") return !is_result;
  return type.kind <= Kind::Device || type.name == "DeviceIndex";
}

// `mark` goes after "Tensor". An int is a SymInt, so that a compiler can leave it symbolic.
std::string text_of(const Type& type, std::string_view mark, bool packs) {
  if (packs && needs_packing(type)) return "float[]";
  switch (type.kind) {
    case Kind::Optional: return text_of(type.items[0], mark, packs) + "?";
    case Kind::List:
      // PyTorch lets one int stand for a list only if it is not symbolic.
      if (type.length && type.items[0].kind == Kind::Int) return concat("int[", *type.length, "]");
      return concat(text_of(type.items[0], mark, packs), "[", type.length ? concat(*type.length) : "", "]");
    case Kind::Tensor: return concat("Tensor", mark);
    case Kind::Bool: return "bool";
    case Kind::Int: return "SymInt";
    case Kind::Float: return "float";
    default: return type.name;
  }
}

// Whether PyTorch's parser reads a default as Keyway's does.
bool is_plain_default(const Type& type, const IValue& value, bool is_item = false) {
  if (value.kind() == Value::Float) return std::isnormal(value.to<double>()) || value.to<double>() == 0;
  if (value.kind() == Value::Int) return value.to<int64_t>() != INT64_MIN;
  if (value.kind() == Value::Bool) return true;
  if (is_item) return false;
  if (value.kind() == Value::String)
    return std::ranges::all_of(value.to<std::string_view>(), [](char c) { return c >= ' ' && c <= '~'; });
  if (value.kind() != Value::List) return value.is_none();
  const Type& item = (type.kind == Kind::Optional ? type.items[0] : type).items[0];
  for (size_t i = 0; i < value.size(); ++i) {
    if (!is_plain_default(item, value.at(i), true)) return false;
  }
  return item.kind == Kind::Int || item.kind == Kind::Float || item.kind == Kind::Bool;
}

}  // namespace

Signature::Signature(const detail::BridgedOp& op) {
  const Schema& schema = op.schema();
  bool has_packed = false;
  for (const std::vector<Argument>* parts : {&schema.arguments, &schema.results}) {
    for (const Argument& part : *parts) {
      const bool is_result = parts == &schema.results;
      has_packed = has_packed || needs_packing(innermost(part.type));
      if (is_shared(innermost(part.type), is_result)) continue;
      fail(ErrorCode::Registration, op.op().name(), " cannot be exposed: PyTorch's custom operators have no ",
           part.type, is_result ? " result." : ".");
    }
  }
  const bool writes = op.order() == 0 && std::ranges::any_of(schema.arguments, &Type::writes, &Argument::type);
  // PyTorch differentiates only what is passed by position. Such a tensor can still be passed by name.
  const bool all_positional = !writes && std::ranges::any_of(schema.results, has_tensors) &&
                              std::ranges::any_of(schema.arguments, [](const Argument& each) {
                                return each.keyword_only && has_tensors(each);
                              });
  // PyTorch's compiler warns of a `self` in an operator that writes.
  const bool renames_self = writes && std::ranges::count(schema.arguments, "input", &Argument::name) == 0;

  bool after_star = false;
  bool after_default = false;
  for (const Argument& argument : schema.arguments) {
    Type type = argument.type;
    std::string initial = argument.default_text;
    const IValue value = argument.default_value.value_or(IValue());
    // Where PyTorch cannot read the default, None stands for it. By position, all that follows a default needs one too,
    // and Keyway then refuses the None.
    const bool takes_none = initial.empty() ? all_positional && after_default : !is_plain_default(type, value);
    if (value.kind() == Value::DType) {
      initial = concat(number_of(value.to<DType>()));
    } else if (takes_none && (initial.empty() || type.kind != Kind::Optional)) {
      if (type.kind != Kind::Optional) type = Type{.kind = Kind::Optional, .name = {}, .items = {argument.type}};
      initial = "None";
    }
    after_default = after_default || !initial.empty();
    const std::string mark = writes && type.writes() ? concat("(a", arguments.size(), "!)") : "";
    const std::string name = renames_self && argument.name == "self" ? "input" : argument.name;
    const char* comma = arguments.empty() ? "" : ", ";
    const bool begins_keywords = argument.keyword_only && !all_positional && !std::exchange(after_star, true);
    text += concat(comma, begins_keywords ? "*, " : "", text_of(type, mark, false), " ", name);
    if (!initial.empty() && op.order() == 0) text += "=" + initial;
    packed_text += concat(comma, text_of(type, mark, true), " ", name);
    arguments.push_back(std::move(type));
  }

  const auto with_results = [&](const std::string& argument_list, bool packs) {
    std::string results;
    for (const Argument& result : schema.results) {
      if (!result.type.writes()) results += concat(results.empty() ? "" : ", ", text_of(result.type, "", packs));
    }
    return concat("(", argument_list, ") -> (", results, ")");
  };
  text = with_results(text, false);
  packed_text = has_packed ? with_results(packed_text, true) : "";
}

}  // namespace keyway::pytorch
