// Decodes a JPEG and runs nms with torchvision's published binaries, in a program that has no PyTorch.
// usage: detect TORCHVISION_FOLDER FILE.jpg
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include <iostream>

namespace kw = keyway;

int main(int argc, char** argv) try {
  if (argc != 3) kw::fail(kw::ErrorCode::InvalidArgument, "usage: detect TORCHVISION_FOLDER FILE.jpg");
  const std::string folder = argv[1];
  kw::load_default_plugins();
  kw::load_plugin(folder + "/image_stable.so");
  kw::load_plugin(folder + "/_C_stable.so");

  constexpr int64_t kAsRgb = 3;
  const kw::IValue bytes = kw::call("image::read_file", {argv[2]})[0];
  const auto image = kw::call("image::decode_jpeg", {bytes, kAsRgb})[0].to<kw::Tensor>();
  std::cout << kw::describe(image) << '\n';

  const kw::Tensor boxes = kw::tensor<float>({0, 0, 4, 4, 1, 0, 5, 4, 8, 8, 9, 9}, {3, 4});
  const kw::Tensor scores = kw::tensor<float>({0.5, 0.9, 0.1});
  std::cout << kw::call_unboxed<"torchvision::nms">(boxes, scores, 0.5) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
