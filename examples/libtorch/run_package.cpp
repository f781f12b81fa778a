// Runs an AOTInductor package that uses the operators of examples/vision_ops, with no Python.
// usage: run_package PLUGIN PACKAGE < rows of five numbers
#include <ATen/ops/tensor.h>
#include <keyway/pytorch.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <iostream>
#include <iterator>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: run_package PLUGIN PACKAGE < rows of five numbers");
  const std::vector<float> numbers{std::istream_iterator<float>(std::cin), std::istream_iterator<float>()};
  const at::Tensor rois = at::tensor(numbers).view({-1, 5});

  keyway::load_default_plugins();
  keyway::load_plugin(argv[1]);
  keyway::pytorch::expose("vision::nms");
  keyway::pytorch::expose("vision::roi_pool");
  torch::inductor::AOTIModelPackageLoader model(argv[2]);
  const at::Tensor result = model.run({rois})[0].flatten();

  std::cout.precision(9);
  for (int64_t i = 0; i < result.numel(); ++i) std::cout << result[i].item<float>() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
