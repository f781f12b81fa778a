// The results are reduced to one number, their sum with random weights. Its gradient for an element must lie between
// the slopes to the left and right of that element. That holds at a kink too, where any slope between those is right.
#include "conformance/differences.h"

#include <keyway/autograd.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>

#include <algorithm>
#include <cmath>

#include "conformance/trial.h"

namespace keyway::detail {
namespace {

constexpr int64_t kMostElements = 64;  // that are varied in each tensor
constexpr double kRelativeStep = 1e-3;
constexpr double kRelativeError = 2e-3;
// Rounding in the results, which a kernel may compute in float32 whatever their dtype.
constexpr double kRounding = 1e-6;

bool is_real(const Tensor& tensor) {
  return tensor.has_storage() && kind_of(tensor.dtype()) == DTypeKind::Floating && !is_storage_dtype(tensor.dtype());
}

std::vector<Tensor> real_tensors(Args values) {
  std::vector<Tensor> tensors;
  for_each_tensor(tuple(values), [&](const Tensor& tensor) {
    if (is_real(tensor) && tensor.numel() != 0) tensors.push_back(tensor);
  });
  return tensors;
}

BoundCall map_reals(BoundCall call, FunctionRef<Tensor(const Tensor&)> change) {
  for (IValue& value : call.args)
    value = map_tensors(value, [&](const Tensor& tensor) { return is_real(tensor) ? change(tensor) : tensor; });
  return call;
}

std::vector<Tensor> real_results(const BoundCall& call) {
  std::vector<IValue> results(call.op.result_count());
  call.op.call_boxed(call.args, results);
  return real_tensors(results);
}

std::vector<double> doubles_of(const Tensor& tensor) {
  const Tensor copy = copy_(empty(tensor.sizes(), DType::Float64), tensor);
  return {copy.data<double>(), copy.data<double>() + copy.numel()};
}

// The terms of the weighted sum. Nothing if the call is refused, as it may be just outside the operator's domain.
std::vector<double> terms_of(const BoundCall& call, const std::vector<Tensor>& weights) {
  std::vector<double> terms;
  try {
    const std::vector<Tensor> results = real_results(call);
    for (size_t i = 0; i < results.size(); ++i) {
      if (i >= weights.size() || results[i].sizes() != weights[i].sizes()) return {};
      std::ranges::transform(doubles_of(results[i]), doubles_of(weights[i]), std::back_inserter(terms),
                             std::multiplies());
    }
  } catch (const Error&) {
    return {};
  }
  return terms;
}

// The sum's gradient for each real tensor of the arguments. One that no result depends on has zeros.
std::vector<std::vector<double>> gradients_of(const BoundCall& call, const std::vector<Tensor>& weights) {
  const IncludeGuard verified(find_type_id("Verify"));
  const BoundCall tracked = map_reals(call, [](const Tensor& tensor) { return requires_grad(tensor); });
  const std::vector<Tensor> results = real_results(tracked);
  std::vector<std::vector<double>> gradients;
  for (const Tensor& input : real_tensors(tracked.args)) {
    // A term of zero joins each input to the sum.
    Tensor sum = mul(sum_to_size(input, {}), 0);
    for (size_t i = 0; i < results.size(); ++i) sum = add(sum, sum_to_size(mul(results[i], weights.at(i)), {}));
    gradients.push_back(doubles_of(grad(sum, {input})[0]));
  }
  return gradients;
}

struct Slope {
  double value;
  double noise;  // how far rounding may have moved it
};

// Between the call as it is, and with one element of a contiguous `input` moved by about `step`.
std::optional<Slope> slope_at(const BoundCall& call, const std::vector<Tensor>& weights,
                              const std::vector<double>& terms, const Tensor& element, double step) {
  const double before = doubles_of(element)[0];
  const double moved = doubles_of(fill_(element, before + step))[0] - before;
  const std::vector<double> after = terms_of(call, weights);
  fill_(element, before);
  if (moved == 0 || after.size() != terms.size()) return std::nullopt;
  double change = 0;
  double changed_size = 0;
  double largest = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!std::isfinite(terms[i]) || !std::isfinite(after[i])) return std::nullopt;
    largest = std::max(largest, std::abs(terms[i]));
    change += after[i] - terms[i];
    changed_size += after[i] != terms[i] ? std::abs(terms[i]) : 0;
  }
  return Slope{.value = change / moved, .noise = kRounding * (largest + changed_size) / std::abs(moved)};
}

std::string argument_with(const BoundCall& call, const Tensor& tensor) {
  std::string name;
  for (size_t i = 0; i < call.args.size(); ++i) {
    for_each_tensor(call.args[i], [&](const Tensor& each) {
      if (each.is_same(tensor)) name = call.op.schema().arguments[i].name;
    });
  }
  return name;
}

// The call with contiguous tensors of the widest float that the operator takes, and gives results in.
std::optional<BoundCall> widened(const BoundCall& call) {
  for (const DType dtype : {DType::Float64, DType::Float32}) {
    BoundCall wide = map_reals(call, [&](const Tensor& tensor) { return copy_(empty(tensor.sizes(), dtype), tensor); });
    try {
      const std::vector<Tensor> results = real_results(wide);
      if (!results.empty() &&
          std::ranges::all_of(results, [](const Tensor& result) { return result.element_size() >= 4; }))
        return wide;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it does not take that dtype
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_derivative(const BoundCall& call) {
  const bool writes = std::ranges::any_of(call.op.schema().arguments, &Type::writes, &Argument::type);
  return !writes && !real_tensors(call.args).empty() &&
         (call.op.coverage(find_type_id("Autograd")) == Coverage::Kernel || call.op.has_composite());
}

bool check_derivative(const BoundCall& call) {
  const std::optional<BoundCall> wide = widened(call);
  if (!wide) return false;
  std::vector<Tensor> weights;
  for (const Tensor& result : real_results(*wide))
    weights.push_back(testing::random_tensor(result.sizes(), result.dtype(), weights.size()));
  std::vector<std::vector<double>> gradients;
  try {
    gradients = gradients_of(*wide, weights);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::NoKernel) return false;  // some operator on the way has no derivative
    throw;
  }

  const std::vector<double> terms = terms_of(*wide, weights);
  const std::vector<Tensor> inputs = real_tensors(wide->args);
  bool compared = false;
  for (size_t which = 0; which < inputs.size(); ++which) {
    const Tensor& input = inputs[which];
    const int64_t count = std::min(input.numel(), kMostElements);
    for (int64_t pick = 0; pick < count; ++pick) {
      const int64_t index = count == 1 ? 0 : pick * (input.numel() - 1) / (count - 1);
      const Tensor element = input.view({.offset = index});
      const double x = doubles_of(element)[0];
      if (!std::isfinite(x)) continue;
      const double step = kRelativeStep * (x == 0 ? 1 : std::min(std::abs(x), 1.0));
      const std::optional<Slope> left = slope_at(*wide, weights, terms, element, -step);
      const std::optional<Slope> right = slope_at(*wide, weights, terms, element, step);
      if (!left || !right) continue;
      compared = true;
      const auto [low, high] = std::minmax(left->value, right->value);
      const double slack = std::max(left->noise, right->noise) + (kRelativeError * std::max({-low, high, step}));
      const double given = gradients[which][static_cast<size_t>(index)];
      if (given >= low - slack && given <= high + slack) continue;
      throw Fault{concat("for element ", index, " of argument '", argument_with(*wide, input), "', which is ", x,
                         ", the derivative gives the gradient ", given, ", but finite differences give ", low, " to ",
                         high, ". That is the gradient of the results' sum with random weights.")};
    }
  }
  return compared;
}

}  // namespace keyway::detail
