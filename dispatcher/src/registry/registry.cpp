#include "registry/registry.h"

#include <keyway/detail/fork.h>

#include <algorithm>

#include "call/arguments.h"
#include "registry/errors.h"
#include "registry/older_kernels.h"
#include "registry/tables.h"

namespace keyway::detail {
namespace {

template <class... Parts>
void complain(Batch& batch, const std::string& origin, const Parts&... parts) {
  batch.problems.emplace_back(ErrorCode::Registration, concat(origin, ": ", parts...));
}

// Joins a transaction's problems into one error, with as many as a message has room for.
Error summarize(const std::vector<Error>& problems, const std::string& library) {
  if (problems.size() == 1) return problems[0];
  constexpr size_t kRoom = kMaxMessageBytes - 40;
  std::string text = concat(library, " has ", problems.size(), " problems, so nothing was registered:");
  size_t listed = 0;
  for (const Error& problem : problems) {
    const std::string line = concat("\n  ", problem.what());
    if (listed > 0 && text.size() + line.size() > kRoom) break;
    text += line;
    ++listed;
  }
  if (listed < problems.size()) text += concat("\n  and ", problems.size() - listed, " more.");
  return {ErrorCode::Registration, text};
}

// `may_be_older` is false for a kernel that comes with its operator, where a missing argument is a slip.
void check_agreement(const Registration& kernel, const Definition& definition, bool may_be_older, Batch& batch) {
  const SignatureInfo* signature = kernel.record->functions.signature;
  if (signature == nullptr) return;
  if (const std::optional<std::string> mismatch = find_mismatch(definition.entry->schema, *signature)) {
    // A layer's kernel must pass on all the arguments.
    const bool is_layer = kernel.key.index() != kComposite.index() && TensorTypeId(kernel.key.index()).is_layer();
    if (may_be_older && !is_layer && is_older_signature(definition.entry->schema, *signature))
      return allow_newer_schemas(kernel.record, kernel.key);
    complain(batch, kernel.origin, "the kernel for ", kernel.op, " ", *mismatch, " (defined at ", definition.origin,
             ").");
  }
}

}  // namespace

constinit std::mutex Registry::mutex_;
const bool Registry::kForkSafe = hold_across_fork<mutex_>();

void Registry::commit(Batch& batch, const std::string& library, const Namespaces& own) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<IdTable> grown;
  std::vector<std::string> owners(batch.definitions.size(), library);
  try {
    grown = link_ids(batch);
    for (const std::string& name : batch.opaque_names) catalog_.opaque_names.push_back(&name);
    for (Definition& definition : batch.definitions) link_definition(definition, batch);
    for (FactRegistration& fact : batch.facts) link_fact(fact, batch);
    for (const Registration& kernel : batch.kernels) {
      link_kernel(kernel, grown ? *grown : id_table(), batch);
      check_target(kernel, own, batch);
    }
    if (!batch.problems.empty()) throw summarize(batch.problems, library);
    names_.reserve(batch.definitions.size());
  } catch (...) {
    unlink(batch);
    throw;
  }
  // Nothing below can fail.
  for (const FactRegistration& fact : batch.facts) fact.entry->facts[static_cast<size_t>(fact.kind)] = fact.kept;
  for (size_t i = 0; i < batch.definitions.size(); ++i) {
    Definition& definition = batch.definitions[i];
    definition.entry->library = std::move(owners[i]);
    Operator& op = catalog_.operators.find(definition.name)->second;
    op.entries.merge(definition.fresh);
    definition.fresh.clear();
    names_.define(op.indexed, *definition.entry);
  }
  for (const IdRegistration& id : batch.ids) {
    if (id.runtime) set_runtime(id.id, id.runtime.get());
  }
  const bool new_ids = grown != nullptr;
  if (new_ids) publish_id_table(std::move(grown));
  refresh_tables(catalog_, batch, new_ids);
  names_.publish();
}

void Registry::remove(const Batch& batch) noexcept {
  const std::lock_guard lock(mutex_);
  for (const Definition& definition : batch.definitions)
    names_.undefine(catalog_.operators.find(definition.name)->second.indexed);
  names_.publish();
  unlink(batch);
  refresh_tables(catalog_, batch, false);
  for (const FactRegistration& fact : batch.facts) fact.entry->facts[static_cast<size_t>(fact.kind)] = nullptr;
  for (const Registration& kernel : batch.kernels) {
    if (kernel.record->when != nullptr) kernel.record->next = &start_again();
  }
  for (const IdRegistration& id : batch.ids) {
    if (id.runtime) set_runtime(id.id, nullptr);
  }
}

// Returns the new table of ids, or null if there is no new id.
std::unique_ptr<IdTable> Registry::link_ids(Batch& batch) {
  if (batch.ids.empty()) return nullptr;
  auto table = std::make_unique<IdTable>(id_table());
  for (const IdRegistration& id : batch.ids) {
    try {
      table->declare(id.id, id.declaration);
    } catch (const Error& error) {
      complain(batch, id.origin, error.what());
      continue;
    }
    if (!id.runtime) continue;
    const IdRegistration*& provider = catalog_.providers[id.id.index()];
    if (id.id == kCPU || id.id == kMeta) {
      complain(batch, id.origin, "the backend '", id.declaration.name, "' is built in.");
    } else if (provider != nullptr) {
      complain(batch, id.origin, "the backend '", id.declaration.name, "' is already provided at ", provider->origin,
               ".");
    } else {
      provider = &id;
    }
  }
  return table->all == id_table().all ? nullptr : std::move(table);
}

void Registry::link_definition(Definition& definition, Batch& batch) {
  Operator& op = catalog_.operators[definition.name];
  if (op.definition != nullptr) {
    return complain(batch, definition.origin, definition.name, " is already defined at ", op.definition->origin, ".");
  }
  const auto& [key, fresh] = *definition.fresh.begin();
  const auto old = op.entries.find(key);
  definition.entry = (old != op.entries.end() ? old->second : fresh).get();
  op.definition = &definition;
  for (const Registration* waiting : op.kernels) check_agreement(*waiting, definition, true, batch);
}

void Registry::link_fact(FactRegistration& added, Batch& batch) {
  constexpr const char* kNames[] = {"a shape rule", "a mark that it is not pure", "a mark that it is elementwise",
                                    "a functional form", "a derivative with options"};
  Operator& op = catalog_.operators[added.op];
  if (op.definition == nullptr || to_string(op.definition->entry->schema) != added.schema)
    return complain(batch, added.origin, added.op, " is no longer defined with the same schema.");
  added.entry = op.definition->entry;
  for (const FactRegistration* other : op.facts) {
    if (other->kind != added.kind || other->entry != added.entry) continue;
    return complain(batch, added.origin, added.op, " already has ", kNames[static_cast<size_t>(added.kind)], ", from ",
                    other->origin, ".");
  }
  added.kept = &added.entry->kept_facts.try_emplace({added.kind, added.fact.text}, added.fact).first->second;
  op.facts.push_back(&added);
}

void Registry::link_kernel(const Registration& kernel, const IdTable& ids, Batch& batch) {
  const bool composite = kernel.key.index() == kComposite.index();
  if (!composite && !(ids.all - kFlags).has(TensorTypeId(kernel.key.index()))) {
    return complain(batch, kernel.origin, "its id has not been declared.");
  }
  if (kernel.record->functions.boxed == nullptr && ids.backends.has(TensorTypeId(kernel.key.index()))) {
    return complain(batch, kernel.origin, "only a layer can fall through, and ", key_name(kernel.key, ids),
                    " is a backend.");
  }
  Kernels& kernels = kernel.op.empty() ? catalog_.fallbacks[kernel.key.index()] : catalog_.operators[kernel.op].kernels;
  for (const Registration* other : kernels) {
    if (other->key.index() != kernel.key.index() || other->rank != kernel.rank) continue;
    const std::string key = key_name(kernel.key, ids);
    return complain(batch, kernel.origin,
                    kernel.op.empty() ? concat(key, " already has a fallback")
                                      : concat(kernel.op, " already has a ", key, " kernel"),
                    " of rank ", kernel.rank, ", from ", other->origin,
                    ". Give this one another rank, such as {.rank = ", int64_t{kernel.rank} + 1, "}.");
  }
  kernels.insert(std::ranges::upper_bound(kernels, kernel.rank, {}, &Registration::rank), &kernel);
}

void Registry::check_target(const Registration& kernel, const Namespaces& own, Batch& batch) const {
  if (kernel.op.empty()) return;
  const auto found = catalog_.operators.find(kernel.op);
  const bool is_own = own.contains(kernel.op.substr(0, kernel.op.find("::")));
  if (found != catalog_.operators.end() && found->second.definition != nullptr) {
    check_agreement(kernel, *found->second.definition, !is_own, batch);
  } else if (is_own) {
    complain(batch, kernel.origin, "this library defines that namespace, but not ", kernel.op, ".",
             suggest_names(catalog_, kernel.op));
  }
}

void Registry::unlink(const Batch& batch) noexcept {
  const auto edit = [&](const std::string& name, const auto& change) {
    const auto found = catalog_.operators.find(name);
    if (found == catalog_.operators.end()) return;
    Operator& op = found->second;
    change(op);
    if (op.definition == nullptr && op.kernels.empty() && op.entries.empty()) catalog_.operators.erase(found);
  };
  for (const FactRegistration& fact : batch.facts) edit(fact.op, [&](Operator& op) { std::erase(op.facts, &fact); });
  for (const Registration& kernel : batch.kernels) {
    if (kernel.op.empty()) std::erase(catalog_.fallbacks[kernel.key.index()], &kernel);
    edit(kernel.op, [&](Operator& op) { std::erase(op.kernels, &kernel); });
  }
  for (const Definition& definition : batch.definitions) {
    edit(definition.name, [&](Operator& op) {
      if (op.definition == &definition) op.definition = nullptr;
    });
  }
  for (const std::string& name : batch.opaque_names) std::erase(catalog_.opaque_names, &name);
  for (const IdRegistration& id : batch.ids) {
    if (catalog_.providers[id.id.index()] == &id) catalog_.providers[id.id.index()] = nullptr;
  }
}

TensorTypeId Registry::reserve(std::string_view id_name) {
  const std::lock_guard lock(mutex_);
  return reserve_id(id_name);
}

void Registry::release(TensorTypeId id) noexcept {
  const std::lock_guard lock(mutex_);
  release_id(id);
}

void Registry::note_plugin_failure(const std::string& path, std::string reason) {
  const std::lock_guard lock(mutex_);
  std::erase_if(catalog_.plugin_failures, [&](const auto& failure) { return failure.first == path; });
  if (!reason.empty()) catalog_.plugin_failures.emplace_back(path, std::move(reason));
}

}  // namespace keyway::detail
