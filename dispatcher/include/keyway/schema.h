// Operator schemas, in PyTorch's syntax.
#pragma once

#include <keyway/ivalue.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

inline constexpr size_t kMaxArguments = 255;
inline constexpr size_t kMaxSchemaBytes = size_t{64} << 10U;

// The mark in `Tensor(a! -> *)`. Values that share a set may share memory.
struct Alias {
  std::vector<std::string> sets;
  bool writes = false;
  std::vector<std::string> sets_after;
};

struct KEYWAY_API Type {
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
  // Whether it has a `!` at any depth.
  bool writes() const;

  Kind kind = Kind::Any;
  std::string name;              // of a one-word type, as written
  std::vector<Type> items;       // of an Optional, List, Tuple or Dict
  std::optional<size_t> length;  // the N of `int[N]`: how often a single value is repeated, not a constraint
  std::optional<Alias> alias;
  bool numbered = false;  // an opaque type that also takes ints: DeviceIndex, MemoryFormat, or one with an int default
};

// Visits each tensor in a value that `type` accepts, with the alias mark that covers it, which may be empty.
KEYWAY_API void for_each_tensor(const Type& type, const IValue& value,
                                FunctionRef<void(const Tensor&, const Alias&)> visitor);

// An argument or a result. A result's name may be empty.
struct Argument {
  std::string name;
  Type type;
  std::optional<IValue> default_value;
  std::string default_text;
  bool keyword_only = false;
};

struct Schema {
  std::string name;  // "demo::count"
  std::string overload;
  std::vector<Argument> arguments;
  std::vector<Argument> results;

  std::string full_name() const { return overload.empty() ? name : name + "." + overload; }
};

// Throws an Error that gives the column. `opaque_names` are the types allowed beside the built-in ones.
KEYWAY_API Schema parse_schema(std::string_view text, ListRef<std::string> opaque_names = {});

// The canonical form, which parses back to the same thing.
KEYWAY_API std::string to_string(const Schema& schema);
KEYWAY_API std::string to_string(const Type& type);

}  // namespace keyway
