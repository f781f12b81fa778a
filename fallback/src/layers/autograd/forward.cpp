// The Autograd layer's kernels, which record calls.
#include <algorithm>

#include "layers/autograd/graph.h"
#include "layers/layers.h"

namespace keyway {
namespace {

using detail::autograd_id;
using detail::Node;

// Every declaration gives the same id, also while the built-ins are being registered and no look-up is possible.
TensorTypeId declare_layer(Library& library) { return library.layer("Autograd", {.above = "Verify"}); }

bool carries(const IValue& value) { return value.type_set().has(autograd_id()); }

// Whether any argument needs a gradient. A thread may have included the layer where none does.
bool check_call(const OperatorHandle& op, Args args) {
  const std::vector<Argument>& declared = op.schema().arguments;
  const auto first = std::ranges::find_if(args, carries);
  if (first != args.end() && std::ranges::any_of(declared, &Type::writes, &Argument::type)) {
    throw Refusal(op, ErrorCode::InvalidArgument,
                  concat(op.name(), " writes to a tensor, so it cannot take argument '",
                         declared[static_cast<size_t>(first - args.begin())].name,
                         "', which requires a gradient.\nUse the functional form, or detach() the argument."));
  }
  return first != args.end();
}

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

// A result that others hold too is replaced by a view, since attaching would change it for all of them.
Tensor own(const Tensor& result) { return result.use_count() > 1 ? detach(result) : result; }

void run_below(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  const ExcludeGuard off(autograd_id());
  op.redispatch_boxed(below, args, results);
}

// A result that no gradient could reach must still carry the layer, so that grad() can say so.
void block(const OperatorHandle& op, Args args, Results results, std::string_view why) {
  Ref<Node> node;
  for (IValue& result : results) {
    result = map_tensors(result, [&](const Tensor& tensor) {
      if (kind_of(tensor.dtype()) < DTypeKind::Floating || detail::edge_of(tensor).node) return tensor;
      if (!node)
        (node = make_node(op, args))->obstacle =
            concat("it has no derivative, and ", why, "\nGive it one with def_derivative");
      Tensor output = own(tensor);
      detail::add_output(node, output);
      return output;
    });
  }
}

// The composite kernel runs even where the backend has a kernel of its own, since its calls record their derivatives.
void without_derivative(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  if (!check_call(op, args)) return op.redispatch_boxed(below, args, results);
  std::string why = "no composite kernel.";
  if (op.has_composite()) {
    try {
      op.redispatch_composite(args, results);
      return block(op, args, results,
                   "its composite kernel did not compute this result from its arguments with operators.");
    } catch (const Error& error) {
      // It may have declined, or written in place. If the arguments are at fault, the call below says so again.
      why = concat("its composite kernel failed: ", error.what());
    }
  }
  run_below(op, below, args, results);
  block(op, args, results, why);
}

void record(const std::shared_ptr<const Derivative>& derivative, const OperatorHandle& op, TensorTypeSet below,
            Args args, Results results) {
  if (!check_call(op, args)) return op.redispatch_boxed(below, args, results);
  const Ref<Node> node = make_node(op, args);
  node->derivative = derivative;
  node->args.reserve(args.size());
  for (const IValue& value : args) node->args.emplace_back(value);
  run_below(op, below, args, results);
  for (IValue& result : results) {
    node->results.emplace_back(result);
    result = map_tensors(result, [&](const Tensor& tensor) {
      if (kind_of(tensor.dtype()) == DTypeKind::Complex || tensor.layout() != Layout::Strided) {
        node->obstacle = concat("its result is ", describe(tensor),
                                ", and only dense tensors of real floating dtypes have gradients");
      }
      Tensor output = own(tensor);
      detail::add_output(node, output);
      return output;
    });
  }
}

}  // namespace

void def_derivative(Library& library, std::string_view op, Derivative derivative, SourceLine where) {
  if (!derivative) fail(ErrorCode::InvalidArgument, "def_derivative: the function for ", op, " is empty.");
  const auto kernel = [shared = std::make_shared<const Derivative>(std::move(derivative))](
                          const OperatorHandle& handle, TensorTypeSet below, Args args, Results results) {
    record(shared, handle, below, args, results);
  };
  library.impl_boxed(op, declare_layer(library), kernel, {}, where);
}

void detail::register_autograd(Library& library) {
  library.fallback(declare_layer(library), without_derivative);
  register_derivatives(library);
}

}  // namespace keyway
