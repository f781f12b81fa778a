#include <keyway/core_kernels.h>

#include "support/test.h"

namespace {

Tensor meta(DType dtype, kw::ListRef<int64_t> sizes = {2}) {
  return kw::empty(sizes, kw::TensorOptions(dtype).device("meta"));
}

}  // namespace

TEST_CASE("operands of equal rank promote to a dtype that suits both") {
  using enum DType;
  const DType cases[][3] = {{Bool, Bool, Bool},
                            {Bool, UInt8, UInt8},
                            {UInt8, Int8, Int16},
                            {UInt32, Int16, Int64},
                            {UInt16, UInt64, UInt64},
                            {UInt8, Int32, Int32},
                            {Int64, Float16, Float16},
                            {Float16, BFloat16, Float32},
                            {BFloat16, Float64, Float64},
                            {Int64, Complex64, Complex64},
                            {Float16, Complex64, Complex64},
                            {Float64, Complex64, Complex128}};
  for (const auto& [a, b, result] : cases) {
    CHECK(kw::meta::pow(meta(a), meta(b)).dtype() == result);
    CHECK(kw::pow(meta(b), meta(a)).dtype() == result);
  }
  KEYWAY_REFUSES(kw::pow(meta(UInt64), meta(Int8)), TypeMismatch, "pow:", "uint64", "int8");
}

TEST_CASE("an operand of lower rank matters only if its kind is higher") {
  using enum DType;
  CHECK(kw::pow(meta(Int8), meta(Int64, {})).dtype() == Int8);
  CHECK(kw::pow(meta(UInt64), meta(Int8, {})).dtype() == UInt64);
  CHECK(kw::pow(meta(Int8), meta(Float64, {})).dtype() == Float64);
  CHECK(kw::pow(meta(Float16), 2.5).dtype() == Float16);
  CHECK(kw::pow(meta(Int8), 2.5).dtype() == Float32);
  CHECK(kw::pow(3, meta(Bool)).dtype() == Int64);
  CHECK(kw::pow(meta(Float64), std::complex<double>(1, 1)).dtype() == Complex128);
  CHECK(kw::pow(meta(Float16), meta(Complex128, {})).dtype() == Complex64);
  CHECK(kw::pow(meta(Int8, {}), 300).dtype() == Int8);
}

TEST_CASE("square's meta function agrees with its composite") {
  for (const DType dtype : arithmetic_dtypes())
    CHECK(kw::meta::square(meta(dtype)).dtype() == kw::square(meta(dtype)).dtype());
  CHECK(kw::square(meta(DType::Bool)).dtype() == DType::Int64);
}

TEST_CASE("shapes broadcast from the right") {
  const auto sizes = [](kw::ListRef<int64_t> a, kw::ListRef<int64_t> b) {
    return kw::pow(on("meta", a), on("meta", b)).sizes().to_vector();
  };
  CHECK(sizes({4, 1, 3}, {5, 1}) == Ints{4, 5, 3});
  CHECK(sizes({0}, {1}) == Ints{0});
  CHECK(sizes({}, {}).empty());
  KEYWAY_REFUSES(sizes({4, 2}, {3}), ShapeMismatch, "[4, 2]", "[3]");
  KEYWAY_REFUSES(sizes({0}, {2}), ShapeMismatch, "[0]", "[2]");
  KEYWAY_REFUSES(sizes({int64_t{1} << 40, 1}, {int64_t{1} << 40}), Limit, "int64");
}

TEST_CASE("a result keeps its inputs' order of dimensions") {
  const Tensor channels_last = kw::transpose(on("meta", {2, 5, 4, 3}), 1, 3);
  CHECK(kw::square(channels_last).strides().to_vector() == Ints{60, 1, 3, 12});
  CHECK(kw::pow(on("meta", {5}), channels_last).strides().to_vector() == Ints{60, 1, 3, 12});
  CHECK(kw::square(kw::as_strided(on("meta", {100}), {3, 4}, {2, 20})).strides().to_vector() == Ints{1, 3});
  CHECK(kw::square(kw::expand(on("meta", {3}), {2, 3})).is_contiguous());
}

TEST_CASE("a result has neither the offset nor the unused strides of a contiguous input") {
  const Tensor view = counting({12}).view({.sizes = {2, 1, 3}, .strides = {3, 50, 1}, .offset = 4});
  REQUIRE(view.is_contiguous());
  CHECK(kw::meta::square(view).geometry() == kw::Geometry{.sizes = {2, 1, 3}, .strides = {3, 3, 1}});
}

TEST_CASE("Meta checks arguments as a real backend does") {
  KEYWAY_REFUSES(kw::pow(meta(DType::Int32), -1), InvalidArgument, "negative");
  KEYWAY_REFUSES(kw::pow_(meta(DType::Int32), 0.5), TypeMismatch, "float32", "int32");
  KEYWAY_REFUSES(kw::equal(on("meta"), on("meta")), InvalidArgument, "no values");
  KEYWAY_REFUSES(kw::meta::pow(on("cpu"), on("meta")), DeviceMismatch, "cpu", "meta");
  CHECK(kw::square_out(on("meta", {3, 4}), on("meta", {0})).sizes().to_vector() == Ints{3, 4});
  CHECK(kw::pow(on("cpu", {}), on("meta")).device().is_meta());
}

TEST_CASE("the types in which equal compares lose nothing") {
  for (const DType a : arithmetic_dtypes()) {
    for (const DType b : arithmetic_dtypes()) {
      if (b < a) continue;
      CAPTURE(kw::to_string(a), kw::to_string(b));
      const auto [first, second] = kw::equal_types(a, b);
      CHECK(kw::holds_exactly(first, a));
      CHECK(kw::holds_exactly(second, b));
    }
  }
  CHECK(!kw::holds_exactly(DType::Float32, DType::Int32));
  CHECK(!kw::holds_exactly(DType::Float16, DType::BFloat16));
  CHECK(!kw::holds_exactly(DType::UInt64, DType::Int8));
}
