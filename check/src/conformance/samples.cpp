// Authors' samples: keeping them, and checking every kernel and form of an operator on them.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <keyway/check.h>
#include <keyway/effects.h>

#include <algorithm>
#include <set>

#include "conformance/batches.h"
#include "conformance/checker.h"
#include "conformance/chosen_kernel.h"
#include "conformance/differences.h"
#include "conformance/trial.h"
#include "conformance/variants.h"

namespace keyway {
namespace detail {
namespace {

// What an operator in the namespace `check` returns.
struct SampleSet {
  static constexpr std::string_view kTypeName = "keyway.Samples";

  std::string op;
  std::function<std::vector<Sample>()> make;
  SampleOptions options;
  // The tolerance between a device and the CPU for the sample itself. It serves plugins of release 0.1.0, where nothing
  // else was compared.
  std::optional<double> device_ulps{};
};

using Kernel = Explanation::Kernel;

std::string label_of(const Kernel& kernel) {
  return concat("the ", kernel.kind == Coverage::Composite ? "composite" : kernel.id, " kernel of rank ", kernel.rank,
                " (", kernel.origin, ")");
}

// One sample's cases: the sample itself, its variants, a batch of it and its derivative.
class SampleCheck {
 public:
  // The check adds the labels of the kernels that it runs to `tried`.
  SampleCheck(Checker& checker, const SampleSet& set, const Sample& sample, std::set<std::string>& tried)
      : checker_(checker), tried_(tried), set_(set), sample_(sample), name_(checker.next_name(set.op)) {}

  void run() {
    checker_.run(name_, set_.op, [&](Checker::Notes& notes) {
      notes.arguments = describe_arguments(sample_);
      const Trial& base = expected();
      if (base.refusal) throw Fault{concat("the CPU refuses the sample: ", base.refusal->message)};
      return check({.call = bind_sample(base.call.op, sample_)}, true);
    });
    if ((!expected_ && !checker_.prepare(name_)) || !has_expected()) return;
    const BoundCall call = bind_sample(expected().call.op, sample_);
    for (const Variant& variant : variants_of(call, expected().results, set_.options)) {
      checker_.run(concat(name_, ":", variant.label), variant.call.op.name(), [&](Checker::Notes& notes) {
        notes.arguments = describe_arguments(variant.call.args);
        return check(variant, false);
      });
    }
    if (takes_batches(call) && !lacks_dtype(checker_.device(), call.args)) {
      checker_.run(concat(name_, ":batch"), set_.op, [&](Checker::Notes& notes) {
        notes.arguments = describe_arguments(call.args);
        const Comparison how{.tolerance = [&](DType dtype) { return tolerance_for(dtype); },
                             .expected_is = "that index alone gives"};
        return check_batch(call, checker_.device(), how) ? Verdict::Passed : Verdict::Unsupported;
      });
    }
    if (!checker_.device().is_cpu() || !set_.options.exact_derivative || !has_derivative(call)) return;
    checker_.run(concat(name_, ":derivative"), set_.op, [&](Checker::Notes& notes) {
      notes.arguments = describe_arguments(call.args);
      return check_derivative(call, set_.options.any_strides) ? Verdict::Passed : Verdict::Unsupported;
    });
  }

 private:
  // What the author's reference gives for the sample, or else a CPU kernel that takes it: the lowest for the CPU's own
  // check, and for a device's the one that a call runs.
  const Trial& expected() {
    if (expected_) return *expected_;
    const BoundCall call = bind_sample(find_op(set_.op), sample_);
    TrialSetup setup{.fill = 0, .function = set_.options.reference};
    source_ = "the reference";
    if (!setup.function) {
      const std::vector<Kernel> kernels = kernels_taking(call.op, kCPU, call.args);
      for (const Kernel& kernel : kernels) {
        if (!setup.kernel || (checker_.device().is_cpu() && kernel.kind == setup.kernel->kind)) setup.kernel = kernel;
      }
      source_ = setup.kernel ? label_of(*setup.kernel) : "the CPU";
      if (call.op.result_count() != 0 && !is_pure(call.op)) {
        checker_.note(concat(set_.op, " is not pure and has no reference, so its values were not compared."));
      } else if (kernels.size() == 1 && checker_.device().is_cpu()) {
        checker_.note(concat(set_.op,
                             " has one kernel and no reference, so its values were compared only with its own. ",
                             "Give it a SampleOptions::reference."));
      }
    }
    return expected_.emplace(call, setup);
  }

  // Whether there are expected values to compare with. If not, the sample's own case says why.
  bool has_expected() {
    try {
      return !expected().refusal;
    } catch (const Fault&) {
      return false;
    } catch (const Error&) {
      return false;
    }
  }

  testing::Tolerance tolerance_for(DType dtype) const {
    const auto found = set_.options.tolerance_for.find(dtype);
    if (found != set_.options.tolerance_for.end()) return found->second;
    testing::Tolerance usual = testing::default_tolerance(dtype);
    usual.ulps = std::max(usual.ulps, set_.device_ulps.value_or(0));
    return set_.options.tolerance.value_or(usual);
  }

  void compare_with_sample(const Variant& variant, const Trial& got, Device device, std::optional<double> ulps = {}) {
    const Comparison how{
        .tolerance = [&](DType dtype) { return ulps ? testing::Tolerance{.ulps = *ulps} : tolerance_for(dtype); },
        .expected_is = concat(source_, variant.label.empty() ? " gives" : " gives for the sample itself"),
        .device = device,
        .ignores_values = !set_.options.reference && !is_pure(variant.call.op),
        .mentions_poison = true};
    if (variant.result_arguments.empty()) return judge(got, expected(), how);
    for (size_t i = 0; i < variant.result_arguments.size(); ++i) {
      const size_t argument = variant.result_arguments[i];
      if (const auto found = compare(got.call.args[argument], expected().results[i], how))
        throw Fault{concat("argument '", got.call.op.schema().arguments[argument].name, "': ", *found)};
    }
  }

  // Checks a call, and then each other kernel that takes its arguments.
  Verdict check(const Variant& variant, bool is_sample) {
    const Device device = checker_.device();
    // A variant that goes wrong on the CPU is for the CPU's check to report, and says nothing of the device.
    if (!is_sample && !device.is_cpu() && !agrees_on_cpu(variant)) return Verdict::Unsupported;
    const Trial got(variant.call, {.device = device});
    const bool lacking = lacks_dtype(device, variant.call.args);
    if (got.refusal && lacking) return Verdict::Unsupported;
    const std::vector<Kernel> kernels = kernels_taking(got.call.op, device.type(), got.call.args);
    for (const Kernel& kernel : kernels) tried_.insert(label_of(kernel));
    bool another_takes_it = false;
    for (size_t i = 1; i < kernels.size(); ++i)
      blame(&kernels[i], [&] { another_takes_it |= check_hidden_kernel(variant, kernels[i], is_sample); });

    blame(kernels.empty() ? nullptr : kernels.data(), [&] {
      if (got.refusal && (is_sample || !may_refuse_variant(*got.refusal))) throw Fault{got.refusal->message};
      if (got.refusal && another_takes_it)
        throw Fault{concat("it refuses what a lower kernel takes, so give it a condition: ", got.refusal->message)};
      if (got.refusal) return;
      const std::optional<double> ulps = is_sample && !device.is_cpu() ? set_.device_ulps : std::nullopt;
      compare_with_sample(variant, got, device, ulps);
      // The poison may happen to be the right value, as NaN, -1 and true are.
      if (is_sample) compare_with_sample(variant, Trial(variant.call, {.device = device, .fill = 0}), device, ulps);
    });
    if (!got.refusal) return lacking ? Verdict::PassedLackingDType : Verdict::Passed;
    checker_.note(concat(variant.call.op.name(), " refuses some variants of its samples, as with: ",
                         got.refusal->message.substr(0, got.refusal->message.find('\n'))),
                  variant.call.op.name());
    return Verdict::Unsupported;
  }

  // Checks a kernel that a call does not reach. Returns whether it is one of the backend's own and takes the arguments.
  bool check_hidden_kernel(const Variant& variant, const Kernel& kernel, bool is_sample) {
    const Trial trial(variant.call, {.device = checker_.device(), .kernel = kernel});
    const bool is_own = kernel.kind != Coverage::Composite;  // a composite may use operators that the backend lacks
    if (trial.refusal && ((is_sample && is_own) || !may_refuse_variant(*trial.refusal)))
      throw Fault{trial.refusal->message};
    if (!trial.refusal) compare_with_sample(variant, trial, checker_.device());
    return is_own && !trial.refusal;
  }

  bool agrees_on_cpu(const Variant& variant) {
    try {
      const Trial trial(variant.call, {});
      if (!trial.refusal) compare_with_sample(variant, trial, Device());
      return !trial.refusal;
    } catch (const Fault&) {
      return false;
    }
  }

  // Whether a refusal says that the arguments are not wanted, and not that something broke. A device is given only the
  // variants that the CPU takes, so its refusal must be an Error.
  bool may_refuse_variant(const Trial::Refusal& refusal) const {
    return refusal.code ? refusal.code != ErrorCode::Backend : checker_.device().is_cpu();
  }

  static void blame(const Kernel* kernel, FunctionRef<void()> body) {
    try {
      body();
    } catch (Fault& fault) {
      if (kernel != nullptr) fault.reason = concat("in ", label_of(*kernel), ", ", fault.reason);
      throw;
    }
  }

  Checker& checker_;
  std::set<std::string>& tried_;
  const SampleSet& set_;
  const Sample& sample_;
  std::string name_;
  std::optional<Trial> expected_;
  std::string source_;  // of the expected values
};

bool is_keyways_own(const std::string& op) {
  return std::ranges::any_of(std::array{"core::", "check::", "cpu::", "cuda::"},
                             [&](const char* prefix) { return op.starts_with(prefix); });
}

void check_set(Checker& checker, const SampleSet& set, bool is_defined, const std::vector<std::string>& forms) {
  if (!checker.may_select(set.op) &&
      std::ranges::none_of(forms, [&](const auto& form) { return checker.selects(form); }))
    return;
  std::vector<Sample> samples;
  std::string problem = "the function that makes its samples gave none.";
  try {
    samples = set.make();
  } catch (const std::exception& error) {
    problem = concat("the function that makes its samples threw: ", error.what());
  }
  if (samples.empty())
    checker.run(checker.next_name(set.op), set.op, [&](Checker::Notes& /*notes*/) -> Verdict { throw Fault{problem}; });
  std::set<std::string> tried;
  for (const Sample& sample : samples) SampleCheck(checker, set, sample, tried).run();
  // A case that fails may stop before it has said which kernels it reached.
  if (!is_defined || !checker.selects(set.op) || checker.has_failures(set.op)) return;
  for (const Kernel& kernel : all_kernels(find_op(set.op), checker.device().type())) {
    if (!tried.contains(label_of(kernel)))
      checker.note(concat("No sample of ", set.op, " reaches ", label_of(kernel), "."));
  }
}

// A backend's kernels for PyTorch's operators are pending in any process that has not run a model.
void note_pending_kernels(Checker& checker) {
  std::set<std::string> ops;
  for (const PendingKernel& kernel : list_pending_kernels()) {
    if (kernel.id == concat(checker.device().type()) && checker.selects(kernel.op)) ops.insert(kernel.op);
  }
  if (ops.empty()) return;
  checker.note(concat(
      "The kernels for these operators were not checked, since nothing has defined them: ", absl::StrJoin(ops, ", "),
      ".\nFor PyTorch's operators, run a model under Compare in Python, call its add_samples, and run the check "
      "there."));
}

}  // namespace

void check_samples(Checker& checker) {
  const std::vector<OperatorHandle> ops = list_ops();
  std::set<std::string> covered;
  for (const OperatorHandle& source : ops) {
    if (!source.name().starts_with("check::")) continue;
    const auto set = call(source.name(), {}).at(0).to<Opaque<SampleSet>>();
    std::vector<std::string> forms;
    const auto op = std::ranges::find(ops, set->op, &OperatorHandle::name);
    if (op != ops.end()) std::ranges::transform(other_forms(*op), std::back_inserter(forms), &OperatorHandle::name);
    covered.insert(set->op);
    covered.insert(forms.begin(), forms.end());
    check_set(checker, *set, op != ops.end(), forms);
  }
  for (const OperatorHandle& op : ops) {
    if (!is_keyways_own(op.name()) && !covered.contains(op.name()) && checker.selects(op.name()))
      checker.note_without_samples(op.name());
  }
  note_pending_kernels(checker);
}

}  // namespace detail

namespace {

std::string samples_name(const std::string& op) { return "check::" + absl::StrReplaceAll(op, {{"::", "__"}}); }

void keep_samples(Library& library, detail::SampleSet set, SourceLine where) {
  if (!set.make) fail(ErrorCode::InvalidArgument, "add_samples: the function for ", set.op, " is null.");
  const std::string schema = samples_name(set.op) + "() -> Any";
  library.def(schema, [kept = Opaque<detail::SampleSet>::make(std::move(set))] { return IValue(kept); }, {}, where);
}

}  // namespace

bool detail::has_samples(const std::string& op) {
  const std::string name = samples_name(op);
  return std::ranges::count(overload_names(name.substr(0, name.find('.'))), name) != 0;
}

void add_samples(Library& library, std::string_view op, std::function<std::vector<Sample>()> make,
                 SampleOptions options, SourceLine where) {
  keep_samples(library, {.op = std::string(op), .make = std::move(make), .options = std::move(options)}, where);
}

void add_samples(Library& library, std::string_view op, std::vector<Sample> (*make)(), double ulps, SourceLine where) {
  keep_samples(
      library,
      {.op = std::string(op), .make = make, .options = {.outputs = std::vector<std::string>()}, .device_ulps = ulps},
      where);
}

}  // namespace keyway
