// Small operators for timing the bridges. exposed_native.cpp has the same ones for PyTorch.
#include <keyway/autograd.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/shape_rule.h>
#include <keyway/shapes.h>
#include <keyway/structured.h>

#include "exposed_kernels.h"

namespace kw = keyway;

namespace {

kw::Tensor scale(const kw::Tensor& given, double factor) {
  const kw::Tensor x = kw::contiguous(given);
  kw::Tensor out = kw::empty_like(x);
  kw::visit_dtypes<float, double>(
      x.dtype(), [&]<class T>(std::type_identity<T>) { bench::scale(out.data<T>(), x.data<T>(), x.numel(), factor); });
  return out;
}

kw::Tensor twice(const kw::Tensor& x) { return scale(x, 2); }
kw::Tensor by_scalar(const kw::Tensor& x, const kw::Scalar& factor) { return scale(x, factor.to<double>()); }

void multiply_into(const kw::Tensor& out, const kw::Tensor& x, const kw::Tensor& y) {
  KEYWAY_CHECK(x.sizes() == y.sizes() && out.sizes() == x.sizes() && out.is_contiguous());
  bench::multiply(out.data<float>(), kw::contiguous(x).data<float>(), kw::contiguous(y).data<float>(), x.numel());
}

kw::Tensor multiply(const kw::Tensor& x, const kw::Tensor& y) {
  kw::Tensor out = kw::empty(x.sizes(), x.options());
  multiply_into(out, x, y);
  return out;
}

void product(const kw::Tensor& x, const kw::Tensor& y, const kw::Tensor& out) { multiply_into(out, x, y); }

std::tuple<kw::Tensor, kw::Tensor> many(const kw::Tensor& x, const std::optional<kw::Tensor>& y,
                                        kw::ListRef<int64_t> dims, double factor, bool flag, std::string_view mode) {
  return {scale(x, factor), scale(y.value_or(x), static_cast<double>(dims.size() + mode.size() + (flag ? 1 : 0)))};
}

std::vector<kw::Tensor> each(kw::ListRef<kw::Tensor> xs) {
  std::vector<kw::Tensor> results;
  for (const kw::Tensor& x : xs) results.push_back(twice(x));
  return results;
}

template <auto Kernel>
void define(kw::Library& lib, const char* name, const char* signature, const char* rule = nullptr) {
  const std::string op = kw::concat("exposed::", name);
  lib.def(op + signature);
  lib.impl<Kernel>(op, kw::kCPU);
  if (rule != nullptr) kw::def_shapes(lib, op, rule);
}

}  // namespace

KEYWAY_PLUGIN(exposed, lib) {
  define<twice>(lib, "twice", "(Tensor x) -> Tensor", "x[...] -> x[...]");
  define<multiply_into>(lib, "multiply_into", "(Tensor! out, Tensor x, Tensor y) -> ()");
  define<many>(lib, "many", "(Tensor x, Tensor? y, int[] dims, float factor, bool flag, str mode) -> (Tensor, Tensor)",
               "x[...] -> x[...], x[...]");
  define<each>(lib, "each", "(Tensor[] xs) -> Tensor[]");
  define<by_scalar>(lib, "by_scalar", "(Tensor x, Scalar factor) -> Tensor", "x[...] -> x[...]");
  define<multiply>(lib, "times.Tensor", "(Tensor x, Tensor y) -> Tensor");
  define<scale>(lib, "times.float", "(Tensor x, float y) -> Tensor");
  kw::impl_structured<product>(
      lib, kw::def_structured(lib, "exposed::product(Tensor x, Tensor y) -> Tensor", "x[*s], y[*s] -> x[*s]"),
      kw::kCPU);

  define<scale>(lib, "scale", "(Tensor x, float factor) -> Tensor", "x[...] -> x[...]");
  const auto of_scale = [](const kw::Backward& call) {
    return std::vector<kw::IValue>{scale(call.grad(), call.arg(1).to<double>())};
  };
  kw::def_derivative(lib, "exposed::scale", of_scale, {.reads = {}});
  define<multiply>(lib, "multiply", "(Tensor x, Tensor y) -> Tensor", "x[*s], y[*s] -> x[*s]");
  const auto of_multiply = [](const kw::Backward& call) {
    return std::vector<kw::IValue>{multiply(call.grad(), call.arg(1).to<kw::Tensor>()),
                                   multiply(call.grad(), call.arg(0).to<kw::Tensor>())};
  };
  kw::def_derivative(lib, "exposed::multiply", of_multiply, {.reads = {"x", "y"}});
}
