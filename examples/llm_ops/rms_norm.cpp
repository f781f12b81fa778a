// rms_norm, written as a PyTorch extension would be: it takes Tensor&, checks its arguments and fills `out`.
#include <keyway/check.h>
#include <keyway/ops.h>
#include <keyway/parallel.h>
#include <keyway/shapes.h>

#include <cmath>

#include "operators.h"

namespace kw = keyway;

namespace {

template <class T>
void normalize_row(T* out, const T* x, const T* weight, int64_t width, double epsilon) {
  double squares = 0;
  for (int64_t i = 0; i < width; ++i) squares += kw::cast<double>(x[i]) * kw::cast<double>(x[i]);
  const double scale = 1 / std::sqrt((squares / static_cast<double>(width)) + epsilon);
  for (int64_t i = 0; i < width; ++i)
    out[i] = kw::cast<T>(kw::cast<double>(x[i]) * scale * kw::cast<double>(weight[i]));
}

// Also the Meta kernel, since the operator has no result to describe.
void check_arguments(const kw::Tensor& out, const kw::Tensor& input, const kw::Tensor& weight, double /*epsilon*/) {
  KEYWAY_CHECK(out.is_contiguous(), "out must be contiguous");
  KEYWAY_CHECK(out.sizes() == input.sizes(), "out is ", out.sizes(), ", but input is ", input.sizes());
  KEYWAY_CHECK(weight.dim() == 1 && weight.size(0) == input.size(-1), "weight must be as long as a row of input");
  KEYWAY_CHECK(out.dtype() == input.dtype() && weight.dtype() == input.dtype(), "the dtypes must be the same");
}

void rms_norm(kw::Tensor& out, kw::Tensor& input, kw::Tensor& weight, double epsilon) {
  check_arguments(out, input, weight, epsilon);
  input = kw::contiguous(input);  // the caller's handle stays as it is
  weight = kw::contiguous(weight);
  const int64_t width = input.size(-1);
  const int64_t rows = width == 0 ? 0 : input.numel() / width;
  kw::visit_dtypes<float, kw::Half, kw::BFloat16>(input.dtype(), [&]<class T>(std::type_identity<T>) {
    kw::parallel_for(0, rows, 16, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        normalize_row(out.data<T>() + (row * width), input.data<T>() + (row * width), weight.data<T>(), width, epsilon);
    });
  });
}

std::vector<kw::Sample> samples() {
  const kw::Tensor input = kw::tensor<float>({1, -2, 3, 0.5, 0, 8}, {2, 3});
  return {{kw::zeros({2, 3}), input, kw::tensor<float>({1, 2, -1}), 1e-6}};
}

}  // namespace

void llm::register_rms_norm(kw::Library& lib) {
  lib.def("llm::rms_norm(Tensor! out, Tensor input, Tensor weight, float epsilon) -> ()");
  lib.impl<rms_norm>("llm::rms_norm", kw::kCPU);
  lib.impl<check_arguments>("llm::rms_norm", kw::kMeta);
  kw::add_samples(lib, "llm::rms_norm", samples);
}
