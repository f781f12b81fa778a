// Every registration in the process, and the dispatch tables that are derived from them.
#pragma once

#include <keyway/operator.h>

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

#include "registry/batch.h"

namespace keyway::detail {

// A kernel or fallback that could serve an operator, for explain().
struct Candidate {
  size_t key;
  Coverage kind;
  int rank;
  bool (*when)(Args args);
  std::string origin;
};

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
  // A copy that is never freed.
  const DeviceFunctions* keep(const DeviceFunctions& functions);
  std::vector<std::string> opaque_names() const;
  // For later errors to mention. An empty reason takes it back.
  void note_plugin_failure(const std::string& path, std::string reason);

  // registry_queries.cpp
  std::vector<OperatorHandle> find(std::string_view name, bool with_overloads) const;
  std::vector<OperatorHandle> all() const;
  std::vector<PendingKernel> pending() const;
  Coverage coverage(const Entry& entry, TensorTypeId id) const;
  void check_defined(const Entry& entry) const;
  std::vector<Candidate> candidates(const Entry& entry) const;
  [[noreturn, gnu::cold]] void fail_no_kernel(const Entry& entry, TensorTypeId id, Args args) const;

 private:
  using Kernels = std::vector<const Registration*>;  // by ascending rank

  // One name. It may have kernels and no definition.
  struct Operator {
    const Definition* definition = nullptr;
    Kernels kernels;
    std::vector<std::unique_ptr<Entry>> entries;  // one for each schema that it has had
  };

  struct Choice {
    const Registration* registration = nullptr;
    Coverage coverage = Coverage::Nothing;
  };

  // These record a batch where calls cannot see it yet, and add to its problems. unlink() undoes any part of that.
  std::unique_ptr<IdTable> link_ids(Batch& batch);
  void link_definition(Definition& definition, Batch& batch);
  void link_kernel(const Registration& kernel, const IdTable& ids, Batch& batch);
  void check_target(const Registration& kernel, const Namespaces& own, Batch& batch) const;
  void unlink(const Batch& batch) noexcept;

  // These bring the dispatch tables up to date.
  void refresh(const Batch& batch, bool new_ids) noexcept;
  void refresh(const Operator& op) const noexcept;
  void refresh(Entry& entry, const Operator* op) const noexcept;
  void chain(const Operator& op) const noexcept;
  // The first to try, of those that come after `declined` if that is given.
  Choice choose(const Operator& op, TensorTypeId id, const IdTable& ids,
                const Registration* declined = nullptr) const noexcept;

  // registry_queries.cpp
  const Operator& defined(const Entry& entry) const;
  std::string suggest_names(std::string_view name) const;
  std::string mention_pending(std::string_view name, std::optional<TensorTypeId> id) const;
  std::string mention_failed_plugins() const;
  [[noreturn]] void fail_not_defined(std::string_view name, const Entry* wanted) const;

  mutable std::mutex mutex_;
  std::map<std::string, Operator, std::less<>> operators_;  // ordered, so that overloads are neighbours
  std::array<Kernels, kMaxTypeIds> fallbacks_;
  std::array<const IdRegistration*, kMaxTypeIds> providers_{};
  std::vector<const std::string*> opaque_names_;
  std::vector<std::unique_ptr<DeviceFunctions>> kept_functions_;
  std::vector<std::pair<std::string, std::string>> plugin_failures_;
};

inline constexpr std::string_view kBuiltinLibrary = "keyway";

// The first call registers the built-in operators.
Registry& registry();

// Supplied by the top-level target. It runs inside the first registry(), so it may use nothing but `library`.
void register_builtins(Library& library);

std::string key_name(size_t key, const IdTable& ids);

}  // namespace keyway::detail
