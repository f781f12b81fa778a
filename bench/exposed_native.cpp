// The operators of exposed_keyway.cpp, as a PyTorch extension defines them.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include "exposed_kernels.h"

namespace {

at::Tensor scale(const at::Tensor& given, double factor) {
  const at::Tensor x = given.contiguous();
  at::Tensor out = at::empty_like(x);
  if (x.scalar_type() == at::kDouble) {
    bench::scale(out.data_ptr<double>(), x.data_ptr<double>(), x.numel(), factor);
  } else {
    bench::scale(out.data_ptr<float>(), x.data_ptr<float>(), x.numel(), factor);
  }
  return out;
}

at::Tensor twice(const at::Tensor& x) { return scale(x, 2); }
at::Tensor by_scalar(const at::Tensor& x, const at::Scalar& factor) { return scale(x, factor.toDouble()); }

void multiply_into(const at::Tensor& out, const at::Tensor& x, const at::Tensor& y) {
  TORCH_CHECK(x.sizes() == y.sizes() && out.sizes() == x.sizes() && out.is_contiguous());
  bench::multiply(out.data_ptr<float>(), x.contiguous().data_ptr<float>(), y.contiguous().data_ptr<float>(), x.numel());
}

at::Tensor multiply(const at::Tensor& x, const at::Tensor& y) {
  at::Tensor out = at::empty(x.sizes(), x.options());
  multiply_into(out, x, y);
  return out;
}

std::tuple<at::Tensor, at::Tensor> many(const at::Tensor& x, const std::optional<at::Tensor>& y, at::IntArrayRef dims,
                                        double factor, bool flag, std::string_view mode) {
  return {scale(x, factor), scale(y.value_or(x), static_cast<double>(dims.size() + mode.size() + (flag ? 1 : 0)))};
}

std::vector<at::Tensor> each(at::TensorList xs) {
  std::vector<at::Tensor> results;
  for (const at::Tensor& x : xs) results.push_back(twice(x));
  return results;
}

}  // namespace

TORCH_LIBRARY(native, lib) {
  const auto define = [&](const char* schema, auto kernel) {
    lib.def(schema, torch::dispatch(c10::DispatchKey::CPU, kernel));
  };
  define("twice(Tensor x) -> Tensor", twice);
  define("multiply_into(Tensor! out, Tensor x, Tensor y) -> ()", multiply_into);
  define("many(Tensor x, Tensor? y, int[] dims, float factor, bool flag, str mode) -> (Tensor, Tensor)", many);
  define("each(Tensor[] xs) -> Tensor[]", each);
  define("by_scalar(Tensor x, Scalar factor) -> Tensor", by_scalar);
  define("times.Tensor(Tensor x, Tensor y) -> Tensor", multiply);
  define("times.float(Tensor x, float y) -> Tensor", scale);
}
