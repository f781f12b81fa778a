#include <keyway/explain.h>

#include <algorithm>
#include <optional>

#include "call/arguments.h"
#include "call/candidates.h"
#include "call/conditions.h"
#include "call/general_path.h"
#include "registry/older_kernels.h"

namespace keyway {
namespace {

using detail::ListedKernel;

std::vector<Explanation::Source> sources_of(const detail::Entry& entry, Args args, TensorTypeSet held) {
  std::vector<Explanation::Source> sources;
  const auto add = [&](TensorTypeSet ids, const std::string& from) {
    for (const TensorTypeId id : ids) sources.push_back({id, from});
  };
  for (size_t i = 0; i < args.size(); ++i)
    add(args[i].type_set(), concat("argument '", entry.schema.arguments[i].name, "'"));
  add(detail::or_default(held) - held, "the default");
  add(thread_state().included, "the thread's included ids");
  return sources;
}

// Explains an id that the call reaches, by finding the kernel that the call would choose among the id's candidates.
// Returns whether a kernel runs.
bool explain_choice(const detail::Entry& entry, TensorTypeId id, Args args, Explanation& explanation) {
  std::vector<ListedKernel> candidates = list_candidates(entry, id);
  const detail::Visit choice = choose_kernel(entry, id, id, args);
  const auto is_chosen = [&](const ListedKernel& each) { return &each.visit.kernel() == &choice.kernel(); };
  const auto chosen = std::ranges::find_if(
      candidates, [&](const ListedKernel& each) { return is_chosen(each) || !each.visit.has_condition(); });
  // choose_kernel and list_candidates follow one order, so they disagree only if a registration came between them. A
  // second try then sees the new table in both.
  if (chosen == candidates.end() ? !choice.is_empty() : !is_chosen(*chosen))
    return explain_choice(entry, id, args, explanation);

  for (auto each = candidates.begin(); each != candidates.end(); ++each) {
    std::string& reason = each->about.reason;
    if (each > chosen) {
      reason = concat("the ", chosen->about.kind, " of rank ", chosen->about.rank, " comes first");
    } else if (each == chosen) {
      if (choice.is_empty()) reason = "it makes the call skip the layer";
    } else if (each->visit.kernel().functions.needs_dtypes && !detail::device_has_dtypes(args)) {
      reason = "its device lacks a dtype of these arguments";
    } else if (detail::is_older_kernel(each->visit.kernel().functions)) {
      reason =
          "it is older than the schema, and takes only the defaults of the last arguments, or else its condition "
          "declines";
    } else {
      reason = "its condition declines these arguments";
    }
    (reason.empty() ? explanation.path : explanation.passed_over).push_back(each->about);
  }
  return !choice.is_empty();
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
  const TensorTypeSet held = detail::inspect_closely(entry, all);
  detail::check_devices(entry, all);
  detail::check_writable(entry, all);

  Explanation explanation{.schema = to_string(entry.schema), .sources = sources_of(entry, all, held)};
  const TensorTypeSet ids = detail::with_included(detail::or_default(held)) - detail::excluded_from(detail::Hop::Call);
  // Lists the candidates of a key that the call does not reach, but for those of the kinds in `unlisted`.
  const auto pass_over = [&](KernelKey key, ListRef<Coverage> unlisted, const std::string& reason) {
    for (const ListedKernel& each : list_candidates(entry, key)) {
      if (std::ranges::count(unlisted, each.about.kind) == 0)
        explanation.passed_over.emplace_back(each.about).reason = reason;
    }
  };
  std::optional<TensorTypeId> backend;  // the one that has the call
  for (const TensorTypeId id : list_type_ids()) {
    if (std::ranges::count(explanation.sources, id, &Explanation::Source::id) == 0) {
      pass_over(id, {Coverage::Composite, Coverage::Fallback}, concat("the call does not have ", id));
    } else if (!ids.has(id)) {
      pass_over(id, {Coverage::Composite}, concat("the thread excludes ", id));
    } else if (backend) {
      pass_over(id, {Coverage::Composite}, concat(*backend, " comes first"));
    } else {
      const bool runs = explain_choice(entry, id, all, explanation);
      if (id.is_layer()) continue;
      explanation.served = runs;
      backend = id;
    }
  }
  if (!backend) pass_over(kComposite, {}, "the call has no backend");
  return explanation;
}

detail::BoxedFunction detail::chosen_function(const OperatorHandle& op, TensorTypeId backend,
                                              std::optional<Args> args) {
  const Entry& entry = entry_of(op.table());
  const Visit visit = args ? choose_kernel(entry, backend, backend, *args) : Visit(entry.kernels[backend.index()]);
  const KernelRecord& record = record_of(visit.kernel());
  return record.functions.boxed;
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
