#include <keyway/explain.h>

#include <algorithm>
#include <array>
#include <optional>

#include "call/arguments.h"
#include "call/conditions.h"
#include "registry/errors.h"
#include "registry/registry.h"

namespace keyway {
namespace {

// A candidate, copied so that its condition can be asked with no lock held.
struct Listed {
  Explanation::Kernel kernel;
  bool (*when)(Args args);
  detail::KernelFunctions functions;
};

// What the dispatch tables were derived from: each id's candidates in the order in which a call tries them, and last
// those of kComposite.
using Lists = std::array<std::vector<Listed>, kMaxTypeIds + 1>;

Lists list_candidates(const detail::Entry& entry) {
  return detail::registry().read([&](const detail::Catalog& catalog) {
    const detail::Operator& op = check_defined(catalog, entry);
    Lists lists;
    const auto list = [&](KernelKey key, const std::string& name) {
      for (auto each = catalog.candidate(op, key); each.registration != nullptr;
           each = catalog.candidate(op, key, each.registration)) {
        const detail::Registration& found = *each.registration;
        lists[key.index()].push_back(
            {{name, each.kind, found.rank, found.origin, ""}, found.record->when, found.record->functions});
      }
    };
    for (const TensorTypeId id : detail::id_table().all) list(id, concat(id));
    list(kComposite, "any backend");
    return lists;
  });
}

std::vector<Explanation::Source> sources_of(const detail::Entry& entry, Args args, TensorTypeSet keys) {
  std::vector<Explanation::Source> sources;
  const auto add = [&](TensorTypeSet ids, const std::string& from) {
    for (const TensorTypeId id : ids) sources.push_back({id, from});
  };
  for (size_t i = 0; i < args.size(); ++i)
    add(args[i].type_set(), concat("argument '", entry.schema.arguments[i].name, "'"));
  add(detail::or_default(keys) - keys, "the default");
  add(thread_state().included, "the thread's included ids");
  return sources;
}

// For an id that the call reaches. Returns whether something runs.
bool try_in_turn(const std::vector<Listed>& candidates, Args args, Explanation& explanation) {
  std::string beaten;
  bool runs = false;
  for (auto [kernel, when, functions] : candidates) {
    if (!beaten.empty()) {
      kernel.reason = beaten;
    } else if (functions.needs_dtypes && !detail::device_has_dtypes(args)) {
      kernel.reason = "its device lacks a dtype of these arguments";
    } else if (when != nullptr && !detail::condition_takes(when, functions, args)) {
      kernel.reason = "its condition declines these arguments";
    } else {
      beaten = concat("the ", kernel.kind, " of rank ", kernel.rank, " comes first");
      runs = kernel.kind != Coverage::Fallthrough;
      if (!runs) kernel.reason = "it makes the call skip the layer";
    }
    (kernel.reason.empty() ? explanation.path : explanation.passed_over).push_back(std::move(kernel));
  }
  return runs;
}

// For an id that it does not reach. Candidates of the kinds in `unlisted` are left out.
void pass_over(const std::vector<Listed>& candidates, ListRef<Coverage> unlisted, const std::string& reason,
               Explanation& explanation) {
  for (const Listed& each : candidates) {
    if (std::ranges::count(unlisted, each.kernel.kind) == 0)
      explanation.passed_over.emplace_back(each.kernel).reason = reason;
  }
}

std::string line_of(const Explanation::Kernel& kernel) {
  return concat("  ", kernel.id, ": ", kernel.kind, kernel.rank != 0 ? concat(" of rank ", kernel.rank) : "", " at ",
                kernel.origin, kernel.reason.empty() ? "" : ": ", kernel.reason, "\n");
}

}  // namespace

Explanation explain(const OperatorHandle& op, Args args) {
  const detail::Entry& entry = detail::entry_of(op.table());
  detail::check_counts(entry, args.size(), entry.result_count);
  std::vector<IValue> all(entry.argument_count);
  detail::borrow_with_defaults(entry, args, all);
  const TensorTypeSet keys = detail::inspect_closely(entry, all);
  detail::check_devices(entry, all);
  detail::check_writable(entry, all);

  const Lists lists = list_candidates(entry);
  Explanation explanation{.schema = to_string(entry.schema), .sources = sources_of(entry, all, keys)};
  const TensorTypeSet ids = detail::with_included(detail::or_default(keys)) - detail::excluded_from(detail::Hop::Call);
  std::optional<TensorTypeId> backend;  // the one that has the call
  for (const TensorTypeId id : list_type_ids()) {
    const std::vector<Listed>& candidates = lists[id.index()];
    if (std::ranges::count(explanation.sources, id, &Explanation::Source::id) == 0) {
      pass_over(candidates, {Coverage::Composite, Coverage::Fallback}, concat("the call does not have ", id),
                explanation);
    } else if (!ids.has(id)) {
      pass_over(candidates, {Coverage::Composite}, concat("the thread excludes ", id), explanation);
    } else if (backend) {
      pass_over(candidates, {Coverage::Composite}, concat(*backend, " comes first"), explanation);
    } else {
      const bool runs = try_in_turn(candidates, all, explanation);
      if (id.is_layer()) continue;
      explanation.served = runs;
      backend = id;
    }
  }
  if (!backend) pass_over(lists[kComposite.index()], {}, "the call has no backend", explanation);
  return explanation;
}

std::string to_string(const Explanation& explanation) {
  std::string text = explanation.schema + "\nIds:\n";
  for (const Explanation::Source& source : explanation.sources)
    text += concat("  ", source.id, " from ", source.from, "\n");
  text += "Runs, in order:\n";
  for (const Explanation::Kernel& kernel : explanation.path) text += line_of(kernel);
  if (!explanation.served) text += "  No backend's kernel, so the call is an error unless a layer answers it.\n";
  if (!explanation.passed_over.empty()) text += "Passed over:\n";
  for (const Explanation::Kernel& kernel : explanation.passed_over) text += line_of(kernel);
  return text;
}

}  // namespace keyway
