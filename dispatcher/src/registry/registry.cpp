// Changing the registry: checking a batch, linking it in, and deriving the dispatch tables.
#include "registry/registry.h"

#include <algorithm>
#include <tuple>

#include "call/arguments.h"

namespace keyway::detail {
namespace {

template <class... Parts>
void complain(Batch& batch, const std::string& origin, const Parts&... parts) {
  batch.problems.emplace_back(ErrorCode::Registration, concat(origin, ": ", parts...));
}

// As many problems as a message has room for.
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

void check_agreement(const Registration& kernel, const Definition& definition, Batch& batch) {
  const SignatureInfo* signature = kernel.record->kernel.signature;
  if (signature == nullptr) return;
  if (const std::optional<std::string> mismatch = find_mismatch(definition.entry->schema, *signature)) {
    complain(batch, kernel.origin, "the kernel for ", kernel.op, " ", *mismatch, " (defined at ", definition.origin,
             ").");
  }
}

const Registration* highest_ranked(const std::vector<const Registration*>& kernels, size_t key,
                                   const Registration* below = nullptr) {
  const Registration* best = nullptr;
  for (const Registration* kernel : kernels) {
    if (kernel == below) break;
    if (kernel->key == key) best = kernel;
  }
  return best;
}

const KernelRecord* record_of(const Registration* kernel) {
  return kernel != nullptr ? kernel->record.get() : &no_kernel();
}

void update(Slot& slot, const KernelRecord* record) {
  if (slot.load(std::memory_order_relaxed) != record) slot.store(record);
}

}  // namespace

std::string key_name(size_t key, const IdTable& ids) {
  return key == kComposite.index() ? "composite" : ids[TensorTypeId(key)].name;
}

void Registry::commit(Batch& batch, const std::string& library, const Namespaces& own) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<IdTable> grown;
  std::vector<std::string> owners(batch.definitions.size(), library);
  try {
    grown = link_ids(batch);
    for (const std::string& name : batch.opaque_names) opaque_names_.push_back(&name);
    for (Definition& definition : batch.definitions) link_definition(definition, batch);
    for (const Registration& kernel : batch.kernels) {
      link_kernel(kernel, grown ? *grown : id_table(), batch);
      check_target(kernel, own, batch);
    }
    if (!batch.problems.empty()) throw summarize(batch.problems, library);
  } catch (...) {
    unlink(batch);
    throw;
  }
  // Nothing below can fail.
  for (size_t i = 0; i < batch.definitions.size(); ++i) {
    Definition& definition = batch.definitions[i];
    definition.entry->library = std::move(owners[i]);
    if (definition.fresh) operators_.find(definition.name)->second.entries.push_back(std::move(definition.fresh));
  }
  for (const IdRegistration& id : batch.ids) {
    if (id.functions != nullptr) set_device_functions(id.id, id.functions);
  }
  const bool new_ids = grown != nullptr;
  if (new_ids) publish_id_table(std::move(grown));
  refresh(batch, new_ids);
}

void Registry::remove(const Batch& batch) noexcept {
  const std::lock_guard lock(mutex_);
  unlink(batch);
  refresh(batch, false);
  for (const Registration& kernel : batch.kernels) {
    if (kernel.conditional() != nullptr) kernel.conditional()->next = &start_again();
  }
  for (const IdRegistration& id : batch.ids) {
    if (id.functions != nullptr) set_device_functions(id.id, nullptr);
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
    if (id.functions == nullptr) continue;
    const IdRegistration*& provider = providers_[id.id.index()];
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
  Operator& op = operators_[definition.name];
  if (op.definition != nullptr) {
    return complain(batch, definition.origin, definition.name, " is already defined at ", op.definition->origin, ".");
  }
  definition.entry = definition.fresh.get();
  for (const std::unique_ptr<Entry>& old : op.entries) {
    if (old->mixed_devices == definition.entry->mixed_devices &&
        to_string(old->schema) == to_string(definition.entry->schema)) {
      definition.entry = old.get();
      definition.fresh.reset();
    }
  }
  op.entries.reserve(op.entries.size() + 1);
  op.definition = &definition;
  for (const Registration* waiting : op.kernels) check_agreement(*waiting, definition, batch);
}

void Registry::link_kernel(const Registration& kernel, const IdTable& ids, Batch& batch) {
  const bool composite = kernel.key == kComposite.index();
  if (!composite && !ids.all.has(TensorTypeId(kernel.key))) {
    return complain(batch, kernel.origin, "its id has not been declared.");
  }
  if (kernel.record->kernel.boxed == nullptr && ids.backends.has(TensorTypeId(kernel.key))) {
    return complain(batch, kernel.origin, "only a layer can fall through, and ", key_name(kernel.key, ids),
                    " is a backend.");
  }
  Kernels& kernels = kernel.op.empty() ? fallbacks_[kernel.key] : operators_[kernel.op].kernels;
  for (const Registration* other : kernels) {
    if (other->key != kernel.key || other->rank != kernel.rank) continue;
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
  const auto found = operators_.find(kernel.op);
  if (found != operators_.end() && found->second.definition != nullptr) {
    check_agreement(kernel, *found->second.definition, batch);
  } else if (own.contains(kernel.op.substr(0, kernel.op.find("::")))) {
    complain(batch, kernel.origin, "this library defines that namespace, but not ", kernel.op, ".",
             suggest_names(kernel.op));
  }
}

void Registry::unlink(const Batch& batch) noexcept {
  const auto edit = [&](const std::string& name, const auto& change) {
    const auto found = operators_.find(name);
    if (found == operators_.end()) return;
    Operator& op = found->second;
    change(op);
    if (op.definition == nullptr && op.kernels.empty() && op.entries.empty()) operators_.erase(found);
  };
  for (const Registration& kernel : batch.kernels) {
    if (kernel.op.empty()) std::erase(fallbacks_[kernel.key], &kernel);
    edit(kernel.op, [&](Operator& op) { std::erase(op.kernels, &kernel); });
  }
  for (const Definition& definition : batch.definitions) {
    edit(definition.name, [&](Operator& op) {
      if (op.definition == &definition) op.definition = nullptr;
    });
  }
  for (const std::string& name : batch.opaque_names) std::erase(opaque_names_, &name);
  for (const IdRegistration& id : batch.ids) {
    if (providers_[id.id.index()] == &id) providers_[id.id.index()] = nullptr;
  }
}

void Registry::refresh(const Batch& batch, bool new_ids) noexcept {
  if (new_ids || std::ranges::any_of(batch.kernels, &std::string::empty, &Registration::op)) {
    for (size_t key = 0; key < kMaxTypeIds; ++key) {
      const KernelRecord* lower = &no_kernel();
      for (const Registration* fallback : fallbacks_[key]) {
        if (fallback->conditional() != nullptr) update(fallback->conditional()->next, lower);
        lower = fallback->record.get();
      }
      update(fallback_slots[key], lower);
    }
    for (const auto& [name, op] : operators_) refresh(op);
    return;
  }
  const auto refresh_named = [&](const std::string& name) {
    if (const auto found = operators_.find(name); found != operators_.end()) refresh(found->second);
  };
  for (const Definition& definition : batch.definitions) refresh_named(definition.name);
  for (const Registration& kernel : batch.kernels) refresh_named(kernel.op);
}

// Lowest first, so that a kernel knows its next before anything points at it.
void Registry::chain(const Operator& op) const noexcept {
  for (const bool composites : {true, false}) {
    for (const Registration* kernel : op.kernels) {
      if (kernel->conditional() == nullptr || composites != (kernel->key == kComposite.index())) continue;
      update(kernel->conditional()->next,
             record_of(composites ? highest_ranked(op.kernels, kernel->key, kernel)
                                  : choose(op, TensorTypeId(kernel->key), id_table(), kernel).registration));
    }
  }
}

void Registry::refresh(const Operator& op) const noexcept {
  chain(op);
  for (const std::unique_ptr<Entry>& entry : op.entries) {
    refresh(*entry, op.definition != nullptr && op.definition->entry == entry.get() ? &op : nullptr);
  }
}

// With no `op`, the entry is not defined. Its layers then stop a call as its backends do, so that no call made while it
// comes or goes can skip a layer and still reach a kernel.
void Registry::refresh(Entry& entry, const Operator* op) const noexcept {
  const IdTable& ids = id_table();
  // Ids yet to be declared count too, since a caller may read this before they are and a kernel after.
  entry.indirect.store(entry.writes ? ~uint64_t{0} : ids.several_devices.bits() | ~ids.all.bits());
  entry.layers.store((ids.all - ids.backends).bits());
  TensorTypeSet skipped;
  for (const TensorTypeId id : ids.all) {
    const KernelRecord* record = op != nullptr ? record_of(choose(*op, id, ids).registration) : &start_again();
    update(entry.kernels[id.index()], record);
    if (record == &no_kernel() && !ids.backends.has(id)) skipped |= id;
  }
  update(entry.composite, record_of(op != nullptr ? highest_ranked(op->kernels, kComposite.index()) : nullptr));
  entry.relevant.store(~skipped.bits());
}

Registry::Choice Registry::choose(const Operator& op, TensorTypeId id, const IdTable& ids,
                                  const Registration* declined) const noexcept {
  if (const Registration* kernel = highest_ranked(op.kernels, id.index(), declined)) {
    return {kernel, kernel->record.get() == &no_kernel() ? Coverage::Fallthrough : Coverage::Kernel};
  }
  const Registration* composite = ids.backends.has(id) ? highest_ranked(op.kernels, kComposite.index()) : nullptr;
  if (composite != nullptr) return {composite, Coverage::Composite};
  const Registration* fallback = highest_ranked(fallbacks_[id.index()], id.index());
  return {fallback, fallback != nullptr ? Coverage::Fallback : Coverage::Nothing};
}

TensorTypeId Registry::reserve(std::string_view id_name) {
  const std::lock_guard lock(mutex_);
  return reserve_id(id_name);
}

void Registry::release(TensorTypeId id) noexcept {
  const std::lock_guard lock(mutex_);
  release_id(id);
}

const DeviceFunctions* Registry::keep(const DeviceFunctions& functions) {
  const auto fields = [](const DeviceFunctions& f) {
    return std::tie(f.allocate, f.copy, f.current_device, f.set_device);
  };
  const std::lock_guard lock(mutex_);
  for (const std::unique_ptr<DeviceFunctions>& kept : kept_functions_) {
    if (fields(*kept) == fields(functions)) return kept.get();
  }
  return kept_functions_.emplace_back(std::make_unique<DeviceFunctions>(functions)).get();
}

std::vector<std::string> Registry::opaque_names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(opaque_names_.size());
  for (const std::string* name : opaque_names_) names.push_back(*name);
  return names;
}

void Registry::note_plugin_failure(const std::string& path, std::string reason) {
  const std::lock_guard lock(mutex_);
  std::erase_if(plugin_failures_, [&](const auto& failure) { return failure.first == path; });
  if (!reason.empty()) plugin_failures_.emplace_back(path, std::move(reason));
}

}  // namespace keyway::detail
