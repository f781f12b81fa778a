// The operator myop::myop, which begins as x / (1 + |x|).
#pragma once

#include <keyway/elementwise.h>

// In a static build, several plugins share one program and must not share names.
namespace myop_plugin {

struct Function {
  static constexpr std::string_view kSchema = "myop::myop(Tensor self) -> Tensor";

  template <std::floating_point T>
  KEYWAY_HOST_DEVICE T operator()(T x) const {
    return x / (1 + std::fabs(x));
  }
};

void register_cuda(keyway::Library& lib);

}  // namespace myop_plugin
