// The examples of docs/devices.md. Run it as `guide_streams [DEVICE [PLUGIN]]`.
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/streams.h>

#include <iostream>

namespace kw = keyway;

namespace {

void overlap(kw::Device device) {
  const kw::Tensor x = kw::to(kw::tensor<float>({1, 2, 3}), device);
  const kw::Stream home = kw::current_stream(device);
  const kw::Stream side = kw::Stream::create(device);

  kw::hand_over(x, side);  // `side` waits for what is queued on `home`, and now owns x
  kw::Tensor y;
  {
    const kw::StreamGuard guard(side);
    y = kw::square(x);  // queued on `side`, which owns y too
  }
  // Here the host, and work on `home`, run beside the square.
  kw::hand_over(y, home);
  std::cout << kw::to(y, kw::Device("cpu")) << '\n';
  kw::synchronize(device);  // throws if any of the work failed
}

}  // namespace

int main(int argc, char** argv) {
  try {
    kw::load_default_plugins();
    if (argc > 2) kw::load_plugin(argv[2]);
    overlap(argc > 1 ? argv[1] : "cpu");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
