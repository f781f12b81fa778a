// Operator schemas, in PyTorch's syntax.
#pragma once

#include <keyway/ivalue.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// The most arguments that a schema may have, and also the most results.
inline constexpr size_t kMaxArguments = 255;
// The greatest length of a schema's text: 64 KiB.
inline constexpr size_t kMaxSchemaBytes = size_t{64} << 10U;

// An alias mark, as in `Tensor(a! -> *)`. Values whose marks share a set may share memory.
struct Alias {
  std::vector<std::string> sets;        // The names of its sets, as `a` and `b` in `(a|b)`. A bare `!` has none.
  bool writes = false;                  // Whether it has a `!`, which says that the operator writes to the value.
  std::vector<std::string> sets_after;  // The sets after the `->`, which the value is in after the call.
};

// The type of an argument or result in a schema, such as `Tensor(a!)` or `int[2]?`.
struct KEYWAY_API Type {
  // The kinds of schema type. String is written `str`, and DType `ScalarType`. Opaque is a name from Library::opaque,
  // or DeviceIndex, Generator or MemoryFormat.
  enum class Kind : uint8_t {
    Tensor,
    Bool,
    Int,
    Float,
    Complex,
    Scalar,
    String,
    Device,
    DType,
    Layout,
    TensorOptions,
    Any,
    Opaque,
    Optional,
    List,
    Tuple,
    Dict,
  };

  // Whether a call may pass `value` for this type, with no conversion.
  bool accepts(const IValue& value) const;
  // Whether it has a `!` at any depth, which says that the operator writes to the value.
  bool writes() const;

  Kind kind = Kind::Any;  // Which kind of schema type it is.
  std::string name;       // The name of a one-word type as written, such as "SymInt".
  // The types inside: one for an Optional or List, each item's for a Tuple, and the key's and value's for a Dict.
  std::vector<Type> items;
  // The N of `int[N]`: how often a single value is repeated, in a default or a call by name. It is no constraint.
  std::optional<size_t> length;
  std::optional<Alias> alias;  // The alias mark on this type itself, and not on its items.
  // Whether it is an opaque type that also takes ints: DeviceIndex, MemoryFormat, or one with an int default.
  bool numbered = false;
};

// Calls `visitor` with each tensor in `value`, at any depth, and the alias mark that covers it, which may be empty. A
// `!` on a container covers everything in it. `type` must accept `value`.
KEYWAY_API void for_each_tensor(const Type& type, const IValue& value,
                                FunctionRef<void(const Tensor&, const Alias&)> visitor);

// An argument or a result in a schema.
struct Argument {
  std::string name;                     // Its name, which for a result may be empty.
  Type type;                            // Its type, with any alias marks.
  std::optional<IValue> default_value;  // What a call that leaves it out passes, if it has a default.
  std::string default_text;             // The default as schema text, or empty if it has none.
  bool keyword_only = false;            // Whether it follows the `*`, so that a call by name must name it.
};

// An operator's name, arguments and results, as parse_schema gives them. docs/custom-operators.md has the syntax.
struct Schema {
  std::string name;                 // The name with its namespace and no overload, such as "demo::count".
  std::string overload;             // The overload name, after the dot, or empty if there is none.
  std::vector<Argument> arguments;  // The arguments, in order.
  std::vector<Argument> results;    // The results, in order; none for `-> ()`.

  // The name that find_op takes: "ns::name", or "ns::name.overload".
  std::string full_name() const { return overload.empty() ? name : name + "." + overload; }
};

// Parses a schema such as "demo::count(Tensor a, int k=1) -> int", and registers nothing. `opaque_names` are the types
// allowed beside the built-in ones. For bad text, it throws an Error that gives the column.
KEYWAY_API Schema parse_schema(std::string_view text, ListRef<std::string> opaque_names = {});

// The schema's canonical text, which parses back to the same schema.
KEYWAY_API std::string to_string(const Schema& schema);
// The type as a schema writes it, with its alias marks.
KEYWAY_API std::string to_string(const Type& type);

}  // namespace keyway
