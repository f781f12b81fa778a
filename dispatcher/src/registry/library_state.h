// What a Library owns, and the transaction in which a plugin's entry point runs.
#pragma once

#include <keyway/library.h>

#include <memory>
#include <string>
#include <vector>

#include "registry/batch.h"
#include "registry/registry.h"

namespace keyway::detail {

struct LibraryState {
  LibraryState(Registry& registry, std::string_view name) : registry(registry), name(name) {}
  LibraryState(const LibraryState&) = delete;
  LibraryState& operator=(const LibraryState&) = delete;
  ~LibraryState();

  // Runs `step(batch, origin)`. An Error from it becomes one of the batch's problems.
  template <class Step>
  void add(SourceLine where, const Step& step);
  void commit(std::unique_ptr<Batch> batch);
  // A declared id needs no reservation, and one that failed must not keep its bit.
  void release_ids() noexcept;

  Registry& registry;
  const std::string name;
  bool abi1 = false;                   // it belongs to a plugin that states ABI version 1
  TensorTypeSet with_dtypes;           // its own backends that say which dtypes they have
  std::unique_ptr<Batch> transaction;  // while there is one, registrations gather in it
  std::vector<std::unique_ptr<Batch>> committed;
  std::vector<TensorTypeId> reserved_ids;
  Registry::Namespaces namespaces;
};

// Commits everything that `entry_point` registers, or throws an Error and commits nothing.
std::unique_ptr<Library> run_entry_point(Registry& registry, std::string_view name, uint32_t abi_version,
                                         FunctionRef<void(Library&)> entry_point);

}  // namespace keyway::detail
