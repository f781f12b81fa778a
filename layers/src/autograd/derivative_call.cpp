#include "autograd/derivative_call.h"

#include <keyway/ops.h>

#include <algorithm>

#include "autograd/sealed.h"
#include "layers.h"

namespace keyway {

struct Backward::State {
  const detail::Node& node;
  OperatorHandle op;
  const std::vector<bool>& wanted;  // by argument
  // What the derivative is given for each of the node's saved values, and for each gradient that has arrived.
  std::vector<IValue> args{};
  std::vector<IValue> results{};
  std::vector<Tensor> grads{};
};

namespace {

using detail::Edge;
using detail::Node;
using detail::Saved;

size_t checked(size_t index, size_t count, std::string_view op, const char* what) {
  if (index >= count)
    fail(ErrorCode::InvalidArgument, "The derivative of ", op, " asks for ", what, " ", index, ", but it has ", count,
         ".");
  return index;
}

void check_readable(const std::vector<Saved>& saved, const std::vector<Argument>& declared, size_t index,
                    std::string_view op, const char* what) {
  if (!saved[checked(index, saved.size(), op, what)].is_readable) {
    const std::string& name = declared[index].name;
    fail(ErrorCode::BadKernel, "The derivative of ", op, " asks for ", what, " ",
         name.empty() ? concat(index) : concat("'", name, "'"), ", which was not kept for it.\nAdd '",
         name.empty() ? "result" : name, "' to what it declares that it reads.");
  }
  if (saved[index].has_changed()) {
    fail(ErrorCode::InvalidArgument, "grad: ", what, " ", index, " of ", op,
         " has been written to since that call, and its derivative needs the old values.\n",
         "Write to a copy, or call grad first.");
  }
}

// The derivative's answer for each tensor of an argument, in order; undefined where it gave None.
void flatten(const IValue& argument, const IValue& answer, std::vector<Tensor>& gradients) {
  if (argument.is_tensor()) return gradients.push_back(answer.is_none() ? Tensor() : answer.to<Tensor>());
  if (!detail::holds_placed(argument) || argument.kind() < IValue::Kind::List) return;
  const bool by_key = argument.kind() == IValue::Kind::Dict;
  const auto answers = by_key && !answer.is_none() ? detail::find_keys(answer, argument) : std::vector<const IValue*>();
  for (size_t i = 0; i < argument.size(); ++i) {
    if (!by_key) {
      flatten(argument.at(i), answer.is_none() ? answer : answer.at(i), gradients);
      continue;
    }
    const IValue* found = answer.is_none() ? nullptr : answers[i];
    flatten(argument.key_at(i), IValue(), gradients);
    flatten(argument.at(i), found != nullptr ? *found : IValue(), gradients);
  }
}

// Notices if a derivative writes to a tensor that it is given, which other derivatives and the caller may be using too.
// Versions show an operator's writes. Under Verify the bytes are compared as well, which shows any write.
class WriteDetector {
 public:
  WriteDetector(const Node& node, ListRef<Tensor> grads) {
    const auto watch = [&](const IValue& value, const char* what, size_t index) {
      for_each_tensor(value, [&](const Tensor& tensor) {
        if (tensor.defined() && tensor.has_storage())
          watched_.push_back({tensor, what, index, tensor.storage()->version(), bytes_of(tensor)});
      });
    };
    for (size_t i = 0; i < grads.size(); ++i) watch(grads[i], "gradient", i);
    for (size_t i = 0; i < node.args.size(); ++i) watch(node.args[i].value, "argument", i);
    for (size_t i = 0; i < node.results.size(); ++i) watch(node.results[i].value, "result", i);
  }

  void check() const {
    for (const Watched& each : watched_) {
      if (each.tensor.storage()->version() == each.version && bytes_of(each.tensor) == each.bytes) continue;
      fail(ErrorCode::BadKernel, "it wrote to ", each.what, " ", each.index,
           ", which others may be using too. Write to a clone of it.");
    }
  }

 private:
  struct Watched {
    Tensor tensor;
    const char* what;
    size_t index;
    uint64_t version;
    std::vector<std::byte> bytes;
  };

  static std::vector<std::byte> bytes_of(const Tensor& tensor) {
    static const TensorTypeId kVerify = find_type_id("Verify");
    const bool verifies = (thread_state().included - thread_state().excluded).has(kVerify);
    return verifies ? detail::spanned_bytes(tensor) : std::vector<std::byte>();
  }

  std::vector<Watched> watched_;
};

Edge output_of(const Node& node, size_t index) {
  if (!node.given_results.empty()) return node.given_results[index];
  node.retain();
  return {.node = Ref<Node>::adopt(const_cast<Node*>(&node)), .index = index};
}

// Runs the derivative on what `change(tensor, edge)` makes of each saved tensor and each gradient. The edge is where
// the tensor came from.
std::vector<IValue> call_with(Backward::State state, ListRef<Tensor> grads,
                              FunctionRef<Tensor(const Tensor&, const Edge&)> change) {
  const Node& node = state.node;
  size_t input = 0;
  size_t output = 0;
  for (const Saved& saved : node.args) {
    state.args.push_back(map_tensors(saved.value, [&](const Tensor& tensor) {
      const Edge& edge = node.inputs[input++].edge;
      return saved.is_readable ? change(tensor, edge) : tensor;
    }));
  }
  for (const Saved& saved : node.results) {
    state.results.push_back(map_tensors(saved.value, [&](const Tensor& tensor) {
      const Edge edge = output_of(node, output++);
      return saved.is_readable ? change(tensor, edge) : tensor;
    }));
  }
  for (const Tensor& grad : grads) state.grads.push_back(grad.defined() ? change(grad, detail::edge_of(grad)) : grad);
  return (*node.derivative)(Backward(state));
}

// Runs the derivative so that its calls are recorded. If that fails, as when it reads memory or writes in place, this
// sets `obstacle` and runs it again with no record.
std::vector<IValue> call_recorded(const Backward::State& state, ListRef<Tensor> grads, std::string& obstacle) {
  try {
    return call_with(state, grads,
                     [](const Tensor& tensor, const Edge& edge) { return detail::sealed(with_edge(tensor, edge)); });
  } catch (const std::exception& error) {
    const std::string_view reason = error.what();
    obstacle = concat("it has no second derivative. For that, its derivative must only call operators, and must not ",
                      "read memory, detach or write in place. When it was recorded, it failed with \"",
                      reason.substr(0, reason.find('\n')), "\"");
  }
  return call_with(state, grads,
                   [](const Tensor& tensor, const Edge& /*edge*/) { return detail::with_edge(tensor, {}); });
}

// Everything that a node's gradients may have been computed from.
std::vector<Edge> sources_of(const Node& node, ListRef<Tensor> grads) {
  std::vector<Edge> sources;
  sources.reserve(node.inputs.size() + (2 * grads.size()));
  for (const Node::Input& input : node.inputs) sources.push_back(input.edge);
  for (size_t i = 0; i < grads.size(); ++i) {
    sources.push_back(output_of(node, i));
    if (grads[i].defined()) sources.push_back(detail::edge_of(grads[i]));
  }
  return sources;
}

}  // namespace

const IValue& Backward::arg(size_t index) const {
  check_readable(state_.node.args, state_.op.schema().arguments, index, state_.op.name(), "argument");
  return state_.args[index];
}

const IValue& Backward::result(size_t index) const {
  check_readable(state_.node.results, state_.op.schema().results, index, state_.op.name(), "result");
  return state_.results[index];
}

ListRef<int64_t> Backward::sizes(size_t index) const {
  return state_.args[checked(index, state_.args.size(), state_.op.name(), "argument")].to<Tensor>().sizes();
}

Tensor Backward::grad(size_t index) const {
  const auto& [sizes, options] = state_.node.outputs[checked(index, state_.grads.size(), state_.op.name(), "gradient")];
  return state_.grads[index].defined() ? state_.grads[index] : fill_(empty(sizes, options), 0);
}

bool Backward::wants(size_t index) const { return index < state_.wanted.size() && state_.wanted[index]; }

Tensor detail::linked(const Tensor& tensor, ListRef<Edge> others, const OperatorHandle& op, std::string obstacle) {
  const Ref<Node> node = make_ref<Node>();
  node->op = op;
  node->obstacle = std::move(obstacle);
  node->inputs.push_back({.edge = edge_of(tensor)});
  for (const Edge& edge : others) node->inputs.push_back({.edge = edge});
  Tensor view = tensor.alias();
  add_output(node, view);
  return view;
}

std::vector<Tensor> detail::run_derivative(const Node& node, ListRef<Tensor> grads, const std::vector<bool>& wanted,
                                           bool create_graph) {
  const OperatorHandle& op = node.op.value();  // NOLINT(bugprone-unchecked-optional-access): a leaf never runs
  const Backward::State state{.node = node, .op = op, .wanted = wanted};
  const WriteDetector detector(node, grads);
  std::string obstacle;
  std::vector<IValue> answers =
      create_graph ? call_recorded(state, grads, obstacle)
                   : call_with(state, grads, [](const Tensor& tensor, const Edge& /*edge*/) { return tensor; });
  std::vector<Tensor> gradients;
  try {
    detector.check();
    if (answers.size() > node.args.size())
      fail(ErrorCode::BadKernel, "it gave ", answers.size(), " gradients for ", node.args.size(), " arguments.");
    answers.resize(node.args.size());
    for (size_t i = 0; i < answers.size(); ++i) flatten(node.args[i].value, answers[i], gradients);
  } catch (const Error& error) {
    fail(error.code(), "In the derivative of ", op.name(), ": ", error.what());
  }
  for (Tensor& gradient : gradients) {
    gradient = opened(gradient);
    if (!obstacle.empty() && gradient.defined()) gradient = linked(gradient, sources_of(node, grads), op, obstacle);
  }
  return gradients;
}

}  // namespace keyway
