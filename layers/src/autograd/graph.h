// The graph that calls leave behind for grad(). Nodes never change once a tensor points at them.
#pragma once

#include <keyway/autograd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace keyway::detail {

struct Node;

// One result tensor of a node.
struct Edge {
  Ref<Node> node;  // null for a tensor that needs no gradient
  size_t index = 0;
};

// What a gradient must look like.
struct Shape {
  Dims sizes;
  TensorOptions options;
};

// A value without its layers, and the versions that its tensors had.
struct Saved {
  // Unless `keeps_tensors`, Meta tensors of the same shapes stand for those of `original`.
  Saved(const IValue& original, bool keeps_tensors);
  bool has_changed() const;

  IValue value;
  uint64_t versions = 0;    // their sum, since each can only grow
  bool is_readable = true;  // no tensor was left out
};

struct Node final : Counted {
  // One tensor among a node's arguments. A node has one for each, in order. Any after those get no gradient, and say
  // only that the node's results were computed from them.
  struct Input {
    size_t argument;
    Edge edge;
  };

  Node();
  ~Node() override;

  uint64_t serial;                               // greater than that of every node that this one depends on
  std::optional<OperatorHandle> op;              // none for requires_grad()
  std::shared_ptr<const Derivative> derivative;  // if null, the gradient goes unchanged to the first input
  std::string obstacle;  // why a gradient cannot pass, where there is an operator but no derivative
  std::vector<Input> inputs;
  std::vector<Shape> outputs;
  std::vector<Saved> args;
  std::vector<Saved> results;
  // For record_finished_call: where each result tensor came from, as far as the derivative's use of it goes.
  std::vector<Edge> given_results;

 private:
  Node* next_dying_ = nullptr;
};

inline constexpr std::string_view kWhatHasGradients =
    "only dense tensors of real floating dtypes of 16 bits or more have gradients";
inline bool can_have_gradient(const Tensor& tensor) {
  return kind_of(tensor.dtype()) == DTypeKind::Floating && !is_storage_dtype(tensor.dtype()) &&
         tensor.layout() == Layout::Strided;
}

TensorTypeId autograd_id();
// The edge that produced a tensor. Its node is null if the tensor does not carry the layer.
Edge edge_of(const Tensor& tensor);
// Makes `tensor` the node's next output.
void add_output(const Ref<Node>& node, const Tensor& tensor);
// A view of `tensor` with no layers, except that it carries Autograd if `edge` has a node.
Tensor with_edge(const Tensor& tensor, const Edge& edge);

// Records a call of an operator that has a derivative, as if its kernel had returned `known`, and runs no kernel. Some
// argument must require a gradient. A second derivative treats the tensors of `known` as inputs in their own right.
void record_finished_call(const OperatorHandle& op, Args args, Args known, Results results);

}  // namespace keyway::detail
