// Derivatives, as the layer Autograd: reverse mode, first order, on dense tensors of real floating dtypes.
#pragma once

#include <keyway/library.h>

#include <functional>
#include <string_view>
#include <vector>

namespace keyway {

// A view that carries the layer, as does whatever is computed from it. One that already does is returned as it is.
KEYWAY_API Tensor requires_grad(const Tensor& self);
// A view that does not.
KEYWAY_API Tensor detach(const Tensor& self);

// The gradient of `y` for each of `inputs`, given `dy`, which may be left out if `y` has one element. It can be asked
// again, and on several threads at once.
KEYWAY_API std::vector<Tensor> grad(const Tensor& y, ListRef<Tensor> inputs, const Tensor& dy = {});

namespace detail {
// For the bridge to PyTorch: grad for several results at once, each with its own `dy`. An input that none of them was
// computed from gets an undefined tensor.
KEYWAY_API std::vector<Tensor> grad_of_several(ListRef<Tensor> ys, ListRef<Tensor> dys, ListRef<Tensor> inputs);
}  // namespace detail

// What a derivative knows of the call that it differentiates. No tensor here carries a layer.
class KEYWAY_API Backward {
 public:
  struct State;
  explicit Backward(const State& state) : state_(state) {}

  // An error if an operator has written to it since the call.
  const IValue& arg(size_t index) const;
  const IValue& result(size_t index = 0) const;
  // Of a Tensor argument, whatever has happened to its values.
  ListRef<int64_t> sizes(size_t index) const;
  // Of the call's result tensors, counted in order at any depth. Zeros for one that `y` did not use.
  Tensor grad(size_t index = 0) const;
  // Whether an argument's gradient is needed.
  bool wants(size_t index) const;

 private:
  const State& state_;
};

// Returns a gradient for each argument: a tensor, or the argument's own lists and tuples of them, or None where it is
// not wanted. Nones at the end may be left out. Each is then summed to its argument's shape and moved to its dtype and
// device.
using Derivative = std::function<std::vector<IValue>(const Backward&)>;

KEYWAY_API void def_derivative(Library& library, std::string_view op, Derivative derivative,
                               SourceLine where = SourceLine::here());

}  // namespace keyway
