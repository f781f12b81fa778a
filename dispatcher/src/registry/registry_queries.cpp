// Reading the registry: look-ups, listings, and the errors that need to know what else is registered.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "registry/registry.h"
#include "schema/schema_internal.h"

namespace keyway {
namespace detail {
namespace {

constexpr size_t kLongestQuote = 200;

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

std::string_view without_overload(std::string_view name) { return name.substr(0, name.find('.')); }

std::string_view stem_of(std::string_view name) {
  const size_t colons = name.find("::");
  return without_overload(colons == std::string_view::npos ? name : name.substr(colons + 2));
}

// Small for a slip in the name, and for the right name in another namespace or with another overload.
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

}  // namespace

std::string Registry::suggest_names(std::string_view name) const {
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const auto& [other, op] : operators_) {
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

// A line for each of the nearest few.
std::string Registry::mention_pending(std::string_view name, std::optional<TensorTypeId> id) const {
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const auto& [other, op] : operators_) {
    if (op.definition != nullptr) continue;
    const size_t distance = name_distance(name, other);
    for (const Registration* kernel : op.kernels) {
      if (!is_near(distance, name) || (id && kernel->key != id->index() && kernel->key != kComposite.index())) continue;
      ranked.emplace_back(distance, concat("\nA ", key_name(kernel->key, id_table()), " kernel is pending for ", other,
                                           ", which is not defined (", kernel->origin, ")."));
    }
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min<size_t>(ranked.size(), 3));
  return absl::StrJoin(ranked, "", [](std::string* text, const auto& each) { *text += each.second; });
}

// A line for each of the latest few.
std::string Registry::mention_failed_plugins() const {
  std::string text;
  for (const auto& [path, reason] : std::span(plugin_failures_).last(std::min<size_t>(plugin_failures_.size(), 3))) {
    const std::string line = absl::StrReplaceAll(reason, {{"\n  ", " "}, {"\n", " "}});
    text += concat("\n", line.substr(0, 2 * kLongestQuote), line.size() > 2 * kLongestQuote ? "..." : "");
  }
  return text;
}

// `wanted` is the entry of the handle that was called, if there was one.
void Registry::fail_not_defined(std::string_view name, const Entry* wanted) const {
  const auto found = operators_.find(name);
  if (found == operators_.end() || found->second.entries.empty()) {
    fail(ErrorCode::NotFound, "There is no operator '", name.substr(0, kLongestQuote), "'.", suggest_names(name),
         mention_pending(name, std::nullopt), mention_failed_plugins());
  }
  const Operator& op = found->second;
  const Entry& old = wanted != nullptr ? *wanted : *op.entries.back();
  if (op.definition == nullptr) {
    fail(wanted != nullptr ? ErrorCode::Unloaded : ErrorCode::NotFound, name, " is no longer defined: '", old.library,
         "' was unloaded. Load it again.", mention_failed_plugins());
  }
  fail(ErrorCode::Unloaded, name, " has changed its schema since '", old.library,
       "' was unloaded.\nThis handle is for ", old.schema, "\nIt is now ", op.definition->entry->schema,
       "\nCall find_op again.");
}

const Registry::Operator& Registry::defined(const Entry& entry) const {
  const Operator& op = operators_.find(entry.name)->second;
  if (op.definition == nullptr || op.definition->entry != &entry) fail_not_defined(entry.name, &entry);
  return op;
}

void Registry::check_defined(const Entry& entry) const {
  const std::lock_guard lock(mutex_);
  defined(entry);
}

void Registry::fail_no_kernel(const Entry& entry, TensorTypeId id, Args args) const {
  const std::lock_guard lock(mutex_);
  const Operator& op = defined(entry);
  const IdTable& ids = id_table();
  TensorTypeSet served;
  for (const TensorTypeId other : ids.backends - id) {
    if (choose(op, other, ids).registration != nullptr) served |= other;
  }
  if (const Registration* first = choose(op, id, ids).registration;
      first != nullptr && first->conditional() != nullptr) {
    fail(ErrorCode::NoKernel, entry.name, ": each kernel for ", id, " declined these arguments, the one at ",
         first->origin, " first.\nRegister one of a lower rank with no condition.");
  }
  const char* advice = ids[id].layout == Layout::Strided ? "Move the arguments to one of those, or register"
                                                         : "Make the arguments dense, or register";
  const bool unloaded = id != kCPU && id != kMeta && ids[id].device_type == id && providers_[id.index()] == nullptr;
  fail(ErrorCode::NoKernel, entry.name, " has no kernel for ", id, " (", what_chose(entry, id, args), ").\n",
       served.empty() ? "It has no kernel for any backend." : concat("It has kernels for: ", served, "."),
       unloaded ? concat("\nThe library that provided ", id, " was unloaded, or was never loaded.") : "",
       mention_pending(entry.name, id), mention_failed_plugins(), "\n", served.empty() ? "Register" : advice, " a ", id,
       " kernel",
       entry.library == kBuiltinLibrary && ids[id].layout == Layout::Strided
           ? " (load_default_plugins() loads the installed ones)."
           : ".");
}

std::vector<OperatorHandle> Registry::find(std::string_view name, bool with_overloads) const {
  with_overloads = with_overloads && name == without_overload(name);
  name = without_default(name);
  const std::lock_guard lock(mutex_);
  std::vector<OperatorHandle> handles;
  for (auto each = operators_.lower_bound(name); each != operators_.end(); ++each) {
    if ((with_overloads ? without_overload(each->first) : each->first) != name) break;
    if (each->second.definition != nullptr) handles.push_back(each->second.definition->entry->handle);
  }
  if (handles.empty()) fail_not_defined(name, nullptr);
  return handles;
}

std::vector<OperatorHandle> Registry::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<OperatorHandle> handles;
  for (const auto& [name, op] : operators_) {
    if (op.definition != nullptr) handles.push_back(op.definition->entry->handle);
  }
  return handles;
}

std::vector<PendingKernel> Registry::pending() const {
  const std::lock_guard lock(mutex_);
  std::vector<PendingKernel> found;
  for (const auto& [name, op] : operators_) {
    if (op.definition != nullptr) continue;
    for (const Registration* kernel : op.kernels) {
      found.push_back({.op = name, .id = key_name(kernel->key, id_table()), .origin = kernel->origin});
    }
  }
  return found;
}

std::vector<Candidate> Registry::candidates(const Entry& entry) const {
  const std::lock_guard lock(mutex_);
  const Operator& op = defined(entry);
  std::vector<Candidate> found;
  const auto add = [&](const Kernels& kernels) {
    for (size_t i = kernels.size(); i-- > 0;) {
      const Registration& kernel = *kernels[i];
      Coverage kind = kernel.op.empty() ? Coverage::Fallback : Coverage::Kernel;
      if (kernel.key == kComposite.index()) kind = Coverage::Composite;
      if (kernel.record.get() == &no_kernel()) kind = Coverage::Fallthrough;
      found.push_back({kernel.key, kind, kernel.rank,
                       kernel.conditional() != nullptr ? kernel.conditional()->when : nullptr, kernel.origin});
    }
  };
  add(op.kernels);
  std::ranges::for_each(fallbacks_, add);
  return found;
}

Coverage Registry::coverage(const Entry& entry, TensorTypeId id) const {
  const std::lock_guard lock(mutex_);
  const Operator& op = operators_.find(entry.name)->second;
  if (op.definition == nullptr || op.definition->entry != &entry) return Coverage::Nothing;
  return choose(op, id, id_table()).coverage;
}

}  // namespace detail

using detail::registry;

Coverage OperatorHandle::coverage(TensorTypeId id) const { return registry().coverage(detail::entry_of(*table_), id); }

OperatorHandle find_op(std::string_view name) { return registry().find(name, false).front(); }

std::vector<OperatorHandle> find_overloads(std::string_view name) { return registry().find(name, true); }

std::vector<OperatorHandle> list_ops() { return registry().all(); }

std::vector<PendingKernel> list_pending_kernels() { return registry().pending(); }

std::vector<TensorTypeId> list_type_ids() {
  registry();  // The built-ins may declare ids.
  return detail::id_table().order;
}

std::string_view to_string(Coverage coverage) {
  constexpr std::string_view kNames[] = {"nothing", "kernel", "composite", "fallback", "fallthrough"};
  return kNames[static_cast<size_t>(coverage)];
}

TensorTypeId find_type_id(std::string_view name) {
  TensorTypeSet known;
  for (const TensorTypeId id : list_type_ids()) {
    if (id.name() == name) return id;
    known |= id;
  }
  fail(ErrorCode::NotFound, "There is no backend or layer '", name.substr(0, detail::kLongestQuote),
       "'. The ids are: ", known, ".");
}

}  // namespace keyway
