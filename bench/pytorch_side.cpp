// PyTorch's C++ API, in inference mode, which is its fastest.
#include <ATen/ATen.h>
#include <c10/core/InferenceMode.h>

#include <map>

#include "call_cases.h"

using at::Tensor;

namespace {

struct Side {
  static Tensor make(const std::vector<double>& values, const char* dtype) {
    const std::map<std::string, at::ScalarType> dtypes = {{"float32", at::kFloat},
                                                          {"float64", at::kDouble},
                                                          {"float16", at::kHalf},
                                                          {"bfloat16", at::kBFloat16},
                                                          {"int32", at::kInt}};
    return at::tensor(values, at::kDouble).to(dtypes.at(dtype));
  }
  static Tensor as_strided(const Tensor& x, at::IntArrayRef sizes, at::IntArrayRef strides) {
    return x.as_strided(sizes, strides);
  }
  static Tensor square(const Tensor& x) { return at::square(x); }
  static Tensor* square_out(const Tensor& x, const Tensor& out) { return &at::square_out(const_cast<Tensor&>(out), x); }
  static Tensor pow(const Tensor& x, const Tensor& y) { return at::pow(x, y); }
  static Tensor* pow_out(const Tensor& x, const Tensor& y, const Tensor& out) {
    return &at::pow_out(const_cast<Tensor&>(out), x, y);
  }
  static bool equal(const Tensor& x, const Tensor& y) { return at::equal(x, y); }
};

}  // namespace

int main(int argc, char** argv) {
  const c10::InferenceMode inference;
  bench::add_calls();
  bench::add_kernel_cases<Side>();
  return bench::run_all(argc, argv);
}
