// Calls by name, as an interpreter makes them: overloads, named arguments, defaults and lossless conversions.
#pragma once

#include <keyway/operator.h>

#include <string>
#include <string_view>
#include <vector>

namespace keyway {

struct NamedArg {
  std::string name;
  IValue value;
};

// An overload, and one value for each of its arguments.
struct BoundCall {
  OperatorHandle op;
  std::vector<IValue> args;
};

// Chooses among find_overloads(name). An exact match wins over one that widens or converts, and a tie is an error.
KEYWAY_API BoundCall bind_call(std::string_view name, Args args, ListRef<NamedArg> named = {});

// bind_call, then call_boxed. Returns the results.
KEYWAY_API std::vector<IValue> call(std::string_view name, Args args, ListRef<NamedArg> named = {});

// For a C++ function that wraps an operator: `call_unboxed<"demo::count", int64_t>(a, b, k)`. The arguments must have a
// kernel's types. It looks the operator up once.
template <detail::Literal Name, class R = Tensor, class... A>
R call_unboxed(const A&... arguments) {
  static const auto kHandle = find_op(Name.text).template typed<R(A...)>();
  return kHandle.call_unboxed(arguments...);
}

namespace detail {

// For language bindings: bind_call with no allocation. The arguments that `use` gets borrow from the given ones.
KEYWAY_API void with_bound_call(std::string_view name, Args args, ListRef<NamedArg> named,
                                FunctionRef<void(const OperatorHandle& op, Args args)> use);
// A number that grows whenever an operator is defined or removed, and so whenever the choice might change.
KEYWAY_API const std::atomic<uint64_t>& definitions_version();
// `value` as a call by name would pass it for `type`, or nothing if it does not fit.
KEYWAY_API std::optional<IValue> converted_for(const Type& type, const IValue& value);

}  // namespace detail
}  // namespace keyway
