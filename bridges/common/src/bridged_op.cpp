#include <absl/container/inlined_vector.h>
#include <keyway/container_traits.h>
#include <keyway/detail/bridged_op.h>
#include <keyway/effects.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>
#include <keyway/testing.h>

#include <algorithm>

#include "autograd/graph.h"

namespace keyway::detail {
namespace {

// Operators that mean nothing where the framework owns a tensor's shape and may change its strides.
constexpr std::string_view kTiedToLayout[] = {"core::as_strided", "core::resize_", "core::resize_as_"};

bool has_derivative(const OperatorHandle& op) { return op.coverage(autograd_id()) == Coverage::Kernel; }

Schema backward_of(const Schema& forward) {
  Schema backward = parse_schema("a::b(Tensor?[] grads, bool[] kept, bool[] wanted) -> Tensor[]");
  backward.name = forward.name;
  backward.overload = forward.overload;
  std::vector<Argument> values = forward.arguments;
  values.insert(values.end(), forward.results.begin(), forward.results.end());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i].name = concat("v", i);
    values[i].keyword_only = false;
  }
  backward.arguments.insert(backward.arguments.begin(), values.begin(), values.end());
  return backward;
}

std::vector<Tensor> tensors_in(Args values) {
  std::vector<Tensor> tensors;
  for (const IValue& value : values) for_each_tensor(value, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

// A tensor with the shape that a placeholder stands for. Nothing reads its one element, so any address will do.
Tensor from_placeholder(const Tensor& placeholder) {
  alignas(16) static std::byte element[16];
  const ListRef<int64_t> sizes = placeholder.sizes().subspan(1);
  return Tensor::wrap({.data = element}, {.sizes = sizes, .strides = Dims(sizes.size())}, placeholder.dtype(),
                      placeholder.device());
}

}  // namespace

BridgedOp::BridgedOp(OperatorHandle op, size_t order) : op_(op) {
  if (std::ranges::count(kTiedToLayout, op.name()) != 0) {
    fail(ErrorCode::Registration, op.name(),
         " cannot be exposed: it depends on how a tensor is stored, which a compiler may change.");
  }
  writes_ = order == 0 && std::ranges::any_of(op.schema().arguments, &Type::writes, &Argument::type);
  if (order == 0) return;
  forward_ = std::make_shared<BridgedOp>(op, order - 1);
  backward_schema_ = backward_of(forward_->schema());
}

BridgedOp::Needs BridgedOp::needs() const {
  const Schema& declared = schema();
  // With no derivative, the call is run again, and that needs its arguments.
  const bool runs_again = forward_ || !has_derivative(op_);
  const DerivativeOptions options = runs_again ? DerivativeOptions() : derivative_options_of(op_);
  const auto reads = [&](std::string_view name) { return std::ranges::count(options.reads, name) != 0; };
  const bool can_run = !runs_again || forward_ || op_.has_composite();
  Needs needs;
  for (const Argument& argument : declared.arguments) {
    needs.kept.push_back(can_run && (reads("*") || reads(argument.name)));
    needs.constant.push_back(std::ranges::count(options.constant, argument.name) != 0);
  }
  for (const Argument& result : declared.results)
    needs.kept.push_back(!runs_again && (reads("*") || reads("result") || reads(result.name)));
  return needs;
}

void BridgedOp::call(Args args, Results results) const {
  if (forward_) {
    try {
      results[0] = call_backward(args, false);
    } catch (const Error& error) {
      // Autograd takes a composite kernel's result for lost if it came only from arguments that are not recorded.
      if (error.code() != ErrorCode::NoKernel || order() > 1 || has_derivative(op_)) throw;
      results[0] = call_backward(args, true);
    }
  } else if (writes_) {
    call_writer(args, results);
  } else {
    op_.call_boxed(args, results);
  }
}

void BridgedOp::call_writer(Args args, Results results) const {
  struct Written {
    Tensor tensor;
    const Storage* storage;
    Geometry geometry;
  };
  absl::InlinedVector<Written, 2> written;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!schema().arguments[i].type.writes()) continue;
    for_each_tensor(args[i], [&](const Tensor& tensor) {
      if (tensor.defined()) written.push_back({tensor, tensor.storage().get(), tensor.geometry()});
    });
  }
  op_.call_boxed(args, results);
  const auto is_unchanged = [](const Written& was) {
    return was.tensor.storage().get() == was.storage && was.tensor.geometry() == was.geometry;
  };
  if (std::ranges::all_of(written, is_unchanged)) return;
  fail(ErrorCode::InvalidArgument, op_.name(),
       " resized a tensor that it writes, which an exposed operator cannot do. Pass one that has the right shape.");
}

IValue BridgedOp::call_backward(Args args, bool records_all) const {
  const size_t argument_count = forward_->schema().arguments.size();
  const size_t count = args.size() - 3;
  const auto grads = args[count].to<std::vector<std::optional<Tensor>>>();
  const auto kept = args[count + 1].to<std::vector<bool>>();
  const auto wanted = args[count + 2].to<std::vector<bool>>();
  const std::vector<bool> needed = forward_->needs().kept;
  if (!std::ranges::equal(needed, kept, std::less_equal()) ||
      wanted.size() != tensors_in(args.first(argument_count)).size()) {
    fail(ErrorCode::InvalidArgument, "The derivative of ", op_.name(),
         " reads values that were not saved for it. It has changed since the forward pass.");
  }
  const auto is_recorded = [](const IValue& value) { return value.type_set().has(autograd_id()); };
  const GradOptions options{.create_graph = std::ranges::any_of(args, is_recorded)};

  std::vector<IValue> values;
  std::vector<Tensor> inputs;
  for (size_t i = 0, seen = 0; i < count; ++i) {
    values.push_back(map_tensors(args[i], [&](const Tensor& given) {
      const Tensor tensor = kept[i] ? given : from_placeholder(given);
      if (i < argument_count && wanted[seen++]) return inputs.emplace_back(requires_grad(tensor));
      return i < argument_count && records_all && can_have_gradient(tensor) ? requires_grad(tensor) : tensor;
    }));
  }
  std::vector<IValue> results(count - argument_count);
  const ThreadStateGuard recording(
      {.included = thread_state().included, .excluded = thread_state().excluded - autograd_id()});
  forward_->record(Args(values).first(argument_count), Args(values).subspan(argument_count), results);

  std::vector<Tensor> ys;
  std::vector<Tensor> dys;
  for (size_t i = 0; const Tensor& y : tensors_in(results)) {
    if (const std::optional<Tensor>& dy = grads.at(i++); dy && edge_of(y).node) {
      ys.push_back(y);
      dys.push_back(*dy);
    }
  }
  std::vector<Tensor> gradients = grad_of_several(ys, dys, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i)
    gradients[i] = gradients[i].defined() ? contiguous(gradients[i]) : zeros(inputs[i].sizes(), inputs[i].options());
  return gradients;
}

void BridgedOp::record(Args args, Args known, Results results) const {
  if (forward_) return call(args, results);
  if (has_derivative(op_)) return record_finished_call(op_, args, known, results);
  if (!op_.has_composite()) {
    find_op(op_.name());  // which fails if the operator has been removed
    fail(ErrorCode::NoKernel, "A gradient cannot pass through ", op_.name(),
         ": it has no derivative, and no composite kernel.\nGive it one with def_derivative.");
  }
  call(args, results);
  check_repeatable(args, results);
}

// The backward pass has run the composite kernel again, which is right only if that gives what it gave before. Those
// results are not saved, so this compares with one more call.
void BridgedOp::check_repeatable(Args args, Args results) const {
  const auto is_on_cpu = [](const Tensor& tensor) { return tensor.device().is_cpu(); };
  bool repeats = is_pure(op_);
  // The built-in operators need no check, and on a GPU comparing would make the host wait.
  if (repeats && !op_.name().starts_with("core::") && std::ranges::all_of(tensors_in(results), is_on_cpu)) {
    // This call is recorded too, or else a backend's own kernel would take it.
    std::vector<IValue> again(results.size());
    op_.call_boxed(args, again);
    repeats = std::ranges::equal(tensors_in(results), tensors_in(again), [](const Tensor& a, const Tensor& b) {
      return (!is_storage_dtype(a.dtype()) && equal(a, b)) || !testing::find_difference(a, b);
    });
  }
  if (repeats) return;
  fail(ErrorCode::BadKernel, "The composite kernel of ", op_.name(), " gives another result when it runs again for ",
       "the backward pass, so its gradient would be wrong. Give it a derivative, or pass what is random as an "
       "argument.");
}

}  // namespace keyway::detail
