#include "arguments.h"

#include <absl/strings/match.h>
#include <keyway/ops.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "literal.h"
#include "npy.h"

namespace keyway::cli {
namespace {

using Kind = Type::Kind;

// The types that some overload takes in one place.
class Wanted {
 public:
  void add(const Type& type) {
    types_.push_back(&type);
    if (type.kind == Kind::Optional) add(type.items[0]);
    if (type.kind == Kind::List && type.length) add(type.items[0]);  // one value, to be repeated
  }
  bool empty() const { return types_.empty(); }
  bool has(std::initializer_list<Kind> kinds) const {
    return std::ranges::any_of(types_, [&](const Type* type) { return std::ranges::count(kinds, type->kind) != 0; });
  }
  Wanted item(size_t index) const {
    Wanted wanted;
    for (const Type* type : types_) {
      if (type->kind == Kind::List) wanted.add(type->items[0]);
      if (type->kind == Kind::Tuple && index < type->items.size()) wanted.add(type->items[index]);
    }
    return wanted;
  }

 private:
  std::vector<const Type*> types_;
};

bool names_npy(std::string_view word) { return absl::EndsWithIgnoreCase(std::string(word), ".npy"); }

bool is_list(std::string_view word) {
  const size_t first = word.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && word[first] == '[' && !names_npy(word);
}

// For a word that is neither a list nor a number. If no file has that name and it does not look like a file's, this
// says what else is wrong with it.
void check_names_a_file(const std::string& word) {
  const auto exists = [](const std::string& path) {
    std::error_code unknown;
    return std::filesystem::symlink_status(path, unknown).type() != std::filesystem::file_type::not_found;
  };
  if (exists(word)) return;
  if (const size_t colon = word.find(':'); colon != std::string::npos) {
    const std::string rest = word.substr(colon + 1);
    if (is_list(rest) || is_number(rest) || exists(rest)) {
      std::string names;
      for (size_t i = 0; i < kAllDTypeCount; ++i) names += concat(i == 0 ? "" : ", ", static_cast<DType>(i));
      fail(ErrorCode::InvalidArgument, "'", word.substr(0, colon), "' is not a dtype. The dtypes are: ", names, ".");
    }
  }
  if (!names_npy(word) && word.find('/') == std::string::npos &&
      (word.find_first_of("(){}[],; ") != std::string::npos || word.find_first_of("+-0123456789") == 0)) {
    fail(ErrorCode::InvalidArgument, "'", word.substr(0, 200),
         "' is not a number, a list or a file. Write a list in square brackets, with commas: [1,2,3].");
  }
}

class Reader {
 public:
  explicit Reader(std::optional<Device> device) : device_(device) {}

  IValue read(const std::string& word, const Wanted& wanted) const {
    const bool tensor = wanted.has({Kind::Tensor, Kind::Any});
    const bool number =
        wanted.has({Kind::Bool, Kind::Int, Kind::Float, Kind::Complex, Kind::Scalar, Kind::Any, Kind::Opaque});
    const bool text =
        wanted.has({Kind::String, Kind::Device, Kind::DType, Kind::Layout, Kind::TensorOptions, Kind::Any});
    const size_t colon = word.find(':');
    const std::optional<DType> dtype = colon == std::string::npos ? std::nullopt : parse_dtype(word.substr(0, colon));

    if (wanted.has({Kind::Optional, Kind::Any}) && absl::EqualsIgnoreCase(word, "none")) return {};
    if (tensor && dtype) return read_tensor(word.substr(colon + 1), dtype);
    if (is_list(word) && (tensor || !text || wanted.has({Kind::List}))) return read(parse_literal(word), wanted);
    if (is_number(word) && (number || !(tensor || text))) return parse_scalar(word);
    if (!tensor && !text && names_npy(word) && wanted.item(0).has({Kind::Tensor}))
      return list({read_tensor(word, std::nullopt)});
    if (tensor && (!text || names_npy(word))) return read_tensor(word, std::nullopt);
    return word;
  }

 private:
  IValue read(const Literal& literal, const Wanted& wanted) const {
    if (!literal.is_list) return read(literal.word, wanted);
    if (wanted.has({Kind::Tensor, Kind::Any})) return placed(literal_tensor(literal, std::nullopt));
    std::vector<IValue> items;
    items.reserve(literal.items.size());
    for (const Literal& item : literal.items) items.push_back(read(item, wanted.item(items.size())));
    return wanted.has({Kind::Tuple}) && !wanted.has({Kind::List}) ? tuple(items) : list(items);
  }

  Tensor read_tensor(const std::string& word, std::optional<DType> dtype) const {
    if (is_list(word) || is_number(word)) return placed(literal_tensor(parse_literal(word), dtype));
    check_names_a_file(word);
    const Tensor loaded = load_npy(word, dtype);
    return placed(dtype ? to(loaded, *dtype) : loaded);
  }

  Tensor placed(const Tensor& tensor) const { return device_ ? to(tensor, *device_) : tensor; }

  std::optional<Device> device_;
};

template <class Predicate>
Wanted wanted_where(const std::vector<OperatorHandle>& overloads, const Predicate& is_the_one) {
  Wanted wanted;
  for (const OperatorHandle& op : overloads) {
    const std::vector<Argument>& arguments = op.schema().arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (is_the_one(arguments[i], i)) wanted.add(arguments[i].type);
    }
  }
  return wanted;
}

}  // namespace

BoundCall bind_words(ListRef<std::string> words, std::optional<Device> device) {
  const std::string name = words[0].find("::") == std::string::npos ? concat("core::", words[0]) : words[0];
  const std::vector<OperatorHandle> overloads = find_overloads(name);
  const Reader reader(device);
  std::vector<IValue> positional;
  std::vector<NamedArg> named;
  for (const std::string& word : words.subspan(1)) {
    // A file may have '=' in its name, so only the name of a real argument counts.
    const size_t equals = word.find('=');
    const std::string prefix = equals == std::string::npos ? "" : word.substr(0, equals);
    const Wanted by_name =
        wanted_where(overloads, [&](const Argument& argument, size_t /*place*/) { return argument.name == prefix; });
    const Wanted by_place = wanted_where(overloads, [&](const Argument& argument, size_t place) {
      return place == positional.size() && !argument.keyword_only;
    });
    const bool misnamed = !prefix.empty() && !by_place.has({Kind::String, Kind::Any}) && !names_npy(word) &&
                          !std::filesystem::exists(word);
    if (!by_name.empty() || misnamed) {
      named.push_back({prefix, reader.read(word.substr(equals + 1), by_name)});
    } else {
      positional.push_back(reader.read(word, by_place));
    }
  }
  BoundCall call = bind_call(name, positional, named);
  for (IValue& argument : call.args) {
    if (device && argument.kind() == IValue::Kind::TensorOptions && !argument.to<TensorOptions>().has_device()) {
      argument = argument.to<TensorOptions>().device(*device);
    }
  }
  return call;
}

}  // namespace keyway::cli
