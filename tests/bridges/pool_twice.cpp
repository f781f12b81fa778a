// The C++ side of tests/python/test_torch_and_jax.py. It takes the plugin, and prints a line for each of three tensors.
#include <keyway/autograd.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>

#include <iostream>
#include <numeric>

namespace kw = keyway;

int main(int /*argc*/, char** argv) try {
  kw::load_default_plugins();
  kw::load_plugin(argv[1]);
  std::vector<float> pixels(24);
  std::iota(pixels.begin(), pixels.end(), 0.0F);
  const kw::Tensor image = kw::requires_grad(kw::mul(kw::tensor<float>(pixels, {1, 1, 4, 6}), 0.125));
  const kw::Tensor rois = kw::tensor<float>({0, 0, 0, 6, 4}, {1, 5});
  const auto squares = [](const kw::Tensor& x) { return kw::sum_to_size(kw::square(x), {}); };

  const kw::Tensor pooled = kw::call_unboxed<"vision::roi_pool">(image, rois, int64_t{2}, int64_t{2});
  const kw::Tensor slope = kw::grad(squares(pooled), {image}, {}, {.create_graph = true})[0];
  std::cout.precision(9);
  for (const kw::Tensor& tensor : {pooled, slope, kw::grad(squares(slope), {image})[0]}) {
    for (int64_t i = 0; i < tensor.numel(); ++i) std::cout << tensor.data<float>()[i] << ' ';
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
