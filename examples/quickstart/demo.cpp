// A plugin with two custom operators, and a layer that logs every call.
#include <keyway/autograd.h>
#include <keyway/elementwise.h>
#include <keyway/keyway.h>
#include <keyway/math.h>
#include <keyway/ops.h>

#include <iostream>

namespace kw = keyway;

namespace {

int64_t count(const kw::Tensor& a, const kw::Tensor& b, int64_t k) { return k * (a.numel() + b.numel()); }

// Keyway makes a vectorized, threaded loop from this, for every floating dtype and any strides.
struct Bell {
  static constexpr std::string_view kSchema = "demo::bell(Tensor self) -> Tensor";
  template <std::floating_point T>
  T operator()(T x) const {
    return kw::math::exp(-x * x);
  }
};

std::vector<kw::IValue> bell_derivative(const kw::Backward& call) {
  return {kw::mul(kw::mul(call.grad(), call.result().to<kw::Tensor>()), kw::mul(call.arg(0).to<kw::Tensor>(), -2))};
}

void log_call(const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args, kw::Results results) {
  std::cout << "  log: " << op.name() << kw::to_string(kw::tuple(args)) << '\n';
  op.redispatch_boxed(below, args, results);
}

}  // namespace

KEYWAY_PLUGIN(demo, lib) {
  lib.def("demo::count(Tensor a, Tensor b, int k=1) -> int");
  lib.impl<count>("demo::count", kw::kCPU);
  kw::def_elementwise<Bell>(lib);
  kw::def_derivative(lib, "demo::bell", bell_derivative);
  lib.fallback(lib.layer("Log"), log_call);
}
