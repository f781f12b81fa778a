#include <keyway/check.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include "function.h"

namespace kw = keyway;

namespace {

// The calls that `keyway check` tries, along with their other layouts and forms.
std::vector<kw::Sample> samples() {
  return {{kw::testing::random_tensor({5, 37})}, {kw::tensor<double>({-3, -0.0, 1, 7})}};
}

// What the check compares every kernel with: the function in function.h, written another way.
std::vector<kw::IValue> reference(kw::Args args) {
  const kw::Tensor& x = args[0].to<kw::Tensor>();
  const kw::Tensor size = kw::pow(kw::square(x), 0.5);
  return {kw::mul(x, kw::pow(kw::add(size, 1), -1))};
}

}  // namespace

KEYWAY_PLUGIN(myop, lib) {
  kw::def_elementwise<myop_plugin::Function>(lib);
  kw::add_samples(lib, "myop::myop", samples, {.reference = reference});
#ifdef KEYWAY_WITH_CUDA
  myop_plugin::register_cuda(lib);
#endif
}
