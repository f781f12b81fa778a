// Boxed calls, the Stack form, and calls by name.
#include <algorithm>

#include "support/test.h"

namespace {

void define_affine(kw::Library& lib) {
  lib.def("c::affine(int x, int scale=2, *, int shift=1) -> int", [](int64_t x, int64_t scale, int64_t shift) {
    if (scale == 0) throw std::domain_error("zero");
    return (x * scale) + shift;
  });
}

}  // namespace

TEST_CASE("trailing defaults may be left out of a boxed call") {
  kw::Library lib("test");
  define_affine(lib);
  IValue result[1];
  kw::find_op("c::affine").call_boxed({10}, result);
  CHECK(result[0].to<int64_t>() == 21);
  kw::find_op("c::affine").call_boxed({10, 3, 0}, result);
  CHECK(result[0].to<int64_t>() == 30);
}

TEST_CASE("bad boxed arguments are refused with the operator and argument and both types") {
  kw::Library lib("test");
  define_affine(lib);
  lib.def("c::many(Tensor[] all) -> ()");
  const kw::OperatorHandle op = kw::find_op("c::affine");
  IValue result[] = {"untouched"};
  KEYWAY_REFUSES(op.call_boxed({}, result), InvalidArgument, "c::affine", "'x' must be int", "missing");
  KEYWAY_REFUSES(op.call_boxed({1, "two"}, result), TypeMismatch, "c::affine", "'scale' must be int", "is str");
  KEYWAY_REFUSES(op.redispatch_boxed(kw::kCPU, {1.5, 1, 1}, result), TypeMismatch, "'x' must be int", "is float");
  KEYWAY_REFUSES(op.call_boxed({1, 2, 3, 4}, result), InvalidArgument, "4 arguments", "takes 3");
  KEYWAY_REFUSES(op.call_boxed({1, 2, 3}, {}), InvalidArgument, "room for 0");
  KEYWAY_REFUSES(kw::find_op("c::many").call_boxed({kw::list({on("cpu"), 1})}, {}), TypeMismatch, "Tensor[]", "Any[]");
  CHECK(result[0] == IValue("untouched"));
}

TEST_CASE("a boxed kernel's bad results are refused with the kernel's origin") {
  kw::Library lib("sloppy");
  lib.def("c::two(int mode) -> (int, Tensor)");
  lib.impl_boxed("c::two", kw::kCPU,
                 [](const kw::OperatorHandle&, kw::TensorTypeSet, kw::Args args, kw::Results results) {
                   results[0] = 1;
                   if (args[0] == IValue(1)) results[1] = "text";
                 });
  IValue results[] = {7, on("cpu")};  // a stale result must not pass for a new one
  const kw::OperatorHandle op = kw::find_op("c::two");
  KEYWAY_REFUSES(op.call_boxed({0}, results), BadKernel, "c::two", "call_test.cpp:", "'sloppy'", "did not set");
  KEYWAY_REFUSES((op.typed<std::tuple<int64_t, Tensor>(int64_t)>().call_unboxed(1)), BadKernel, "must be Tensor",
                 "str");
  CHECK(results[0] == IValue(7));
}

TEST_CASE("a typed handle must agree with the schema") {
  kw::Library lib("test");
  define_affine(lib);
  const kw::OperatorHandle op = kw::find_op("c::affine");
  KEYWAY_REFUSES(op.typed<int64_t(int64_t)>(), TypeMismatch, "1 argument", "3");
  KEYWAY_REFUSES((op.typed<double(int64_t, bool, int64_t)>()), TypeMismatch, "bool for argument 'scale'",
                 "float for result 0");
}

TEST_CASE("the Stack form replaces its arguments and is whole after a failure") {
  kw::Library lib("test");
  define_affine(lib);
  const kw::OperatorHandle op = kw::find_op("c::affine");
  kw::Stack stack = {"below", 10, 3, 4};
  op.call_boxed(stack);
  CHECK(kw::list(stack) == kw::list({"below", 34}));
  KEYWAY_REFUSES(op.call_boxed(stack), InvalidArgument, "c::affine", "missing");
  stack = {"below", 10, 0, 4};
  CHECK_THROWS_AS(op.call_boxed(stack), std::domain_error);
  CHECK(kw::list(stack) == kw::list({"below", 10, 0, 4}));
}

TEST_CASE("results may be stored over the arguments") {
  IValue slots[] = {counting({2}), 5};
  kw::find_op("core::fill_").call_boxed(slots, std::span(slots).first(1));
  CHECK(values_of(slots[0].to<Tensor>()) == Doubles{5, 5});
}

TEST_CASE("a call by name takes named arguments") {
  kw::Library lib("test");
  define_affine(lib);
  CHECK(kw::call("c::affine", {}, {{"shift", 5}, {"x", 10}})[0] == IValue(25));
  KEYWAY_REFUSES(kw::call("c::affine", {1, 2, 3}), InvalidArgument, "2 arguments by position");
  KEYWAY_REFUSES(kw::call("c::affine", {1}, {{"x", 2}}), InvalidArgument, "twice");
  KEYWAY_REFUSES(kw::call("c::affine", {1}, {{"shfit", 2}}), InvalidArgument, "'shfit'", "int shift=1");
}

TEST_CASE("an exact overload wins whatever the order of definition and a tie is an error") {
  std::vector<std::string> types = {"Scalar", "float", "Tensor", "int", "Any"};
  for (int round = 0; round < 2; ++round) {
    kw::Library lib("test");
    for (const std::string& type : types) lib.def(kw::concat("c::f.", type, "(", type, " x) -> ()"));
    CHECK(kw::bind_call("c::f", {1}).op.name() == "c::f.int");
    CHECK(kw::bind_call("c::f", {1.5}).op.name() == "c::f.float");
    CHECK(kw::bind_call("c::f", {on("cpu")}).op.name() == "c::f.Tensor");
    CHECK(kw::bind_call("c::f", {true}).op.name() == "c::f.Scalar");
    CHECK(kw::bind_call("c::f", {"text"}).op.name() == "c::f.Any");
    lib.def("c::f(int x, int y=0) -> ()");
    KEYWAY_REFUSES(kw::bind_call("c::f", {1}), Ambiguous, "c::f.int(int x)", "c::f(int x, int y=0)");
    CHECK(kw::bind_call("c::f.default", {1}).op.name() == "c::f");
    std::ranges::reverse(types);
  }
}

TEST_CASE("a call by name converts only where nothing is lost") {
  kw::Library lib("test");
  lib.def("c::f(float x, int[2] pair=0, ScalarType? dtype=None) -> ()");
  CHECK(kw::tuple(kw::bind_call("c::f", {3, 4, "int8"}).args) == kw::tuple({3.0, kw::list({4, 4}), DType::Int8}));
  KEYWAY_REFUSES(kw::bind_call("c::f", {(int64_t{1} << 53) + 1}), TypeMismatch, "'x' must be float");
}

TEST_CASE("an unknown operator is answered with the nearest names") {
  KEYWAY_REFUSES(kw::find_op("core::sqaure"), NotFound, "core::sqaure", "core::square");
  KEYWAY_REFUSES(kw::find_op("core::pow"), NotFound, "core::pow.Scalar", "core::pow.Tensor_Tensor");
  KEYWAY_REFUSES(kw::call("aten::equal", {}), NotFound, "core::equal");
  KEYWAY_REFUSES(kw::find_op(std::string(100'000, 'x')), NotFound, "no operator");
  KEYWAY_REFUSES(kw::find_op("absent::square"), NotFound, "core::square",
                 "Nothing is defined in the namespace 'absent'");
}
