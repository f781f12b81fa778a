#include <keyway/explain.h>

#include <algorithm>

#include "call/arguments.h"
#include "registry/registry.h"

namespace keyway {
namespace {

using detail::Candidate;

class Explainer {
 public:
  Explainer(const detail::Entry& entry, Args args)
      : entry_(entry), args_(args), left_(detail::registry().candidates(entry)) {}

  Explanation run() {
    result_.schema = to_string(entry_.schema);
    const TensorTypeSet given = gather_ids();
    std::string past;  // set once a backend has the call
    for (const TensorTypeId id : list_type_ids()) {
      if (!given.has(id)) {
        take([&](const Candidate& each) {
          return each.key == id.index() && each.kind == Coverage::Fallback;
        });  // not this operator's
        pass_over(id.index(), concat("the call does not have ", id));
      } else if (thread_state().excluded.has(id)) {
        pass_over(id.index(), concat("the thread excludes ", id));
      } else if (!past.empty()) {
        pass_over(id.index(), past);
      } else {
        const bool ran = choose(id);
        if (!id.is_backend()) continue;
        result_.served = ran;
        past = concat(id, " comes first");
      }
    }
    pass_over(kComposite.index(), "the call has no backend");
    return std::move(result_);
  }

 private:
  TensorTypeSet gather_ids() {
    TensorTypeSet all;
    const auto add = [&](TensorTypeSet ids, const std::string& from) {
      all |= ids;
      for (const TensorTypeId id : ids) result_.sources.push_back({id, from});
    };
    for (size_t i = 0; i < args_.size(); ++i)
      add(args_[i].type_set(), concat("argument '", entry_.schema.arguments[i].name, "'"));
    if ((all & detail::id_table().backends).empty()) add(kCPU, "the default");
    add(thread_state().included, "the thread's included ids");
    return all;
  }

  // Whether something runs for `id`.
  bool choose(TensorTypeId id) {
    const auto tier = [](const Candidate& each) {
      return each.kind == Coverage::Fallthrough ? Coverage::Kernel : each.kind;
    };
    std::string beaten;
    bool runs = false;
    for (const Coverage kind : {Coverage::Kernel, Coverage::Composite, Coverage::Fallback}) {
      if (kind == Coverage::Composite && !id.is_backend()) continue;
      const size_t key = kind == Coverage::Composite ? kComposite.index() : id.index();
      for (const Candidate& each : take([&](const Candidate& one) { return one.key == key && tier(one) == kind; })) {
        Explanation::Kernel kernel{concat(id), each.kind, each.rank, each.origin, beaten};
        if (beaten.empty() && each.when != nullptr && !each.when(args_))
          kernel.reason = "its condition declines these arguments";
        if (kernel.reason.empty()) {
          beaten = concat("the ", each.kind, " of rank ", each.rank, " comes first");
          runs = each.kind != Coverage::Fallthrough;
          if (!runs) kernel.reason = "it makes the call skip the layer";
        }
        (kernel.reason.empty() ? result_.path : result_.passed_over).push_back(std::move(kernel));
      }
    }
    return runs;
  }

  void pass_over(size_t key, const std::string& reason) {
    const std::string id = key == kComposite.index() ? "any backend" : concat(TensorTypeId(key));
    for (const Candidate& each : take([&](const Candidate& one) { return one.key == key; })) {
      result_.passed_over.push_back({id, each.kind, each.rank, each.origin, reason});
    }
  }

  std::vector<Candidate> take(FunctionRef<bool(const Candidate&)> wanted) {
    std::vector<Candidate> taken;
    std::ranges::copy_if(left_, std::back_inserter(taken), wanted);
    std::erase_if(left_, wanted);
    return taken;
  }

  const detail::Entry& entry_;
  Args args_;
  std::vector<Candidate> left_;  // by descending rank
  Explanation result_;
};

std::string line_of(const Explanation::Kernel& kernel) {
  return concat("  ", kernel.id, ": ", kernel.kind, kernel.rank != 0 ? concat(" of rank ", kernel.rank) : "", " at ",
                kernel.origin, kernel.reason.empty() ? "" : ": ", kernel.reason, "\n");
}

}  // namespace

Explanation explain(const OperatorHandle& op, Args args) {
  const detail::Entry& entry = detail::entry_of(op.table());
  detail::check_counts(entry, args.size(), entry.result_count);
  std::vector<IValue> all = args.to_vector();
  while (all.size() < entry.argument_count)
    all.push_back(entry.schema.arguments[all.size()].default_value.value_or(IValue()));
  detail::inspect_closely(entry, all);
  if (!entry.mixed_devices) detail::check_devices(entry, all);
  return Explainer(entry, all).run();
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
