// Every registration in the process, and the transactions that change them.
#pragma once

#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

#include "registry/catalog.h"
#include "registry/name_index.h"

namespace keyway::detail {

// One lock guards all of it. No code of a user's runs under the lock, a trait's schema() aside, and calls never take it
// unless they fail.
class Registry {
 public:
  using Namespaces = std::unordered_set<std::string>;

  // Applies all of `batch`, or throws and applies none. `own` are the namespaces that its library defines.
  void commit(Batch& batch, const std::string& library, const Namespaces& own);
  void remove(const Batch& batch) noexcept;

  TensorTypeId reserve(std::string_view id_name);
  void release(TensorTypeId id) noexcept;
  // For later errors to mention. An empty reason takes it back.
  void note_plugin_failure(const std::string& path, std::string reason);

  // Returns `reader(catalog)`, called under the lock.
  template <class Reader>
  auto read(const Reader& reader) const {
    const std::lock_guard lock(mutex_);
    return reader(catalog_);
  }
  // This needs no lock.
  const NameIndex& names() const { return names_; }

 private:
  // These record a batch where calls cannot see it yet, and add to its problems. unlink() undoes any part of that.
  std::unique_ptr<IdTable> link_ids(Batch& batch);
  void link_definition(Definition& definition, Batch& batch);
  void link_kernel(const Registration& kernel, const IdTable& ids, Batch& batch);
  void check_target(const Registration& kernel, const Namespaces& own, Batch& batch) const;
  void unlink(const Batch& batch) noexcept;

  static constinit std::mutex mutex_;  // the process has one registry
  static const bool kForkSafe;
  Catalog catalog_;
  NameIndex names_;
};

// The first call registers the built-in operators.
Registry& registry();

// Supplied by the top-level target. It runs inside the first registry(), so it may use nothing but `library`.
void register_builtins(Library& library);

}  // namespace keyway::detail
