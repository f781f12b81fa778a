// Calls from a language binding that holds a lock, which only its own kernels may run under.
#include <keyway/call.h>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

bool held = false;

// Each kernel answers whether it ran under the lock.
struct OwnKernel {
  void operator()(const kw::OperatorHandle& /*op*/, kw::TensorTypeSet /*below*/, kw::Args /*args*/,
                  kw::Results results) const {
    results[0] = held;
  }
};
bool typed_kernel(const Tensor& /*x*/) { return held; }
void boxed_kernel(const kw::OperatorHandle& /*op*/, kw::TensorTypeSet /*below*/, kw::Args /*args*/,
                  kw::Results results) {
  results[0] = held;
}

// The same for a call and for a redispatch.
bool runs_locked(const Tensor& x) {
  const auto release = [] { held = false; };
  const kw::detail::BindingLock lock{.kept_for = kw::detail::make_boxed_kernel(OwnKernel()).boxed, .release = release};
  const kw::OperatorHandle op = kw::find_op("b::f");
  const IValue argument = x;
  IValue called;
  IValue redispatched;
  held = true;
  kw::detail::call_with_lock(op, lock, &argument, &called);
  held = true;
  kw::detail::redispatch_with_lock(op, lock, x.type_set(), &argument, &redispatched);
  CHECK(called == redispatched);
  return called.to<bool>();
}

}  // namespace

TEST_CASE("a binding keeps its lock for its own kernels and for no other") {
  kw::Library lib("test");
  lib.def("b::f(Tensor x) -> bool");
  const Tensor x = on("cpu");
  lib.impl_boxed("b::f", kw::kComposite, boxed_kernel);
  CHECK_FALSE(runs_locked(x));
  lib.impl<typed_kernel>("b::f", kw::kCPU);
  CHECK_FALSE(runs_locked(x));
  lib.impl("b::f", kw::kCPU, [x](const Tensor& given) { return held && given.is_same(x); }, {.rank = 1});
  CHECK_FALSE(runs_locked(x));
  lib.impl_boxed("b::f", kw::kCPU, OwnKernel(), {.rank = 2});
  CHECK(runs_locked(x));

  const kw::TensorTypeId inner = lib.layer("Inner");
  const kw::TensorTypeId outer = lib.layer("Outer", {.above = "Inner"});
  lib.fallback(inner, boxed_kernel);
  lib.fallback(outer, OwnKernel());
  x.impl().attach(inner);
  CHECK_FALSE(runs_locked(x));
  x.impl().attach(outer);
  CHECK(runs_locked(x));
  lib.impl_boxed("b::f", outer, boxed_kernel);
  CHECK_FALSE(runs_locked(x));
}

TEST_CASE("a binding's lock is released before a condition is asked") {
  kw::Library lib("test");
  lib.def("b::f(Tensor x) -> bool");
  const auto takes = [](kw::Args /*args*/) {
    CHECK_FALSE(held);
    return true;
  };
  lib.impl_boxed("b::f", kw::kCPU, OwnKernel(), {.when = takes});
  CHECK_FALSE(runs_locked(on("cpu")));
}

TEST_CASE("a binding's lock is released before a backend is asked for its device") {
  kw::Library lib("test");
  lib.def("b::f(Tensor x) -> bool");
  kw::DeviceFunctions functions = hidden::kSeveralDevices;
  functions.current_device = [] {
    CHECK_FALSE(held);
    return hidden::current_index;
  };
  lib.impl<typed_kernel>("b::f", lib.backend("locked", functions));
  held = false;
  for (const Tensor& x : {on("locked:0"), on("locked:1")}) CHECK_FALSE(runs_locked(x));
}

TEST_CASE("a binding's lock is released on the general path") {
  kw::Library lib("test");
  lib.def("b::f(Tensor x) -> bool");
  KEYWAY_REFUSES(runs_locked(on("cpu")), NoKernel, "b::f");
  CHECK_FALSE(held);
}
