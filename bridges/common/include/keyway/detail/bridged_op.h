// An operator, or its backward of any order, as a framework calls it. The bridges to PyTorch and JAX share this.
#pragma once

#include <keyway/operator.h>

#include <memory>
#include <vector>

namespace keyway::detail {

// Order 0 is the operator itself. Each higher order is the backward of the one before, and has this schema:
//
//   (its arguments..., its results..., Tensor?[] grads, bool[] kept, bool[] wanted) -> Tensor[]
//
// - `grads` has the gradient at each tensor among the results, or None for one that was not used.
// - `kept` has a flag for each of those arguments and results. Where it is false, each tensor in the value is replaced
//   by a placeholder, which has its dtype and device, and its shape with a 0 in front, and so needs no memory.
// - `wanted` has a flag for each tensor among the arguments. The result has a contiguous gradient for each true one.
//
// A framework saves what the next order needs, and differentiates that order in turn for a higher derivative.
class KEYWAY_API BridgedOp {
 public:
  // What the next order needs of a call.
  struct Needs {
    std::vector<bool> kept;      // for each argument and then each result: whether its tensors' values are read
    std::vector<bool> constant;  // for each argument: whether it has no gradient
  };

  BridgedOp(OperatorHandle op, size_t order);

  const OperatorHandle& op() const { return op_; }
  size_t order() const { return forward_ ? forward_->order() + 1 : 0; }
  const Schema& schema() const { return forward_ ? backward_schema_ : op_.schema(); }
  // The answer follows the operator's present derivative.
  Needs needs() const;

  // Takes all the schema's arguments. It is an error if the operator resizes a tensor that it writes, since the
  // framework would not see that.
  void call(Args args, Results results) const;

 private:
  void call_writer(Args args, Results results) const;
  // With `records_all`, Autograd also follows the arguments whose gradients are not wanted.
  IValue call_backward(Args args, bool records_all) const;
  // Leaves in `results` those of a call, recorded for Autograd. `known` are the ones that the framework has saved.
  void record(Args args, Args known, Results results) const;
  void check_repeatable(Args args, Args results) const;

  OperatorHandle op_;
  std::shared_ptr<const BridgedOp> forward_;  // the order before this one
  Schema backward_schema_;
  bool writes_ = false;
};

}  // namespace keyway::detail
