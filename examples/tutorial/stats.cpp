// stats::row_means, the operator of docs/tutorials/operator.md.
#include <keyway/autograd.h>
#include <keyway/check.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>
#include <keyway/structured.h>

namespace kw = keyway;

namespace {

kw::TensorSpec describe_means(const kw::Tensor& x) {
  KEYWAY_CHECK(x.dim() == 2 && x.size(1) > 0, "x must be a matrix with columns, but is ", kw::describe(x));
  KEYWAY_CHECK(x.dtype() == kw::DType::Float32 || x.dtype() == kw::DType::Float64, "x must be float32 or float64");
  return kw::TensorSpec({x.size(0)}, x.dtype(), x.device());
}

void means_on_cpu(const kw::TensorSpec& /*spec*/, const kw::Tensor& x, const kw::Tensor& out) {
  kw::visit_dtypes<float, double>(x.dtype(), [&]<class T>(std::type_identity<T>) {
    for (int64_t row = 0; row < x.size(0); ++row) {
      T sum = 0;
      for (int64_t column = 0; column < x.size(1); ++column)
        sum += x.data<T>()[(row * x.stride(0)) + (column * x.stride(1))];
      out.data<T>()[row] = sum / static_cast<T>(x.size(1));
    }
  });
}

std::vector<kw::IValue> derivative(const kw::Backward& call) {
  const kw::Tensor share = kw::mul(call.grad(), 1 / static_cast<double>(call.sizes(0)[1]));
  return {kw::expand(kw::unsqueeze(share, 1), call.sizes(0))};
}

std::vector<kw::Sample> samples() { return {{kw::testing::random_tensor({5, 37})}}; }

std::vector<kw::IValue> reference(kw::Args args) {
  const kw::Tensor& x = args[0].to<kw::Tensor>();
  const kw::Tensor sums = kw::squeeze(kw::sum_to_size(x, {x.size(0), 1}), 1);
  return {kw::mul(sums, 1 / static_cast<double>(x.size(1)))};
}

}  // namespace

KEYWAY_PLUGIN(stats, lib) {
  const kw::Forms forms = kw::Forms("stats::row_means").without_in_place();
  kw::def_structured<describe_means>(lib, "stats::row_means(Tensor x) -> Tensor", forms);
  kw::impl_structured<describe_means, means_on_cpu>(lib, forms, kw::kCPU);
  kw::def_derivative(lib, "stats::row_means", derivative);
  kw::add_samples(lib, "stats::row_means", samples, {.reference = reference});
}
