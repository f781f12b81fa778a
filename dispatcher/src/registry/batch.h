// Registrations that take effect together or not at all, and are removed together.
#pragma once

#include <keyway/library.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/runtime.h"
#include "ids/id_table.h"
#include "registry/entry.h"
#include "registry/kernel_record.h"

namespace keyway::detail {

// The entries of one operator name: one for each schema that it has had, keyed by the schema's text and by whether it
// allows mixed devices.
using Entries = std::map<std::pair<std::string, bool>, std::unique_ptr<Entry>>;

// Each `origin` reads "file:line in library".

struct Definition {
  Entries fresh;  // just one, which the registry keeps unless it revives an older one with the same schema
  std::string origin;
  Entry* entry = nullptr;  // whichever it uses
  std::string name;
};

struct Registration {
  std::string op;  // empty for a fallback
  KernelKey key = kCPU;
  int rank = 0;
  mutable OwnedRecord record;  // a definition that comes later may replace it: see older_kernels.h
  std::string origin;
};

struct FactRegistration {
  std::string op;
  std::string schema;  // as text
  FactKind kind;
  Fact fact;
  std::string origin;
  Entry* entry = nullptr;      // that of the operator, once it has been found
  const Fact* kept = nullptr;  // the entry's own copy of `fact`
};

struct IdRegistration {
  TensorTypeId id;
  IdDeclaration declaration;
  Ref<Runtime> runtime;  // of a dense backend that this provides
  std::string origin;
};

struct Hook {
  void (*activate)() noexcept;
  void (*deactivate)() noexcept;
};

// The registry points into a committed batch, so it must not change or move until it has been removed.
struct Batch {
  std::vector<IdRegistration> ids;
  std::vector<std::string> opaque_names;
  std::vector<Definition> definitions;
  std::vector<Registration> kernels;
  std::vector<FactRegistration> facts;
  std::vector<Hook> hooks;
  std::vector<Error> problems;
};

}  // namespace keyway::detail
