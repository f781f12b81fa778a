// grad(), which walks the graph backwards.
#include <keyway/detail/framework.h>
#include <keyway/named.h>
#include <keyway/ops.h>
#include <keyway/overlap.h>
#include <keyway/shapes.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "autograd/derivative_call.h"
#include "autograd/sealed.h"

namespace keyway {
namespace {

using detail::Edge;
using detail::Node;

// Returns the gradient with the shape, dtype and device that it must have, and no layer but Autograd.
Tensor fitted(const Tensor& gradient, const detail::Shape& shape, bool create_graph) {
  Tensor plain = gradient;
  if (gradient.type_set() != gradient.backend())
    plain = detail::with_edge(gradient, create_graph ? detail::edge_of(gradient) : Edge());
  if (holds_exactly(shape.options.dtype(), plain.dtype()))
    plain = to(plain, shape.options.dtype());  // or the sum may overflow
  return to(plain.sizes() == ListRef<int64_t>(shape.sizes) ? plain : sum_to_size(plain, shape.sizes), shape.options);
}

class Pass {
 public:
  // Finds the nodes between the roots and the targets.
  Pass(ListRef<Edge> roots, ListRef<Edge> targets, bool create_graph) : create_graph_(create_graph) {
    uint64_t oldest = UINT64_MAX;  // no node before this can depend on a target
    for (const Edge& target : targets) {
      tasks_[target.node.get()].is_target = true;
      oldest = std::min(oldest, target.node->serial);
    }
    for (const Edge& root : roots) explore(*root.node, oldest);
  }

  void add_gradient(const Edge& edge, const Tensor& gradient) {
    std::vector<Tensor>& grads = tasks_.at(edge.node.get()).grads;
    grads.resize(edge.node->outputs.size());
    const Tensor term = fitted(gradient, edge.node->outputs[edge.index], create_graph_);
    grads[edge.index] = grads[edge.index].defined() ? add(grads[edge.index], term) : term;
  }

  // Runs the derivatives, each node after all the nodes that use its results.
  void run() {
    for (size_t i = order_.size(); i-- > 0;) {
      Task& task = tasks_.at(order_[i]);
      differentiate(*order_[i], task.grads);
      if (!task.is_target) task.grads = {};
    }
  }

  // The gradient that has arrived at an edge, or an undefined tensor if no root was computed from that.
  Tensor gradient_at(const Edge& edge) const {
    const std::vector<Tensor>& grads = tasks_.at(edge.node.get()).grads;
    if (!grads.empty() && grads[edge.index].defined()) return grads[edge.index];
    const detail::Shape& shape = edge.node->outputs[edge.index];
    return given_nothing_.contains({edge.node.get(), edge.index}) ? zeros(shape.sizes, shape.options) : Tensor();
  }

 private:
  struct Task {
    bool seen = false;
    bool is_target = false;
    bool runs = false;
    std::vector<Tensor> grads;
  };

  void explore(const Node& root, uint64_t oldest) {
    if (std::exchange(tasks_[&root].seen, true)) return;
    std::vector<std::pair<const Node*, size_t>> stack = {{&root, 0}};
    while (!stack.empty()) {
      const auto [node, next] = stack.back();
      if (next < node->inputs.size()) {
        ++stack.back().second;
        const Node* input = node->inputs[next].edge.node.get();
        if (input != nullptr && input->serial > oldest && !std::exchange(tasks_[input].seen, true))
          stack.emplace_back(input, 0);
        continue;
      }
      stack.pop_back();
      if (std::ranges::none_of(node->inputs, [&](const Node::Input& input) { return is_needed(input.edge); })) continue;
      tasks_.at(node).runs = true;
      order_.push_back(node);
    }
  }

  bool is_needed(const Edge& edge) const {
    const auto found = tasks_.find(edge.node.get());
    return found != tasks_.end() && (found->second.is_target || found->second.runs);
  }

  void differentiate(const Node& node, ListRef<Tensor> grads) {
    const OperatorHandle& op = node.op.value();  // NOLINT(bugprone-unchecked-optional-access): a leaf never runs
    const std::vector<Tensor> gradients = grads.empty() ? std::vector<Tensor>() : gradients_of(node, op, grads);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto& [argument, edge] = node.inputs[i];
      if (!is_needed(edge)) continue;
      if (i >= gradients.size()) {
        given_nothing_.emplace(edge.node.get(), edge.index);
        continue;
      }
      try {
        if (!gradients[i].defined())
          fail(ErrorCode::BadKernel, "it gave no gradient for argument '", op.schema().arguments[argument].name, "'.");
        add_gradient(edge, gradients[i]);
      } catch (const Error& error) {
        fail(error.code(), "In the derivative of ", op.name(), ": ", error.what());
      }
    }
  }

  std::vector<Tensor> gradients_of(const Node& node, const OperatorHandle& op, ListRef<Tensor> grads) const {
    if (!node.obstacle.empty())
      fail(ErrorCode::NoKernel, "grad cannot pass through ", op.name(), ": ", node.obstacle, ".");
    if (!node.derivative) return {grads[0]};
    std::vector<bool> wanted(node.args.size());
    for (const Node::Input& input : node.inputs) {
      if (is_needed(input.edge)) wanted[input.argument] = true;
    }
    return detail::run_derivative(node, grads, wanted, create_graph_);
  }

  bool create_graph_;
  std::unordered_map<const Node*, Task> tasks_;
  std::vector<const Node*> order_;  // of those that run, inputs first
  // The edges that a root was computed from, along a path on which its gradient is zero.
  std::set<std::pair<const Node*, size_t>> given_nothing_;
};

Edge checked_edge(const Tensor& tensor, const std::string& what) {
  Edge edge = detail::edge_of(tensor);
  if (!edge.node)
    fail(ErrorCode::InvalidArgument, "grad: ", what,
         " does not require a gradient. It must come from requires_grad(), through operators.");
  if (!detail::opened(tensor).is_same(tensor))
    fail(ErrorCode::InvalidArgument, "It calls grad on a tensor that it was given.");
  if (!detail::can_have_gradient(tensor))
    fail(ErrorCode::TypeMismatch, "grad: ", what, " is ", describe(tensor), ", and ", detail::kWhatHasGradients, ".");
  return edge;
}

Tensor seed_for(const Tensor& y, const Tensor& dy, bool create_graph) {
  if (!dy.defined()) {
    if (y.numel() != 1) fail(ErrorCode::InvalidArgument, "grad: y has the shape ", y.sizes(), ", so dy must be given.");
    return fill_(empty(y.sizes(), y.options()), 1);
  }
  if (dy.sizes() != y.sizes())
    fail(ErrorCode::ShapeMismatch, "grad: y has the shape ", y.sizes(), ", but dy has ", dy.sizes(), ".");
  if (kind_of(dy.dtype()) == DTypeKind::Complex)
    fail(ErrorCode::TypeMismatch, "grad: dy must be real, but is ", dy.dtype(), ".");
  if (detail::edge_of(dy).node && !create_graph)
    fail(ErrorCode::InvalidArgument,
         "grad: dy requires a gradient, but only the first order was asked for. detach() it, or set create_graph.");
  return dy;
}

// Copies a gradient unless only the pass and the caller hold it. It may be dy, another input's gradient or an expanded
// view.
Tensor unshared(const Tensor& sum) {
  const Storage& storage = *sum.storage();
  const bool is_whole = is_dense(sum) && storage.bytes() == sum.numel() * sum.element_size();
  const uint32_t holders = detail::is_short_loan(storage) ? 2 : 1;
  if (sum.use_count() == 2 && storage.use_count() == holders && !storage.is_wrapped() && is_whole) return sum;
  return copy_(allocate_like(sum, sum.dtype(), sum.device()), sum);
}

}  // namespace

std::vector<Tensor> detail::grad_of_several(ListRef<Tensor> ys, ListRef<Tensor> dys, ListRef<Tensor> inputs,
                                            GradOptions options) {
  if (ys.size() != dys.size()) fail(ErrorCode::InvalidArgument, "grad: each y needs one dy.");
  std::vector<Edge> roots;
  for (const Tensor& y : ys) roots.push_back(checked_edge(y, "y"));
  std::vector<Edge> targets;
  for (const Tensor& input : inputs) targets.push_back(checked_edge(input, concat("input ", targets.size())));
  ThreadState state = thread_state();
  state.excluded = options.create_graph ? state.excluded - autograd_id() : state.excluded | autograd_id();
  const ThreadStateGuard recording(state);
  Pass pass(roots, targets, options.create_graph);
  for (size_t i = 0; i < ys.size(); ++i) pass.add_gradient(roots[i], seed_for(ys[i], dys[i], options.create_graph));
  pass.run();

  std::vector<Tensor> gradients(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor sum = pass.gradient_at(targets[i]);
    if (!sum.defined()) continue;
    // One that is recorded counts as computed from all that the roots were, so that the second derivative of a linear
    // function is zero.
    const Tensor own = options.create_graph ? linked(clone(sum), roots, find_op("core::clone")) : unshared(sum);
    gradients[i] = with_names(own, names_of(inputs[i]));
  }
  return gradients;
}

std::vector<Tensor> detail::grad_of_several(ListRef<Tensor> ys, ListRef<Tensor> dys, ListRef<Tensor> inputs) {
  return grad_of_several(ys, dys, inputs, {});
}

std::vector<Tensor> grad(const Tensor& y, ListRef<Tensor> inputs, const Tensor& dy, GradOptions options) {
  std::vector<Tensor> gradients = detail::grad_of_several({y}, {dy}, inputs, options);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) continue;
    fail(ErrorCode::InvalidArgument, "grad: y was not computed from input ", i,
         ", or only through arguments that have no gradient.");
  }
  return gradients;
}

std::vector<Tensor> grad(const Tensor& y, ListRef<Tensor> inputs, const Tensor& dy) { return grad(y, inputs, dy, {}); }

}  // namespace keyway
