// Which kernel a call runs.
#include <algorithm>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

auto answer(std::string text) {
  return [text = std::move(text)](const kw::OperatorHandle&, kw::TensorTypeSet, kw::Args, kw::Results results) {
    results[0] = text;
  };
}

auto wrap(std::string name) {
  return [name = std::move(name)](const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args,
                                  kw::Results results) {
    op.redispatch_boxed(below, args, results);
    results[0] = kw::concat(name, "(", results[0].to<std::string>(), ")");
  };
}

// Calls d::f both ways, and returns what they agree on.
template <class... A>
std::string chosen(const A&... args) {
  const kw::OperatorHandle op = kw::find_op("d::f");
  IValue boxed[1];
  op.call_boxed(std::array<IValue, sizeof...(A)>{IValue(args)...}, boxed);
  std::string unboxed = op.typed<std::string(A...)>().call_unboxed(args...);
  CHECK(boxed[0].to<std::string>() == unboxed);
  return unboxed;
}

template <class T>
void check_chooses(const T& on_meta, const T& with_no_device) {
  kw::Library lib("test");
  lib.def(kw::concat("d::f(", kw::Traits<T>::schema(), " x) -> str"));
  lib.impl("d::f", kw::kCPU, [](const T&) { return std::string("cpu"); });
  lib.impl("d::f", kw::kMeta, [](const T&) { return std::string("meta"); });
  CAPTURE(kw::Traits<T>::schema());
  CHECK(chosen(on_meta) == "meta");
  CHECK(chosen(with_no_device) == "cpu");
}

void define_unary(kw::Library& lib) {
  lib.def("d::f(Tensor x) -> str");
  lib.impl("d::f", kw::kCPU, [](const Tensor&) { return std::string("cpu"); });
}

}  // namespace

TEST_CASE("tensors and devices at any depth choose the kernel") {
  using Tensors = std::vector<Tensor>;
  const Tensor meta = on("meta");
  check_chooses<std::vector<Tensors>>({{}, {meta}}, {{}});
  check_chooses<std::optional<Tensors>>(Tensors{meta}, {});
  check_chooses<std::vector<std::optional<Tensor>>>({std::nullopt, meta}, {std::nullopt});
  check_chooses<std::map<std::string, Tensors>>({{"k", {meta}}}, {});
  check_chooses<std::tuple<int64_t, Tensors>>({1, {meta}}, {1, {}});
  check_chooses<IValue>(kw::dict({{"k", kw::tuple({1, meta})}}), "text");
  check_chooses<kw::Device>("meta", "cpu");
  check_chooses<kw::TensorOptions>(kw::Device("meta"), DType::Int8);
}

TEST_CASE("arguments on different devices are refused with both names") {
  kw::Library lib("test");
  lib.def("d::f(Tensor a, Tensor[] b) -> str");
  lib.impl_boxed("d::f", kw::kMeta, answer("meta"));
  const auto typed = kw::find_op("d::f").typed<std::string(const Tensor&, kw::ListRef<Tensor>)>();
  KEYWAY_REFUSES(typed.call_unboxed(on("cpu"), {on("meta")}), DeviceMismatch, "'a' is on cpu", "'b' is on meta");
  KEYWAY_REFUSES(kw::call("d::f", {on("cpu"), kw::list({on("meta")})}), DeviceMismatch, "'a' is on cpu",
                 "'b' is on meta");
  KEYWAY_REFUSES(typed.call_unboxed(on("meta"), {on("meta"), on("cpu")}), DeviceMismatch, "'b' is on cpu");
  CHECK(chosen(on("cpu", {}), std::vector{on("meta")}) == "meta");
}

TEST_CASE("a 0-d CPU tensor that is written is not exempt but a mixed-device operator is") {
  kw::Library lib("test");
  lib.def("d::write(Tensor(a!) a, Tensor b) -> ()", [](const Tensor&, const Tensor&) {});
  KEYWAY_REFUSES(kw::call("d::write", {on("cpu", {}), on("meta")}), DeviceMismatch, "'a'", "'b'");
  lib.def("d::f(Tensor a, Tensor b) -> str", {.mixed_devices = true});
  lib.impl_boxed("d::f", kw::kMeta, answer("meta"));
  CHECK(chosen(on("cpu"), on("meta")) == "meta");
}

TEST_CASE("a kernel runs with its tensors' device current") {
  kw::Library lib("test");
  const kw::TensorTypeId multi = lib.backend("multi", hidden::kSeveralDevices);
  lib.def("d::f(Tensor a, Tensor b) -> str");
  lib.impl("d::f", multi, [](const Tensor&, const Tensor&) { return kw::concat(hidden::current_index); });
  CHECK(chosen(on("multi:3"), on("multi:3")) == "3");
  CHECK(hidden::current_index == 0);
  CHECK(kw::concat(on("multi").device()) == "multi:0");
  const auto typed = kw::find_op("d::f").typed<std::string(Tensor, Tensor)>();
  KEYWAY_REFUSES(typed.call_unboxed(on("multi:0"), on("multi:1")), DeviceMismatch, "multi:0", "multi:1");
}

TEST_CASE("a backend prefers its kernel to the composite and that to its fallback") {
  kw::Library lib("test");
  lib.def("d::f(Tensor x) -> str");
  lib.fallback(kw::kMeta, answer("fallback"));
  CHECK(chosen(on("meta")) == "fallback");
  lib.impl_boxed("d::f", kw::kComposite, answer("composite"));
  CHECK(chosen(on("meta")) == "composite");
  lib.impl_boxed("d::f", kw::kMeta, answer("kernel"));
  CHECK(chosen(on("meta")) == "kernel");
  CHECK(kw::find_op("d::f").coverage(kw::kCPU) == kw::Coverage::Composite);
  IValue result[1];
  kw::find_op("d::f").call_composite({on("meta")}, result);
  CHECK(result[0] == IValue("composite"));
}

TEST_CASE("layers run in their order and guards switch them") {
  kw::Library lib("test");
  define_unary(lib);
  const kw::TensorTypeId inner = lib.layer("Inner");
  const kw::TensorTypeId outer = lib.layer("Outer", {.above = "Inner"});
  const kw::TensorTypeId idle = lib.layer("Idle");
  lib.fallback(inner, wrap("inner"));
  lib.fallback(outer, wrap("outer"));
  const Tensor x = on("cpu");
  {
    const kw::IncludeGuard on({inner, outer, idle});
    CHECK(chosen(x) == "outer(inner(cpu))");
    {
      const kw::ExcludeGuard off(outer);
      CHECK(chosen(x) == "inner(cpu)");
    }
    lib.fallthrough("d::f", inner);
    CHECK(chosen(x) == "outer(cpu)");
  }
  CHECK(chosen(x) == "cpu");
  x.impl().attach(outer);
  CHECK(chosen(x) == "outer(cpu)");
  const kw::ExcludeGuard off(outer);
  CHECK(chosen(x) == "cpu");
}

TEST_CASE("a typed kernel can redispatch") {
  kw::Library lib("test");
  define_unary(lib);
  const kw::TensorTypeId layer = lib.layer("Inner");
  lib.impl("d::f", layer, [](kw::TensorTypeSet below, const Tensor& x) {
    return kw::find_op("d::f").typed<std::string(const Tensor&)>().redispatch_unboxed(below, x) + "!";
  });
  const kw::IncludeGuard guard(layer);
  CHECK(chosen(on("cpu")) == "cpu!");
}

TEST_CASE("excluding the only backend is an error") {
  kw::Library lib("test");
  define_unary(lib);
  const Tensor x = on("cpu");
  const kw::ExcludeGuard off(kw::kCPU);
  KEYWAY_REFUSES(kw::find_op("d::f").typed<std::string(Tensor)>().call_unboxed(x), NoKernel, "excluded");
  KEYWAY_REFUSES(kw::call("d::f", {x}), NoKernel, "excluded");
}

TEST_CASE("a missing kernel is explained in a few lines") {
  kw::Library lib("test");
  lib.def("d::f(Tensor? a, Tensor b) -> str");
  lib.impl_boxed("d::f", kw::kCPU, answer("cpu"));
  CHECK_THROWS(kw::load_plugin(plugin_path("too_new")));
  const auto call = [] { kw::call("d::f", {std::nullopt, on("meta")}); };
  KEYWAY_REFUSES(call(), NoKernel, "d::f has no kernel for Meta (chosen by argument 'b')", "It has kernels for: CPU.",
                 "libtoo_new.so failed");
  CHECK(std::ranges::count(message_of(call), '\n') < 10);
}

TEST_CASE("an undefined tensor is refused before any kernel") {
  kw::Library lib("test");
  define_unary(lib);
  KEYWAY_REFUSES(kw::find_op("d::f").typed<std::string(Tensor)>().call_unboxed(Tensor()), InvalidArgument, "'x'",
                 "undefined");
  KEYWAY_REFUSES(kw::call("d::f", {Tensor()}), InvalidArgument, "'x'", "undefined");
}

TEST_CASE("a call increases the version of what it writes even if its kernel throws") {
  kw::Library lib("test");
  lib.def("d::write(Tensor(a!)[] a, Tensor b, bool fail) -> ()", [](kw::ListRef<Tensor>, const Tensor&, bool fail) {
    if (fail) throw std::runtime_error("no");
  });
  const auto write = kw::find_op("d::write").typed<void(kw::ListRef<Tensor>, const Tensor&, bool)>();
  const Tensor a = on("cpu");
  const Tensor b = on("cpu");
  write.call_unboxed({a}, b, false);
  kw::call("d::write", {kw::list({a}), b, false});
  CHECK_THROWS(write.call_unboxed({a}, b, true));
  CHECK(a.storage()->version() == 3);
  CHECK(b.storage()->version() == 0);
}

TEST_CASE("a version increases after the kernel, even where the results are stored over the arguments") {
  kw::Library lib("test");
  lib.def("d::write(Tensor! a) -> int", [](const Tensor& a) { return static_cast<int64_t>(a.storage()->version()); });
  const Tensor a = on("cpu");
  IValue values[] = {a.alias()};
  kw::find_op("d::write").call_boxed(values, values);
  CHECK(values[0] == IValue(0));
  CHECK(a.storage()->version() == 1);

  IValue result[1];
  kw::find_op("d::write").redispatch_composite({a}, result);
  CHECK(result[0] == IValue(1));
  CHECK(a.storage()->version() == 1);
}

TEST_CASE("an unboxed redispatch refuses an undefined tensor by name") {
  kw::Library lib("test");
  lib.def("d::f(Tensor x, Tensor? y) -> ()", [](const Tensor&, const std::optional<Tensor>&) {});
  const auto op = kw::find_op("d::f").typed<void(const Tensor&, const std::optional<Tensor>&)>();
  KEYWAY_REFUSES(op.redispatch_unboxed(kw::kCPU, Tensor(), std::nullopt), InvalidArgument, "'x'", "undefined");
  KEYWAY_REFUSES(op.redispatch_unboxed(kw::kCPU, on("cpu"), Tensor()), InvalidArgument, "'y'", "undefined");
}

TEST_CASE("a Refusal spares the versions of its own call and of no other") {
  kw::Library lib("test");
  lib.def("d::write(Tensor! a, Tensor inner, int depth) -> ()", [](const Tensor&, const Tensor& inner, int64_t depth) {
    if (depth == 0) throw kw::Refusal(kw::find_op("d::write"), kw::ErrorCode::InvalidArgument, "refused");
    kw::call("d::write", {inner, inner, depth - 1});
  });
  const Tensor outer = on("cpu");
  const Tensor inner = on("cpu");
  KEYWAY_REFUSES((kw::call_unboxed<"d::write", void>(outer, inner, int64_t{0})), InvalidArgument, "refused");
  CHECK(outer.storage()->version() == 0);
  KEYWAY_REFUSES((kw::call_unboxed<"d::write", void>(outer, inner, int64_t{1})), InvalidArgument, "refused");
  CHECK(outer.storage()->version() == 1);
  CHECK(inner.storage()->version() == 0);
}
