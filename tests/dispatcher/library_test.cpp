#include <memory>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

int64_t one(int64_t /*x*/) { return 1; }
int64_t two(int64_t /*x*/) { return 2; }

int64_t call_f() { return kw::find_op("l::f").typed<int64_t(int64_t)>().call_unboxed(0); }

}  // namespace

TEST_CASE("a library's destructor undoes its registrations") {
  {
    kw::Library lib("test");
    lib.def<one>("l::f(int x) -> int");
    CHECK(call_f() == 1);
  }
  KEYWAY_REFUSES(kw::find_op("l::f"), NotFound, "no longer defined", "'test'");
}

TEST_CASE("def infers a schema from a function") {
  kw::Library lib("test");
  lib.def("l::inferred",
          [](const Tensor& x, std::optional<double>, kw::ListRef<int64_t>) { return std::tuple(x, true); });
  CHECK(kw::to_string(kw::find_op("l::inferred").schema()) ==
        "l::inferred(Tensor _0, float? _1, int[] _2) -> (Tensor, bool)");
}

TEST_CASE("a second kernel needs a rank and removing it uncovers the first") {
  kw::Library lib("first");
  lib.def("l::f(int x) -> int");
  lib.impl("l::f", kw::kCPU, one);
  {
    kw::Library other("second");
    KEYWAY_REFUSES(other.impl<two>("l::f", kw::kCPU), Registration, "'first'", "'second'", "rank");
    CHECK(call_f() == 1);
    other.impl<two>("l::f", kw::kCPU, {.rank = 1});
    CHECK(call_f() == 2);
  }
  CHECK(call_f() == 1);
}

TEST_CASE("a kernel may arrive before its schema and is checked when that comes") {
  kw::Library early("early");
  early.impl<two>("l::f", kw::kCPU);
  REQUIRE(kw::list_pending_kernels().size() == 1);
  CHECK(kw::list_pending_kernels()[0].op == "l::f");
  KEYWAY_REFUSES(kw::find_op("l::f"), NotFound, "l::f");
  kw::Library late("late");
  KEYWAY_REFUSES(late.def("l::f(str x) -> int"), Registration, "'early'", "int for argument 'x'", "str");
  late.def("l::f(int x) -> int");
  CHECK(call_f() == 2);
  CHECK(kw::list_pending_kernels().empty());
}

TEST_CASE("bad registrations are refused and leave nothing") {
  kw::Library lib("test");
  const size_t before = kw::list_ops().size();
  KEYWAY_REFUSES(lib.def("bare(int x) -> int"), Registration, "ns::name");
  KEYWAY_REFUSES(lib.def("l::f(Widget x) -> int"), BadSchema, "Widget", "library_test.cpp:");
  KEYWAY_REFUSES(lib.def<one>("l::f(float x) -> int"), Registration, "'x'");
  KEYWAY_REFUSES(lib.impl<one>("not a name", kw::kCPU), Registration, "not a name");
  KEYWAY_REFUSES(lib.impl<one>("l::f", kw::TensorTypeId(63)), Registration, "not been declared");
  KEYWAY_REFUSES(lib.impl("l::f", kw::kCPU, static_cast<int64_t (*)(int64_t)>(nullptr)), InvalidArgument, "null");
  KEYWAY_REFUSES(lib.fallthrough("core::equal", kw::kMeta), Registration, "only a layer");
  KEYWAY_REFUSES(lib.layer("two words"), Registration, "two words");
  KEYWAY_REFUSES(lib.opaque("Tensor"), Registration, "built-in");
  CHECK(kw::list_ops().size() == before);
  CHECK(kw::list_pending_kernels().empty());
}

TEST_CASE("a kernel's state goes when it is removed or refused") {
  const auto state = std::make_shared<int64_t>(5);
  {
    kw::Library lib("test");
    lib.def("l::f(int x) -> int", [state](int64_t) { return *state; });
    CHECK(call_f() == 5);
    CHECK_THROWS(lib.impl("l::f", kw::kCPU, [state](double) { return *state; }));
    CHECK(state.use_count() == 2);
  }
  CHECK(state.use_count() == 1);
}

TEST_CASE("a kernel may remove itself and keeps its state until it returns") {
  const auto state = std::make_shared<int64_t>(5);
  auto lib = std::make_unique<kw::Library>("test");
  lib->def("l::f(int x) -> int", [state, &lib](int64_t) {
    lib.reset();
    return *state + state.use_count();
  });
  CHECK(call_f() == 7);
  CHECK(state.use_count() == 1);
}

TEST_CASE("a nested together that throws is rolled back and the outer one goes on") {
  kw::Library lib("test");
  const auto state = std::make_shared<int64_t>(1);
  lib.together([&] {
    lib.def("n::before() -> ()");
    CHECK_THROWS(lib.together([&] {
      lib.def("n::inner() -> int", [state] { return *state; });
      lib.layer("NeverMade");
      lib.def("n::not a schema");
      throw std::runtime_error("changed its mind");
    }));
    CHECK(state.use_count() == 1);
    lib.def("n::after() -> ()");
  });
  CHECK(kw::find_op("n::before") != kw::find_op("n::after"));
  KEYWAY_REFUSES(kw::find_op("n::inner"), NotFound, "n::inner");
  KEYWAY_REFUSES(kw::find_type_id("NeverMade"), NotFound, "NeverMade");
}

TEST_CASE("a default may name a device that the same transaction declares") {
  kw::Library lib("test");
  lib.together([&] {
    lib.backend("fresh", hidden::kSeveralDevices);
    lib.def("n::where(Device one='fresh:1', Device[] more=['cpu', 'Fresh']) -> str",
            [](kw::Device one, kw::ListRef<kw::Device> more) { return kw::concat(one, " ", more[1]); },
            {.mixed_devices = true});
  });
  CHECK(kw::call("n::where", {})[0] == IValue("fresh:1 fresh"));
}
