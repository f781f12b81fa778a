#include <keyway/loops.h>
#include <keyway/structured.h>

#include "support/test.h"

namespace {

kw::TensorSpec shift_meta(const Tensor& self, const kw::Scalar& by) {
  return kw::TensorSpec::elementwise("shift", {self, by});
}

void shift_loop(const kw::TensorSpec& spec, const Tensor& self, const kw::Scalar& by, const Tensor& out) {
  kw::map_elements<double, double>(spec, out, std::plus(), self, by);
}

// Not elementwise, and written with no thought for aliases, strides or other dtypes in `out`.
kw::TensorSpec flip_meta(const Tensor& self) { return {self.sizes(), DType::Float32, self.device()}; }

void flip_loop(const kw::TensorSpec& /*spec*/, const Tensor& self, const Tensor& out) {
  for (int64_t i = 0; i < out.numel(); ++i) out.data<float>()[i] = self.data<float>()[out.numel() - 1 - i];
}

}  // namespace

TEST_CASE("one meta function and one loop give every form") {
  kw::Library lib("test");
  kw::def_structured<shift_meta>(lib, "s::shift(Tensor self, Scalar by=1) -> Tensor");
  kw::impl_structured<shift_meta, shift_loop>(lib, "s::shift", kw::kCPU);
  CHECK(kw::to_string(kw::find_op("s::shift.out").schema()) ==
        "s::shift.out(Tensor self, Scalar by=1, *, Tensor(a!) out) -> Tensor(a!)");
  CHECK(kw::to_string(kw::find_op("s::shift_").schema()) == "s::shift_(Tensor(a!) self, Scalar by=1) -> Tensor(a!)");

  const Tensor x = counting({3}, DType::Int32);
  CHECK(values_of(kw::call("s::shift", {x, 0.5})[0].to<Tensor>()) == Doubles{0.5, 1.5, 2.5});
  const Tensor out = kw::empty({0});
  CHECK(kw::call("s::shift", {x}, {{"out", out}})[0].to<Tensor>().is_same(out));
  CHECK(values_of(out) == Doubles{1, 2, 3});
  kw::call("s::shift_", {x, 10});
  CHECK(values_of(x) == Doubles{10, 11, 12});
  CHECK(kw::describe(kw::call("s::shift", {on("meta", {2, 3})})[0].to<Tensor>()) == "float32[2, 3] on meta");
}

TEST_CASE("a loop that is not elementwise gets a plain output of its own") {
  kw::Library lib("test");
  kw::def_structured<flip_meta>(lib, "s::flip(Tensor self) -> Tensor");
  kw::impl_structured<flip_meta, flip_loop>(lib, "s::flip", kw::kCPU);
  const Tensor x = counting({4});
  kw::call("s::flip_", {x});
  CHECK(values_of(x) == Doubles{3, 2, 1, 0});
  const Tensor wide = counting({8}, DType::Float64);
  kw::call("s::flip", {x}, {{"out", kw::as_strided(wide, {4}, {2})}});
  CHECK(values_of(wide) == Doubles{0, 1, 1, 3, 2, 5, 3, 7});
}

TEST_CASE("out is resized only if it has no elements") {
  load_cpu();
  const Tensor out = kw::empty({0, 5});
  CHECK(kw::square_out(counting({2, 2}), out).is_same(out));
  CHECK(values_of(out) == Doubles{0, 1, 4, 9});
  KEYWAY_REFUSES(kw::square_out(counting({4}), out), ShapeMismatch, "[4]", "[2, 2]");
  KEYWAY_REFUSES(kw::pow_(counting({2}), out), ShapeMismatch, "in place");
  KEYWAY_REFUSES(kw::pow_(counting({0}), counting({2, 1})), ShapeMismatch, "in place");
  CHECK(values_of(out) == Doubles{0, 1, 4, 9});
}

TEST_CASE("a refused call leaves the shape and values of out as they were") {
  load_cpu();
  const Tensor out = kw::empty({0}, DType::Int32);
  KEYWAY_REFUSES(kw::pow_out(counting({3}), 2.5, out), TypeMismatch, "float32", "int32");
  KEYWAY_REFUSES(kw::pow_out(counting({3}, DType::Int32), -1, out), InvalidArgument, "negative");
  KEYWAY_REFUSES(kw::square_(counting({2}, DType::Bool)), TypeMismatch, "int64", "bool");
  CHECK(out.sizes().to_vector() == Ints{0});
  CHECK(out.storage()->version() == 2);  // the kernel had begun, and the dispatcher cannot tell what it wrote
}

TEST_CASE("the inputs alone fix the result and out then converts it") {
  load_cpu();
  CHECK(values_of(kw::square_out(kw::tensor<int8_t>({20}), kw::empty({1}, DType::Int64))) == Doubles{-112});
  const Tensor half = kw::to(kw::tensor<float>({47}), DType::Float16);
  CHECK(values_of(kw::square_out(half, kw::empty({1}, DType::Float32))) == Doubles{2208});
  CHECK(values_of(kw::pow_out(half, 2.0, kw::empty({1}, DType::Float64))) == Doubles{2208});
}

TEST_CASE("overlapping inputs are read before out is written") {
  load_cpu();
  const int64_t n = 5000;
  const Tensor base = counting({n + 1}, DType::Int64);
  kw::square_out(kw::as_strided(base, {n}, {1}, 0), kw::as_strided(base, {n}, {1}, 1));
  CHECK(base.data<int64_t>()[n] == (n - 1) * (n - 1));

  const Tensor grid = counting({2, 2});
  kw::square_out(grid, kw::transpose(grid, 0, 1));
  CHECK(values_of(grid) == Doubles{0, 4, 1, 9});

  const Tensor row = kw::tensor<float>({2, 3, 4});
  kw::pow_(row, kw::as_strided(row, {}, {}));
  CHECK(values_of(row) == Doubles{4, 9, 16});

  const Tensor source = counting({20});
  const Tensor grown = kw::square_out(source, kw::as_strided(source, {0}, {1}, 19));
  CHECK(values_of(grown).at(19) == 361);
}

TEST_CASE("an out whose elements overlap is refused and an interleaved one is not") {
  load_cpu();
  const Tensor x = counting({3, 2});
  const Tensor room = counting({20});
  KEYWAY_REFUSES(kw::square_out(x, kw::expand(counting({2}), {3, 2})), InvalidArgument, "overlap");
  KEYWAY_REFUSES(kw::square_out(x, kw::as_strided(room, {3, 2}, {2, 4})), InvalidArgument, "overlap");
  KEYWAY_REFUSES(kw::square_(kw::as_strided(room, {3, 2}, {1, 1})), InvalidArgument, "overlap");
  CHECK(values_of(room) == values_of(counting({20})));
  CHECK(values_of(kw::square_out(x, kw::as_strided(room, {3, 2}, {2, 3}))) == Doubles{0, 1, 4, 9, 16, 25});
}

TEST_CASE("a structured operator that is refused defines none of its forms") {
  kw::Library lib("test");
  KEYWAY_REFUSES(kw::def_structured<shift_meta>(lib, "s::moved(Tensor self, int by) -> Tensor"), Registration, "'by'");
  KEYWAY_REFUSES(kw::def_structured<shift_meta>(lib, "s::moved(Tensor self, double by) -> Tensor"), BadSchema,
                 "write float");
  KEYWAY_REFUSES(kw::find_op("s::moved_"), NotFound, "s::moved_");
  kw::def_structured<shift_meta>(lib, "s::moved(Tensor self, Scalar by) -> Tensor");
  CHECK(kw::find_op("s::moved_").coverage(kw::kMeta) == kw::Coverage::Kernel);
}

TEST_CASE("a call increases a version once however its output is written") {
  load_cpu();
  const Tensor x = counting({5});
  const uint64_t before = x.storage()->version();
  kw::square_out(kw::as_strided(x, {4}, {1}, 0), kw::as_strided(x, {4}, {1}, 1));
  kw::fill_(x, 1);
  CHECK(x.storage()->version() == before + 2);
}

TEST_CASE("an error about an output names the operator") {
  load_cpu();
  KEYWAY_REFUSES(kw::square_out(counting({3}), kw::empty({2})), ShapeMismatch, "core::square.out: the result has");
  KEYWAY_REFUSES(kw::call("core::add_", {on("meta", {1}), on("meta", {3})}), ShapeMismatch, "core::add_.Tensor: the");
  KEYWAY_REFUSES(kw::pow_(counting({3}, DType::Int8), 0.5), TypeMismatch, "core::pow_.Scalar: the result is");
}
