// The layer Verify, which checks that a kernel keeps its schema's promises, and agrees with its shape rule and its
// Meta kernel.
#include <keyway/detail/symbolic_shapes.h>
#include <keyway/loop_plan.h>
#include <keyway/overlap.h>

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "layers.h"
#include "memory_groups.h"
#include "stand_ins.h"
#include "verify_rule.h"

namespace keyway {
namespace {

// A tensor among the arguments or results.
struct Use {
  Tensor tensor;
  Alias mark;
  std::string label;
};

std::vector<Use> uses_in(const std::vector<Argument>& declared, Args values, std::string_view what) {
  std::vector<Use> uses;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string label =
        declared[i].name.empty() ? concat(what, " ", i) : concat(what, " '", declared[i].name, "'");
    for_each_tensor(declared[i].type, values[i],
                    [&](const Tensor& tensor, const Alias& mark) { uses.push_back({tensor, mark, label}); });
  }
  return uses;
}

// Everything about a tensor that a kernel could change.
struct Snapshot {
  Snapshot(const Tensor& tensor, bool with_values) : form(describe(tensor)) {
    if (!tensor.has_storage()) return;
    form += concat(" with strides ", tensor.strides(), " and offset ", tensor.storage_offset());
    if (with_values) bytes = detail::spanned_bytes(tensor);
  }

  std::string form;
  std::vector<std::byte> bytes;
};

bool shares_storage(const Tensor& a, const Tensor& b) {
  return a.is_same(b) || (a.has_storage() && b.has_storage() && a.storage() == b.storage()) || may_overlap(a, b);
}

bool may_alias(const Alias& a, const Alias& b) {
  const auto is_wild = [](const Alias& mark) {
    return std::ranges::count(mark.sets, "*") + std::ranges::count(mark.sets_after, "*") != 0;
  };
  return is_wild(a) || is_wild(b) || (a.writes && b.writes && (a.sets.empty() || b.sets.empty())) ||
         std::ranges::find_first_of(a.sets, b.sets) != a.sets.end();
}

// A call's tensors in groups that could share memory, so that each is compared with only a few others.
class Neighbours {
 public:
  struct Group {
    std::vector<const Use*> inputs;
    std::vector<const Use*> outputs;
  };

  Neighbours(const std::vector<Use>& inputs, const std::vector<Use>& outputs) : first_output_(inputs.size()) {
    std::vector<Tensor> all;
    for (const auto* uses : {&inputs, &outputs}) std::ranges::transform(*uses, std::back_inserter(all), &Use::tensor);
    numbers_ = detail::group_by_memory(all);
    groups_.resize(all.size());
    for (size_t i = 0; i < inputs.size(); ++i) groups_[numbers_[i]].inputs.push_back(&inputs[i]);
    for (size_t i = 0; i < outputs.size(); ++i) groups_[numbers_[first_output_ + i]].outputs.push_back(&outputs[i]);
  }

  const Group& of_input(size_t index) const { return groups_[numbers_[index]]; }
  const Group& of_output(size_t index) const { return of_input(first_output_ + index); }

 private:
  size_t first_output_;
  std::vector<size_t> numbers_;
  std::vector<Group> groups_;
};

class Verifier {
 public:
  Verifier(const OperatorHandle& op, TensorTypeId backend, Args args)
      : op_(op), backend_(backend), inputs_(uses_in(op.schema().arguments, args, "argument")), rule_(op, args) {
    for (const Use& input : inputs_) {
      before_.emplace_back(input.tensor, !input.mark.writes);
      if (input.mark.writes) written_.insert(&input.tensor.impl());
    }
    one_backend_ = std::ranges::all_of(
        inputs_, [&](const Use& input) { return input.tensor.backend() == backend_ && input.tensor.has_storage(); });
    run_meta(args);
  }

  void check(Args results) const {
    std::vector<Use> outputs = uses_in(op_.schema().results, results, "result");
    for (const Use& output : outputs) {
      if (!output.tensor.defined()) complain("returned an undefined tensor in ", output.label, ".");
    }
    const Neighbours near(inputs_, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) check_aliases(outputs[i], near.of_output(i).inputs);
    for (size_t i = 0; i < outputs.size(); ++i) check_distinct(outputs[i], near.of_output(i).outputs);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!written_.contains(&inputs_[i].tensor.impl()))
        check_unchanged(inputs_[i], before_[i], near.of_input(i).inputs);
    }
    if (const auto breach = rule_.find_breach(results, one_backend_ ? std::optional(backend_) : std::nullopt))
      complain(*breach);
    std::ranges::copy_if(inputs_, std::back_inserter(outputs), [](const Use& input) { return input.mark.writes; });
    check_against_meta(outputs);
  }

 private:
  template <class... Parts>
  [[noreturn]] void complain(const Parts&... parts) const {
    fail(ErrorCode::BadKernel, "Verify: the ", backend_, " kernel of ", op_.name(), " ", parts..., "\nThe schema is ",
         op_.schema());
  }

  // Copies into `after`, from `before`, the bytes of `input` that a written argument also covers.
  void forgive_writes(const Tensor& input, const Snapshot& before, Snapshot& after, ListRef<const Use*> near) const {
    for (const Use* other : near) {
      if (!other->mark.writes || !may_overlap(other->tensor, input)) continue;
      const LoopPlan plan({other->tensor});
      const int64_t start = reinterpret_cast<intptr_t>(plan.data[0]) - reinterpret_cast<intptr_t>(input.raw_data());
      for (int64_t i = 0; i < plan.numel; ++i) {
        const int64_t first = start + plan.offset(0, i);
        const int64_t end = std::min(first + element_size(plan.dtypes[0]), std::ssize(after.bytes));
        for (int64_t at = std::max<int64_t>(first, 0); at < end; ++at)
          after.bytes[static_cast<size_t>(at)] = before.bytes[static_cast<size_t>(at)];
      }
    }
  }

  void check_unchanged(const Use& input, const Snapshot& before, ListRef<const Use*> near) const {
    Snapshot after(input.tensor, true);
    if (after.form != before.form)
      complain("changed ", input.label, ", which is not marked (a!), from ", before.form, " to ", after.form, ".");
    if (after.bytes != before.bytes) forgive_writes(input.tensor, before, after, near);
    if (after.bytes != before.bytes) complain("wrote to ", input.label, ", which is not marked (a!).");
  }

  // Results that alias arguments may alias each other through them.
  void check_distinct(const Use& output, ListRef<const Use*> near) const {
    if (output.mark.writes || !output.mark.sets.empty()) return;
    for (const Use* other : near) {
      if (other != &output && shares_storage(output.tensor, other->tensor))
        complain("returned the same memory in ", output.label, " and ", other->label,
                 ", which the schema does not declare.");
    }
  }

  void check_aliases(const Use& output, ListRef<const Use*> near) const {
    const Use* shared = nullptr;
    for (const Use* input : near) {
      if (!shares_storage(output.tensor, input->tensor)) continue;
      if (may_alias(output.mark, input->mark)) return;
      shared = input;
    }
    if (shared != nullptr)
      complain("returned an alias of ", shared->label, " in ", output.label, ", which the schema does not declare.");
    // Where an optional `out` was left out, there is nothing for the result to be.
    const auto could_be = [&](const Use& input) { return input.mark.writes && may_alias(output.mark, input.mark); };
    if (output.mark.writes && std::ranges::any_of(inputs_, could_be))
      complain("returned a new tensor in ", output.label, ", which must be the argument that it wrote.");
  }

  // Runs the Meta kernel. That must come before the real kernel, which may resize an argument.
  void run_meta(Args args) {
    const Coverage coverage = op_.coverage(kMeta);
    own_meta_ = coverage == Coverage::Kernel;
    const bool differs =
        own_meta_ || (coverage == Coverage::Composite && op_.coverage(backend_) != Coverage::Composite);
    if (!differs || backend_ == kMeta || !std::ranges::all_of(inputs_, &Tensor::has_storage, &Use::tensor)) return;
    detail::StandIns stand_ins{Device(kMeta)};
    for (const Use& input : inputs_) stand_ins.add(input.tensor);
    stand_ins.make();
    std::vector<IValue> meta_args;
    for (const IValue& value : args)
      meta_args.push_back(stand_ins.substitute(value, [](Device /*device*/) { return true; }));
    std::vector<IValue> results(op_.result_count());
    try {
      const ThreadStateGuard no_layers({});
      op_.redispatch_boxed(kMeta, meta_args, results);
    } catch (const detail::DependsOnValues&) {
      return;
    } catch (const Error& error) {
      // A composite may need values, which Meta tensors do not have.
      if (own_meta_) meta_refusal_ = error.what();
      return;
    }
    expected_ = uses_in(op_.schema().results, results, "result");
    for (const Use& input : inputs_) {
      if (input.mark.writes) expected_->push_back({.tensor = stand_ins.of(input.tensor)});
    }
  }

  void check_against_meta(const std::vector<Use>& outputs) const {
    if (meta_refusal_ && !outputs.empty()) complain("accepted what its Meta kernel refuses: ", *meta_refusal_);
    if (!expected_) return;
    if (expected_->size() != outputs.size())
      complain("gave ", outputs.size(), " tensors, but its Meta kernel gives ", expected_->size(), ".");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& got = outputs[i].tensor;
      const Tensor& wanted = (*expected_)[i].tensor;
      if (got.dtype() != wanted.dtype() || got.sizes() != wanted.sizes()) {
        complain("gave ", got.dtype(), got.sizes(), " for ", outputs[i].label, ", but its Meta kernel gives ",
                 wanted.dtype(), wanted.sizes(), ".");
      }
      if (own_meta_ && one_backend_ && wanted.device().is_meta() && got.backend() != backend_)
        complain("gave ", outputs[i].label, " on ", got.device(),
                 ", but its Meta kernel keeps it on the arguments' device.");
      if (op_.name().starts_with("aten::")) continue;  // PyTorch's own kernels do not keep to their Meta strides
      for (size_t dim = 0; own_meta_ && got.has_storage() && got.numel() != 0 && dim < got.sizes().size(); ++dim) {
        if (got.sizes()[dim] == 1 || got.strides()[dim] == wanted.strides()[dim]) continue;
        complain("gave the strides ", got.strides(), " for ", outputs[i].label, ", but its Meta kernel gives ",
                 wanted.strides(), ".");
      }
    }
  }

  OperatorHandle op_;
  TensorTypeId backend_;
  std::vector<Use> inputs_;
  detail::RuleExpectation rule_;
  std::vector<Snapshot> before_;
  std::unordered_set<const TensorImpl*> written_;
  bool own_meta_ = false;
  bool one_backend_ = false;                  // every tensor among the arguments is dense, and on backend_
  std::optional<std::vector<Use>> expected_;  // the results, then the written arguments
  std::optional<std::string> meta_refusal_;
};

void verify_call(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  detail::verify(op, detail::backend_of(below), args, results, [&] { op.redispatch_boxed(below, args, results); });
}

}  // namespace

std::vector<std::byte> detail::spanned_bytes(const Tensor& tensor) {
  if (tensor.device().is_meta()) return {};
  std::vector<std::byte> bytes(static_cast<size_t>(span_of(tensor)));
  copy_bytes(bytes.data(), Device(), tensor.raw_data(), tensor.device(), bytes.size());
  return bytes;
}

void detail::verify(const OperatorHandle& op, TensorTypeId backend, Args args, Results results,
                    FunctionRef<void()> run) {
  const Verifier verifier(op, backend, args);
  run();
  verifier.check(Args(results));
}

void detail::register_verify(Library& library) { library.fallback(library.layer("Verify"), verify_call); }

}  // namespace keyway
