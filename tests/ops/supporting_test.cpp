// The operators that need only a backend's allocate and copy.
#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

void on_each_device(kw::FunctionRef<void(kw::Device)> body) {
  kw::Library lib("test");
  lib.backend("plain", hidden::kOneDevice);
  lib.backend("multi", hidden::kSeveralDevices);
  for (const char* device : {"cpu", "plain", "multi:1"}) {
    CAPTURE(device);
    body(device);
  }
  CHECK(hidden::live_blocks == 0);
}

}  // namespace

TEST_CASE("copy_ broadcasts and converts and touches only its own elements") {
  on_each_device([](kw::Device to) {
    for (const char* from : {"cpu", "plain", "multi:0"}) {
      const Tensor whole = kw::to(counting({2, 4}), to);
      const Tensor source = kw::to(kw::tensor<int8_t>({-1, -2}), kw::Device(from));
      kw::copy_(kw::as_strided(whole, {2, 2}, {4, 1}, 1), source);
      CHECK(values_of(whole) == Doubles{0, -1, -2, 3, 4, -1, -2, 7});
      kw::copy_(kw::as_strided(whole, {2}, {7}), source);
      CHECK(values_of(whole) == Doubles{-1, -1, -2, 3, 4, -1, -2, -2});
    }
  });
}

TEST_CASE("copy_ reads an overlapping source first") {
  on_each_device([](kw::Device device) {
    const Tensor x = kw::to(counting({2, 2}), device);
    kw::copy_(x, kw::transpose(x, 0, 1));
    CHECK(values_of(x) == Doubles{0, 2, 1, 3});
    kw::copy_(kw::as_strided(x, {3}, {1}, 1), kw::as_strided(x, {3}, {1}, 0));
    CHECK(values_of(x) == Doubles{0, 0, 2, 1});
  });
}

TEST_CASE("copy_ refuses what it cannot do") {
  KEYWAY_REFUSES(kw::copy_(on("cpu", {2}), on("cpu", {3})), ShapeMismatch, "[3]", "[2]");
  KEYWAY_REFUSES(kw::copy_(on("cpu"), on("meta")), InvalidArgument, "no values");
  KEYWAY_REFUSES(kw::copy_(kw::expand(on("cpu", {1}), {2}), on("cpu")), InvalidArgument, "overlap");
}

TEST_CASE("to changes only what it is asked to") {
  on_each_device([](kw::Device device) {
    const Tensor x = kw::to(kw::transpose(counting({2, 3}, DType::Int16), 0, 1), device);
    CHECK(kw::to(x, device).is_same(x));
    const Tensor wide = kw::to(x, DType::Float64);
    CHECK(wide.device() == device);
    CHECK(wide.strides().to_vector() == Ints{1, 3});
    CHECK(values_of(wide) == Doubles{0, 3, 1, 4, 2, 5});
    CHECK(kw::describe(kw::to(x, kw::Device("meta"))) == "int16[3, 2] on meta");
  });
}

TEST_CASE("fill_ sets every dtype and refuses a value that does not fit") {
  on_each_device([](kw::Device device) {
    for (const DType dtype : arithmetic_dtypes()) {
      CHECK(values_of(kw::fill_(kw::empty({3}, kw::TensorOptions(dtype).device(device)), 1)) == Doubles{1, 1, 1});
    }
  });
  KEYWAY_REFUSES(kw::fill_(kw::empty({1}, DType::UInt8), 256), InvalidArgument, "256", "uint8");
}

TEST_CASE("resize_as_ keeps the bytes and the views on any backend") {
  on_each_device([](kw::Device device) {
    const Tensor x = kw::to(counting({4}), device);
    const Tensor view = kw::as_strided(x, {2}, {1}, 2);
    CHECK(kw::resize_as_(x, on(device, {50, 2})).is_same(x));
    CHECK(x.sizes().to_vector() == Ints{50, 2});
    CHECK(values_of(view) == Doubles{2, 3});
    kw::fill_(x, 7);
    CHECK(values_of(view) == Doubles{7, 7});
    KEYWAY_REFUSES(kw::resize_(x, {-1}), InvalidArgument, "negative");
    CHECK(kw::resize_(x, {1}).numel() == 1);
  });
}

TEST_CASE("views share storage on any backend") {
  on_each_device([](kw::Device device) {
    const Tensor x = kw::to(counting({2, 3}), device);
    CHECK(values_of(kw::transpose(x, -1, 0)) == Doubles{0, 3, 1, 4, 2, 5});
    CHECK(values_of(kw::expand(kw::as_strided(x, {2, 1}, {3, 1}, 1), {-1, 2})) == Doubles{1, 1, 4, 4});
    kw::fill_(kw::as_strided(x, {2}, {3}), 9);
    CHECK(values_of(x) == Doubles{9, 1, 2, 9, 4, 5});
  });
  KEYWAY_REFUSES(kw::transpose(on("cpu"), 0, 1), InvalidArgument, "no dimension 1");
  KEYWAY_REFUSES(kw::expand(on("cpu"), {3}), ShapeMismatch, "[2]", "[3]");
  KEYWAY_REFUSES(kw::expand(on("cpu"), {-1, 2}), InvalidArgument, "negative");
  KEYWAY_REFUSES(kw::tensor<float>({1, 2, 3}, {2, 2}), ShapeMismatch, "3 values");
}

TEST_CASE("a tensor prints its shortest digits and elides when large") {
  CHECK(kw::to_string(kw::tensor<float>({0.1F, -0.0F, 1e20F, 16777216}, {2, 2})) ==
        "float32[2, 2] on cpu\n[[0.1, -0.0],\n [1e+20, 16777216.0]]");
  CHECK(kw::to_string(kw::to(kw::tensor<float>({0.1F, 65504}), DType::Float16)) == "float16[2] on cpu\n[0.1, 65504.0]");
  CHECK(kw::to_string(kw::tensor<uint64_t>({~uint64_t{0}}, {})) == "uint64[] on cpu\n18446744073709551615");
  CHECK(kw::to_string(kw::tensor<std::complex<float>>({{1, -2}})) == "complex64[1] on cpu\n[1.0-2.0j]");
  CHECK(kw::to_string(counting({2000}, DType::Int32)) == "int32[2000] on cpu\n[0, 1, 2, ..., 1997, 1998, 1999]");
  CHECK(kw::to_string(on("meta")) == "float32[2] on meta");
  CHECK(kw::to_string(kw::expand(counting({1}), Ints(40, 2))).size() < 100'000);
}
