#include "registry/errors.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "schema/schema_internal.h"

namespace keyway::detail {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  a = a.substr(0, kLongestQuote);
  b = b.substr(0, kLongestQuote);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t best = std::min({diagonal + (letter == b[j] ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

std::string_view stem_of(std::string_view name) {
  const size_t colons = name.find("::");
  return without_overload(colons == std::string_view::npos ? name : name.substr(colons + 2));
}

// How unlike two names are. The distance is small for a typing error, and for the right name in another namespace or
// with another overload.
size_t name_distance(std::string_view a, std::string_view b) {
  return (100 * edit_distance(stem_of(a), stem_of(b))) + std::min<size_t>(edit_distance(a, b), 99);
}

bool is_near(size_t distance, std::string_view name) {
  return distance / 100 <= std::max<size_t>(2, stem_of(name).size() / 3);
}

std::string what_chose(const Entry& entry, TensorTypeId id, Args args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].type_set().has(id)) return concat("chosen by argument '", entry.schema.arguments[i].name, "'");
  }
  if (thread_state().included.has(id)) return "included by this thread";
  return id == kCPU ? "the default, as no argument has a device" : "chosen by a redispatch";
}

// Describes the nearest few kernels that wait for a definition, with a line for each.
std::string mention_pending(const Catalog& catalog, std::string_view name, std::optional<TensorTypeId> id) {
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const auto& [other, op] : catalog.operators) {
    if (op.definition != nullptr) continue;
    const size_t distance = name_distance(name, other);
    for (const Registration* kernel : op.kernels) {
      if (!is_near(distance, name) ||
          (id && kernel->key.index() != id->index() && kernel->key.index() != kComposite.index()))
        continue;
      ranked.emplace_back(distance, concat("\nA ", key_name(kernel->key, id_table()), " kernel is pending for ", other,
                                           ", which is not defined (", kernel->origin, ")."));
    }
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min<size_t>(ranked.size(), 3));
  return absl::StrJoin(ranked, "", [](std::string* text, const auto& each) { *text += each.second; });
}

// Describes the latest few plugins that failed to load, with a line for each.
std::string mention_failed_plugins(const Catalog& catalog) {
  std::string text;
  for (const auto& [path, reason] :
       std::span(catalog.plugin_failures).last(std::min<size_t>(catalog.plugin_failures.size(), 3))) {
    const std::string line = absl::StrReplaceAll(reason, {{"\n  ", " "}, {"\n", " "}});
    text += concat("\n", line.substr(0, 2 * kLongestQuote), line.size() > 2 * kLongestQuote ? "..." : "");
  }
  return text;
}

std::string mention_empty_namespace(const Catalog& catalog, std::string_view name) {
  const size_t colons = name.find("::");
  if (colons > kLongestQuote) return "";
  const bool is_used = std::ranges::any_of(catalog.operators, [&](const auto& each) {
    return each.second.definition != nullptr && each.first.starts_with(name.substr(0, colons + 2));
  });
  return is_used
             ? ""
             : concat("\nNothing is defined in the namespace '", name.substr(0, colons), "'. Is its plugin loaded?");
}

// `wanted` is the entry of the handle that was called, if there was one.
[[noreturn]] void fail_not_defined(const Catalog& catalog, std::string_view name, const Entry* wanted) {
  const auto found = catalog.operators.find(name);
  if (found == catalog.operators.end() || found->second.entries.empty()) {
    fail(ErrorCode::NotFound, "There is no operator '", name.substr(0, kLongestQuote), "'.",
         suggest_names(catalog, name), mention_empty_namespace(catalog, name),
         mention_pending(catalog, name, std::nullopt), mention_failed_plugins(catalog));
  }
  const Operator& op = found->second;
  const Entry& old = wanted != nullptr ? *wanted : *op.indexed.entry.load();
  if (op.definition == nullptr) {
    fail(wanted != nullptr ? ErrorCode::Unloaded : ErrorCode::NotFound, name, " is no longer defined: '", old.library,
         "' was unloaded. Load it again.", mention_failed_plugins(catalog));
  }
  fail(ErrorCode::Unloaded, name, " has changed its schema since '", old.library,
       "' was unloaded.\nThis handle is for ", old.schema, "\nIt is now ", op.definition->entry->schema,
       "\nCall find_op again.");
}

}  // namespace

std::string suggest_names(const Catalog& catalog, std::string_view name) {
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const auto& [other, op] : catalog.operators) {
    if (op.definition != nullptr) ranked.emplace_back(name_distance(name, other), other);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> nearest;
  for (const auto& [distance, other] : ranked) {
    if (nearest.size() >= (is_near(distance, name) ? 6 : 1)) break;
    nearest.push_back(other.substr(0, kLongestQuote));
  }
  return nearest.empty() ? "" : concat(" The nearest names are: ", absl::StrJoin(nearest, ", "), ".");
}

void check_defined(const Catalog& catalog, std::string_view name) {
  const auto found = catalog.operators.find(name);
  if (found == catalog.operators.end() || found->second.definition == nullptr) fail_not_defined(catalog, name, nullptr);
}

const Operator& check_defined(const Catalog& catalog, const Entry& entry) {
  const Operator* op = catalog.find_defined(entry);
  if (op == nullptr) fail_not_defined(catalog, entry.name, &entry);
  return *op;
}

void fail_no_kernel(const Catalog& catalog, const Entry& entry, TensorTypeId id, Args args) {
  const Operator& op = check_defined(catalog, entry);
  const IdTable& ids = id_table();
  TensorTypeSet served;
  TensorTypeSet falling_back;
  for (const TensorTypeId other : ids.backends - id) {
    const Coverage kind = catalog.candidate(op, other).kind;
    if (kind != Coverage::Nothing) (kind == Coverage::Fallback ? falling_back : served) |= other;
  }
  if (const Registration* first = catalog.candidate(op, id).registration;
      first != nullptr && first->record->when != nullptr) {
    fail(ErrorCode::NoKernel, entry.name, ": each kernel for ", id, " declined these arguments, the one at ",
         first->origin, " first.\nRegister one of a lower rank with no condition.");
  }
  const char* advice = ids[id].layout == Layout::Strided ? "Move the arguments to one of those, or register"
                                                         : "Make the arguments dense, or register";
  const bool unloaded =
      id != kCPU && id != kMeta && ids[id].device_type == id && catalog.providers[id.index()] == nullptr;
  fail(ErrorCode::NoKernel, entry.name, " has no kernel for ", id, " (", what_chose(entry, id, args), ").\n",
       served.empty() ? "It has no kernel for any backend." : concat("It has kernels for: ", served, "."),
       falling_back.empty() ? "" : concat(" These have only a fallback: ", falling_back, "."),
       unloaded ? concat("\nThe library that provided ", id, " was unloaded, or was never loaded.") : "",
       mention_pending(catalog, entry.name, id), mention_failed_plugins(catalog), "\n",
       served.empty() ? "Register" : advice, " a ", id, " kernel",
       entry.library == kBuiltinLibrary && ids[id].layout == Layout::Strided
           ? " (load_default_plugins() loads the installed ones)."
           : ".");
}

}  // namespace keyway::detail
