// The Autograd layer's kernels, which record calls.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_join.h>
#include <keyway/effects.h>
#include <keyway/parallel.h>

#include <algorithm>
#include <mutex>

#include "autograd/sealed.h"
#include "layers.h"
#include "stand_ins.h"

namespace keyway {
namespace {

using detail::autograd_id;
using detail::Node;

// Every declaration gives the same id, also while the built-ins are being registered and no look-up is possible.
TensorTypeId declare_layer(Library& library) { return library.layer("Autograd", {.above = "Verify"}); }

bool carries(const IValue& value) { return value.type_set().has(autograd_id()); }

Ref<Node> make_node(const OperatorHandle& op, Args args) {
  Ref<Node> node = make_ref<Node>();
  node->op = op;
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args[i], [&](const Tensor& tensor) {
      node->inputs.push_back({.argument = i, .edge = detail::edge_of(tensor)});
    });
  }
  return node;
}

// A composite kernel that is running for the layer. It is the task context of its thread, so parallel_for's workers
// find it.
class CompositeRun {
 public:
  CompositeRun() : outer_(std::exchange(detail::task_context(), this)) {}
  CompositeRun(const CompositeRun&) = delete;
  CompositeRun& operator=(const CompositeRun&) = delete;
  ~CompositeRun() { detail::task_context() = outer_; }

  static CompositeRun* innermost() { return static_cast<CompositeRun*>(detail::task_context()); }

  // Notes that a call wrote in place while an argument required a gradient. What it wrote may be seen through any view,
  // so no result of the run can be trusted to have the right record.
  void note_write(const OperatorHandle& op, Args args) {
    const std::lock_guard lock(mutex_);
    const Ref<Node> node = make_node(op, args);
    node->obstacle = "it wrote in place to a tensor that requires a gradient";
    for (size_t i = 0; i < args.size(); ++i) {
      for_each_tensor(op.schema().arguments[i].type, args[i], [&](const Tensor& tensor, const Alias& mark) {
        if (mark.writes && tensor.type_set().has(autograd_id())) detail::add_output(node, tensor);
      });
    }
    writes_.push_back(node);
  }
  const std::vector<Ref<Node>>& writes() const { return writes_; }

 private:
  void* outer_;
  std::mutex mutex_;
  std::vector<Ref<Node>> writes_;
};

void run_below(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  const ExcludeGuard off(autograd_id());
  try {
    op.redispatch_boxed(below, args, results);
  } catch (const detail::NoValues& error) {
    throw Error(error);  // so that check_reads_no_memory does not blame a composite that called this operator
  }
}

// Runs a call that has nothing to record, and returns whether it was one. A thread may have included the layer where no
// argument needs a gradient. A write is refused, unless a composite kernel makes it, whose caller has asked for none.
bool run_unrecorded(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  const std::vector<Argument>& declared = op.schema().arguments;
  const auto first = std::ranges::find_if(args, carries);
  if (first == args.end()) {
    op.redispatch_boxed(below, args, results);
    return true;
  }
  if (std::ranges::none_of(declared, &Type::writes, &Argument::type)) return false;
  if (CompositeRun::innermost() == nullptr) {
    throw Refusal(op, ErrorCode::InvalidArgument,
                  concat(op.name(), " writes to a tensor, so it cannot take argument '",
                         declared[static_cast<size_t>(first - args.begin())].name,
                         "', which requires a gradient.\nUse the functional form, or detach() the argument."));
  }
  CompositeRun::innermost()->note_write(op, args);
  run_below(op, below, args, results);
  return true;
}

// A result that others hold too is replaced by a view, since attaching would change it for all of them.
Tensor own(const Tensor& result) { return result.use_count() > 1 ? detach(result) : result; }

// A result that no gradient could reach must still carry the layer, so that grad() can say so. After `writes` that goes
// for every result, and each may depend on whatever they or its own record do.
void block(const OperatorHandle& op, Args args, Results results, std::string_view why, ListRef<Ref<Node>> writes = {}) {
  Ref<Node> node;
  for (IValue& result : results) {
    result = map_tensors(result, [&](const Tensor& tensor) {
      if (!tensor.defined() || kind_of(tensor.dtype()) < DTypeKind::Floating) return tensor;
      if (writes.empty() && detail::edge_of(tensor).node) return tensor;
      if (!node) {
        node = make_node(op, args);
        node->obstacle = concat("it has no derivative, and ", why, "\nGive it one with def_derivative");
        for (const Ref<Node>& write : writes) node->inputs.push_back({.edge = {.node = write}});
      }
      if (!writes.empty()) node->inputs.push_back({.edge = detail::edge_of(tensor)});
      Tensor output = own(tensor);
      detail::add_output(node, output);
      return output;
    });
  }
}

// For Verify. Runs the composite again, with Meta tensors in place of those that need a gradient, so that reading their
// memory is an error. It cannot see past an operator that the composite gives both kinds of tensor.
void check_reads_no_memory(const OperatorHandle& op, Args args) {
  detail::StandIns on_meta{Device(kMeta)};
  for (const IValue& value : args) {
    for_each_tensor(value, [&](const Tensor& tensor) {
      if (tensor.type_set().has(autograd_id()) && tensor.has_storage() && detail::can_have_gradient(tensor))
        on_meta.add(tensor);
    });
  }
  on_meta.make();
  std::vector<IValue> stand_ins;
  for (const IValue& value : args) {
    stand_ins.push_back(map_tensors(value, [&](const Tensor& tensor) {
      const Tensor stand_in = on_meta.of(tensor);
      return stand_in.is_same(tensor) ? tensor : requires_grad(stand_in);
    }));
  }
  std::vector<IValue> results(op.result_count());
  try {
    const ThreadStateGuard only_autograd({});
    op.redispatch_composite(stand_ins, results);
  } catch (const detail::NoValues& error) {
    if (!error.ids.has(autograd_id())) return;  // it was detached
    fail(ErrorCode::BadKernel, "Verify: the composite kernel of ", op.name(),
         " reads the memory of a tensor that requires a gradient, so part of that gradient would be lost.\n",
         "Use only operators on it, or give ", op.name(), " a derivative with def_derivative.");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it needs real tensors for some other reason
  }
}

// The composite kernel runs even where the backend has a kernel of its own, since its calls record their derivatives.
void without_derivative(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  if (run_unrecorded(op, below, args, results)) return;
  if (!op.has_composite_for(args)) {
    return detail::run_opened(args, results, [&](Args open) {
      run_below(op, below, open, results);
      block(op, open, results,
            op.has_composite() ? "its composite kernel declined these arguments." : "no composite kernel.");
    });
  }
  CompositeRun run;
  op.redispatch_composite(args, results);
  if (!run.writes().empty()) {
    const std::string writer = run.writes()[0]->op.value_or(op).name();
    return block(op, args, results, concat("its composite kernel writes in place, with ", writer, "."), run.writes());
  }
  static const TensorTypeId kVerify = find_type_id("Verify");
  const auto recorded = [](const IValue& result) {
    bool found = false;
    for_each_tensor(result,
                    [&](const Tensor& tensor) { found = found || (tensor.defined() && detail::edge_of(tensor).node); });
    return found;
  };
  if (below.has(kVerify) && std::ranges::any_of(results, recorded) && is_pure(op)) check_reads_no_memory(op, args);
  block(op, args, results, "its composite kernel did not compute this result from its arguments with operators.");
}

bool has_name(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// A call whose results are known, for record_finished_call.
struct FinishedCall {
  OperatorHandle op;
  Args results;
};
KEYWAY_THREAD_LOCAL const FinishedCall* finished_call = nullptr;

void record(const std::shared_ptr<const Derivative>& derivative, const DerivativeOptions& options,
            const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  if (run_unrecorded(op, below, args, results)) return;
  const Ref<Node> node = make_node(op, args);
  node->derivative = derivative;
  node->args.reserve(args.size());
  const Schema& schema = op.schema();
  const auto reads = [&](std::string_view name) {
    return has_name(options.reads, "*") || has_name(options.reads, name);
  };
  for (size_t i = 0; i < args.size(); ++i) node->args.emplace_back(args[i], reads(schema.arguments[i].name));
  for (Node::Input& input : node->inputs) {
    if (has_name(options.constant, schema.arguments[input.argument].name)) input.edge = {};
  }
  if (finished_call != nullptr && finished_call->op == op) {
    std::ranges::copy(std::exchange(finished_call, nullptr)->results, results.begin());
    for (const IValue& result : results)
      for_each_tensor(result, [&](const Tensor& tensor) { node->given_results.push_back(detail::edge_of(tensor)); });
  } else {
    run_below(op, below, args, results);
  }
  for (IValue& result : results) {
    node->results.emplace_back(result, reads("result") || reads(schema.results[node->results.size()].name));
    result = map_tensors(result, [&](const Tensor& tensor) {
      if (tensor.defined() && !detail::can_have_gradient(tensor) &&
          (kind_of(tensor.dtype()) >= DTypeKind::Floating || tensor.layout() != Layout::Strided)) {
        node->obstacle = concat("its result is ", describe(tensor), ", and ", detail::kWhatHasGradients);
      }
      Tensor output = own(tensor);
      detail::add_output(node, output);
      return output;
    });
  }
}

void check_names(const Schema& schema, const DerivativeOptions& options) {
  const auto is_in = [](const std::vector<Argument>& declared, const std::string& name) {
    return !name.empty() && std::ranges::count(declared, name, &Argument::name) != 0;
  };
  for (const std::string& name : options.reads) {
    if (name != "*" && name != "result" && !is_in(schema.arguments, name) && !is_in(schema.results, name))
      fail(ErrorCode::Registration, "the derivative reads '", name, "', which is not 'result' or a name in ", schema);
  }
  for (const std::string& name : options.constant) {
    if (!is_in(schema.arguments, name))
      fail(ErrorCode::Registration, "the derivative has the constant '", name, "', which is no argument of ", schema);
  }
}

void add_derivative(Library& library, std::string_view op, Derivative derivative, DerivativeOptions options,
                    SourceLine where) {
  if (!derivative) fail(ErrorCode::InvalidArgument, "def_derivative: the function for ", op, " is empty.");
  const auto kernel = [shared = std::make_shared<const Derivative>(std::move(derivative)),
                       options = std::move(options)](const OperatorHandle& handle, TensorTypeSet below, Args args,
                                                     Results results) {
    detail::run_opened(args, results, [&](Args open) { record(shared, options, handle, below, open, results); });
  };
  const TensorTypeId layer = declare_layer(library);
  detail::add_wrapper(library, op, layer, detail::make_boxed_kernel(kernel), {}, where);
}

}  // namespace

void def_derivative(Library& library, std::string_view op, Derivative derivative, SourceLine where) {
  add_derivative(library, op, std::move(derivative), {}, where);
}

void def_derivative(Library& library, std::string_view op, Derivative derivative, DerivativeOptions options,
                    SourceLine where) {
  const auto checked_options = [&](const Schema& schema) {
    check_names(schema, options);
    return detail::Fact{.text = concat(absl::StrJoin(options.reads, ","), ";", absl::StrJoin(options.constant, ",")),
                        .value = std::make_shared<DerivativeOptions>(options)};
  };
  library.together([&] {
    detail::add_fact(library, op, detail::FactKind::DerivativeOptions, checked_options, where);
    add_derivative(library, op, std::move(derivative), std::move(options), where);
  });
}

DerivativeOptions derivative_options_of(const OperatorHandle& op) {
  const detail::Fact* fact = detail::find_fact(op, detail::FactKind::DerivativeOptions);
  return fact != nullptr ? *static_cast<const DerivativeOptions*>(fact->value.get()) : DerivativeOptions();
}

void detail::record_finished_call(const OperatorHandle& op, Args args, Args known, Results results) {
  TensorTypeSet ids;
  for (const IValue& value : args) ids |= value.type_set();
  const FinishedCall call{.op = op, .results = known};
  const absl::Cleanup restore = [outer = std::exchange(finished_call, &call)] { finished_call = outer; };
  op.redispatch_boxed(ids, args, results);
}

void detail::register_autograd(Library& library) {
  library.fallback(declare_layer(library), without_derivative);
  // Its result owes nothing to its argument's values, so the call is not recorded.
  library.impl_boxed("core::empty_like", declare_layer(library),
                     [](const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
                       run_opened(args, results, [&](Args open) { op.redispatch_boxed(below, open, results); });
                     });
  register_derivatives(library);
}

}  // namespace keyway
