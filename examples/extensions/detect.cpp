// Decodes a JPEG and runs nms with torchvision's published binaries, in a program that has no PyTorch.
// usage: detect TORCHVISION_FOLDER FILE.jpg
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>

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
  const auto decoded = kw::call("image::decode_jpeg", {bytes, kAsRgb})[0].to<kw::Tensor>();
  // A result may have any strides. This one is [3, height, width], and usually has a pixel's colours side by side.
  const kw::Tensor image = kw::contiguous(decoded);
  const int first_green = image.data<uint8_t>()[image.size(1) * image.size(2)];
  std::cout << kw::describe(image) << ", whose first green is " << first_green << '\n';

  const kw::Tensor boxes = kw::tensor<float>({0, 0, 4, 4, 1, 0, 5, 4, 8, 8, 9, 9}, {3, 4});
  const kw::Tensor scores = kw::tensor<float>({0.5, 0.9, 0.1});
  std::cout << kw::call_unboxed<"torchvision::nms">(boxes, scores, 0.5) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
