// Derivatives, as the layer Autograd: reverse mode, on dense tensors of real floating dtypes.
#pragma once

#include <keyway/library.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// Returns a view of `self` that carries the layer Autograd, as does whatever is computed from it, so that grad can
// differentiate with respect to it. A tensor that already carries the layer is returned as it is. It is an error unless
// `self` is dense and of a real floating dtype.
KEYWAY_API Tensor requires_grad(const Tensor& self);
// Returns a view of `self` that does not carry the layer Autograd, so no gradient passes through it. It shares the
// memory of `self` and keeps its other layers.
KEYWAY_API Tensor detach(const Tensor& self);

// Returns the gradient of `y` for each of `inputs`, as new tensors. `dy` is the gradient at `y`, with its shape, and
// may be left out if `y` has one element. It can be asked again, and on several threads at once.
//
// It is an error if `y` or an input does not require a gradient, if `dy` does, if `y` was not computed from an input,
// or if a call between them cannot be differentiated. docs/derivatives.md has the rules.
KEYWAY_API std::vector<Tensor> grad(const Tensor& y, ListRef<Tensor> inputs, const Tensor& dy = {});

// The options of grad.
struct GradOptions {
  // Records how the gradients were computed, so that they require a gradient and can be differentiated in turn. `dy`
  // may then require one too.
  bool create_graph = false;
};
// As grad, with options: `grad(y, {x}, {}, {.create_graph = true})`.
KEYWAY_API std::vector<Tensor> grad(const Tensor& y, ListRef<Tensor> inputs, const Tensor& dy, GradOptions options);

namespace detail {
// For the bridges: grad for several results at once, each with its own `dy`. An input that none of them was
// computed from gets an undefined tensor.
KEYWAY_API std::vector<Tensor> grad_of_several(ListRef<Tensor> ys, ListRef<Tensor> dys, ListRef<Tensor> inputs);
KEYWAY_API std::vector<Tensor> grad_of_several(ListRef<Tensor> ys, ListRef<Tensor> dys, ListRef<Tensor> inputs,
                                               GradOptions options);
}  // namespace detail

// What a Derivative knows of the call that it differentiates. It is valid only while the Derivative runs. Its
// tensors may have any strides, and must not be written to. They carry no layer. Under
// GradOptions::create_graph, those that require a gradient carry Autograd, and only operators can read them.
class KEYWAY_API Backward {
 public:
  struct State;
  // Borrows `state`. Only grad makes a Backward.
  explicit Backward(const State& state) : state_(state) {}

  // The call's argument number `index`. It is an error if there is none, if an operator has written to it since the
  // call, or if it holds a tensor and DerivativeOptions::reads leaves it out.
  const IValue& arg(size_t index) const;
  // The call's result number `index`, with the same errors as Backward::arg.
  const IValue& result(size_t index = 0) const;
  // The shape that the Tensor argument number `index` had in the call, whatever has happened to its values. It is an
  // error if there is no such Tensor.
  ListRef<int64_t> sizes(size_t index) const;
  // The gradient at the call's result tensor number `index`, counted in order at any depth of lists and tuples. It is
  // zeros for one that the differentiated `y` did not use. An index out of range is an error.
  Tensor grad(size_t index = 0) const;
  // Whether the gradient of argument number `index` is needed. It is false for an index out of range.
  bool wants(size_t index) const;

 private:
  const State& state_;
};

// An operator's derivative, for def_derivative. It returns a gradient for each argument: a tensor, or the argument's
// own lists and tuples of them, or None where it is not wanted. Nones at the end may be left out, but a wanted gradient
// that is missing is an error. Each is then summed to its argument's shape and moved to its dtype and device. It may be
// called on several threads at once.
using Derivative = std::function<std::vector<IValue>(const Backward&)>;

// Registers `derivative` for the operator overload named `op`, as its kernel for the layer Autograd. An operator with
// none is differentiated through its composite kernel, if it has one. The function is kept by the registration and by
// each recorded call. An empty function is an error.
KEYWAY_API void def_derivative(Library& library, std::string_view op, Derivative derivative,
                               SourceLine where = SourceLine::here());

// What a derivative declares about itself, for def_derivative.
struct DerivativeOptions {
  // The tensors whose values it reads: the names of arguments and results, where "result" stands for every result and
  // "*" for everything. Only those are kept alive for it. Shapes, and values that hold no tensor, can always be read.
  std::vector<std::string> reads{"*"};
  // The names of the arguments that have no gradient, such as coordinates that the operator rounds. No gradient passes
  // through them, Backward::wants is false for them, and the conformance check does not vary them.
  std::vector<std::string> constant{};
};
// As def_derivative, with options: `{.reads = {"w"}, .constant = {"boxes"}}`. It is also an error if `op` is not
// defined yet, or if its schema lacks one of the names.
KEYWAY_API void def_derivative(Library& library, std::string_view op, Derivative derivative, DerivativeOptions options,
                               SourceLine where = SourceLine::here());
// What the derivative of `op` has declared. With no derivative or no declaration, these are the default options.
KEYWAY_API DerivativeOptions derivative_options_of(const OperatorHandle& op);

}  // namespace keyway
