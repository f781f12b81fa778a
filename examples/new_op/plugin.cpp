#include <keyway/check.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include "function.h"

namespace kw = keyway;

namespace {

// What `keyway check` tries on a backend.
std::vector<kw::Sample> samples() {
  const kw::Tensor grid = kw::tensor<float>({-3, -0.0, 1, 7}, {2, 2});
  return {{grid}, {kw::transpose(grid, 0, 1)}};
}

}  // namespace

KEYWAY_PLUGIN(myop, lib) {
  kw::def_elementwise<myop_plugin::Function>(lib);
  kw::add_samples(lib, "myop::myop", samples);
#ifdef KEYWAY_WITH_CUDA
  myop_plugin::register_cuda(lib);
#endif
}
