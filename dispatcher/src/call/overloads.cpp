#include <keyway/call.h>

#include <algorithm>
#include <optional>

namespace keyway {
namespace {

using Kind = Type::Kind;
using Value = IValue::Kind;

// What it costs to pass a value for a type that is not exactly its own. The cheapest overload wins.
constexpr int kOptionalCost = 1;
constexpr int kScalarCost = 2;
constexpr int kConversionCost = 4;
constexpr int kAnyCost = 8;

struct Fit {
  IValue value;
  int cost = 0;
};

// The same number as a float, if a float holds it exactly.
std::optional<double> exact_float(const IValue& value) {
  if (value.kind() == Value::Float) return value.to<double>();
  if (value.kind() != Value::Int) return std::nullopt;
  const auto number = value.to<int64_t>();
  const auto converted = static_cast<double>(number);
  return converted < 0x1p63 && static_cast<int64_t>(converted) == number ? std::optional(converted) : std::nullopt;
}

// None where there is no conversion.
IValue convert_text(Kind wanted, std::string_view text) {
  const std::optional<DType> dtype = parse_dtype(text);
  if (wanted == Kind::DType) return dtype;
  if (wanted == Kind::TensorOptions && dtype) return TensorOptions(*dtype);
  for (const Layout layout : {Layout::Strided, Layout::Sparse, Layout::Opaque}) {
    if (wanted == Kind::Layout && text == to_string(layout)) return layout;
  }
  if (wanted == Kind::Device) return Device(text);
  return wanted == Kind::TensorOptions ? IValue(TensorOptions(Device(text))) : IValue();
}

IValue convert(Kind wanted, const IValue& value) {
  if (value.kind() == Value::String) return convert_text(wanted, value.to<std::string_view>());
  if (wanted == Kind::TensorOptions && value.kind() == Value::DType) return TensorOptions(value.to<DType>());
  if (wanted == Kind::TensorOptions && value.kind() == Value::Device) return TensorOptions(value.to<Device>());
  const std::optional<double> number = exact_float(value);
  if (wanted == Kind::Complex && number) return std::complex<double>(*number);
  return wanted == Kind::Float ? IValue(number) : IValue();
}

std::optional<Fit> fit(const Type& type, const IValue& value);

std::optional<Fit> fit_items(const Type& type, const IValue& value) {
  const bool is_list = type.kind == Kind::List;
  std::vector<IValue> items;
  int cost = 0;
  for (size_t i = 0; i < value.size(); ++i) {
    std::optional<Fit> item = fit(type.items[is_list ? 0 : i], value.at(i));
    if (!item) return std::nullopt;
    items.push_back(std::move(item->value));
    cost = std::max(cost, item->cost);
  }
  return Fit{is_list ? list(items) : tuple(items), cost};
}

std::optional<Fit> costing(int more, std::optional<Fit> found) {
  if (found) found->cost += more;
  return found;
}

std::optional<Fit> fit(const Type& type, const IValue& value) {
  if (type.kind == Kind::Any) return Fit{value, kAnyCost};
  if (type.kind == Kind::Optional && !value.is_none()) return costing(kOptionalCost, fit(type.items[0], value));
  if ((type.kind == Kind::List && value.kind() == Value::List) ||
      (type.kind == Kind::Tuple && value.kind() == Value::Tuple && value.size() == type.items.size())) {
    return fit_items(type, value);
  }
  if (type.kind == Kind::List && type.length && type.items[0].items.empty()) {
    return costing(kConversionCost, fit_items(type, list(std::vector<IValue>(*type.length, value))));
  }
  if (type.accepts(value)) return Fit{value, type.kind == Kind::Scalar ? kScalarCost : 0};
  IValue converted = convert(type.kind, value);
  if (converted.is_none()) return std::nullopt;
  return Fit{std::move(converted), kConversionCost};
}

struct Attempt {
  BoundCall call;
  int cost = 0;
  std::optional<Error> refusal;
};

// The value given for each argument, or null.
std::vector<const IValue*> place(const Schema& schema, Args args, ListRef<NamedArg> named) {
  const auto positional = static_cast<size_t>(std::ranges::count(schema.arguments, false, &Argument::keyword_only));
  if (args.size() > positional)
    fail(ErrorCode::InvalidArgument, "it takes ", positional, positional == 1 ? " argument" : " arguments",
         " by position, not ", args.size(), ".");
  std::vector<const IValue*> given(schema.arguments.size());
  std::ranges::transform(args, given.begin(), [](const IValue& value) { return &value; });
  for (const NamedArg& each : named) {
    const auto found = std::ranges::find(schema.arguments, each.name, &Argument::name);
    if (found == schema.arguments.end()) fail(ErrorCode::InvalidArgument, "it has no argument '", each.name, "'.");
    if (std::exchange(given[static_cast<size_t>(found - schema.arguments.begin())], &each.value) != nullptr) {
      fail(ErrorCode::InvalidArgument, "argument '", each.name, "' is given twice.");
    }
  }
  return given;
}

void bind(Attempt& attempt, Args args, ListRef<NamedArg> named) {
  const Schema& schema = attempt.call.op.schema();
  const std::vector<const IValue*> given = place(schema, args, named);
  for (size_t i = 0; i < given.size(); ++i) {
    const Argument& argument = schema.arguments[i];
    std::optional<Fit> found;
    if (given[i] != nullptr) {
      found = fit(argument.type, *given[i]);
    } else if (argument.default_value) {
      found = Fit{*argument.default_value};
    }
    if (!found) {
      fail(given[i] != nullptr ? ErrorCode::TypeMismatch : ErrorCode::InvalidArgument, "argument '", argument.name,
           "' must be ", argument.type, ", but is ", given[i] != nullptr ? given[i]->type_name() : "missing", ".");
    }
    attempt.call.args.push_back(std::move(found->value));
    attempt.cost += found->cost;
  }
}

[[noreturn]] void fail_all_refused(std::string_view name, const std::vector<Attempt>& attempts) {
  std::string reasons;
  for (const Attempt& attempt : attempts) {
    if (!attempt.refusal) continue;
    const std::string reason = concat(attempt.call.op.name(), ": ", attempt.refusal->what());
    if (attempts.size() == 1) fail(attempt.refusal->code(), reason, "\nThe schema is ", attempt.call.op.schema());
    reasons += "\n  " + reason;
  }
  fail(ErrorCode::TypeMismatch, "No overload of ", name, " takes these arguments.", reasons);
}

}  // namespace

BoundCall bind_call(std::string_view name, Args args, ListRef<NamedArg> named) {
  std::vector<Attempt> attempts;
  for (const OperatorHandle& op : find_overloads(name)) {
    Attempt& attempt = attempts.emplace_back(Attempt{.call = {.op = op}});
    try {
      bind(attempt, args, named);
    } catch (const Error& error) {
      attempt.refusal = error;
    }
  }
  std::ranges::sort(attempts, {}, [](const Attempt& attempt) {
    return std::pair(attempt.refusal ? std::numeric_limits<int>::max() : attempt.cost,
                     std::string_view(attempt.call.op.name()));
  });
  if (attempts[0].refusal) fail_all_refused(name, attempts);
  if (attempts.size() > 1 && !attempts[1].refusal && attempts[1].cost == attempts[0].cost) {
    fail(ErrorCode::Ambiguous, "These overloads of ", name, " fit the arguments equally well:\n  ",
         attempts[0].call.op.schema(), "\n  ", attempts[1].call.op.schema(), "\nName one, as ", name, ".overload or ",
         name, ".default.");
  }
  return std::move(attempts[0].call);
}

std::vector<IValue> call(std::string_view name, Args args, ListRef<NamedArg> named) {
  const BoundCall bound = bind_call(name, args, named);
  std::vector<IValue> results(bound.op.schema().results.size());
  bound.op.call_boxed(bound.args, results);
  return results;
}

}  // namespace keyway
