#include <cmath>

#include "backends/target.h"

TEST_CASE("equal finds one difference anywhere in every dtype") {
  for_each_target([](const Target& target) {
    for (const DType dtype : arithmetic_dtypes()) {
      for (const int64_t size : {1, 77, 2'200'003}) {
        CAPTURE(kw::to_string(dtype), size);
        const auto zeros = [&] {
          return kw::fill_(kw::empty({size}, kw::TensorOptions(dtype).device(target.device)), 0);
        };
        const Tensor a = zeros();
        const Tensor b = zeros();
        CHECK(kw::equal(a, b));
        for (const int64_t at : {int64_t{0}, size / 2, size - 1}) {
          const Tensor one = kw::as_strided(b, {}, {}, at);
          kw::fill_(one, kw::kind_of(dtype) == kw::DTypeKind::Complex ? kw::Scalar(std::complex<double>(0, 1)) : 1);
          CHECK(!kw::equal(a, b));
          kw::fill_(one, 0);
        }
      }
    }
  });
}

TEST_CASE("equal compares numbers and not bits") {
  for_each_target([](const Target& target) {
    for (const DType dtype : arithmetic_dtypes()) {
      if (kw::kind_of(dtype) < kw::DTypeKind::Floating) continue;
      for (const size_t size : {3U, 2048U}) {
        const auto all = [&](double value) { return target.make(Doubles(size, value), dtype); };
        const Tensor nan = all(NAN);
        CHECK(!kw::equal(nan, nan));
        CHECK(kw::equal(all(0.0), all(-0.0)));
        CHECK(kw::equal(all(INFINITY), all(INFINITY)));
        CHECK(!kw::equal(all(INFINITY), all(-INFINITY)));
      }
    }
  });
}

TEST_CASE("equal compares different dtypes exactly") {
  for_each_target([](const Target& target) {
    for (const DType a : arithmetic_dtypes()) {
      for (const DType b : arithmetic_dtypes()) {
        CHECK(kw::equal(target.make<int32_t>({0, 1, 1}, a), target.make<int32_t>({0, 1, 1}, b)));
        CHECK(!kw::equal(target.make<int32_t>({0, 1, 1}, a), target.make<int32_t>({0, 1, 0}, b)));
      }
    }
    const auto same = [&]<class A, class B>(A a, B b) { return kw::equal(target.make<A>({a}), target.make<B>({b})); };
    CHECK(!same(int64_t{16777217}, 16777216.0F));
    CHECK(!same(int32_t{16777217}, 16777216.0F));
    CHECK(!same((int64_t{1} << 53) + 1, 0x1p53));
    CHECK(!same(INT64_MAX, 0x1p63));
    CHECK(same(INT64_MIN, -0x1p63));
    CHECK(same(uint64_t{1} << 63U, 0x1p63F));
    CHECK(!same(~uint64_t{0}, 0x1p64));
    CHECK(!same(~uint64_t{0}, int8_t{-1}));
    CHECK(!same(uint8_t{255}, int8_t{-1}));
    CHECK(!same(0.1F, 0.1));
    CHECK(!same(int64_t{1}, std::complex<float>(1, 1)));
    CHECK(!kw::equal(target.make<int32_t>({1}, DType::Bool), target.make<int32_t>({2})));
  });
}

TEST_CASE("equal needs one shape and follows strides") {
  for_each_target([](const Target& target) {
    const auto count = [&](kw::ListRef<int64_t> sizes) { return target.put(counting(sizes)); };
    CHECK(!kw::equal(count({}), count({1})));
    CHECK(!kw::equal(count({0, 3}), count({3, 0})));
    CHECK(kw::equal(count({0, 3}), count({0, 3})));
    CHECK(kw::equal(count({}), counting({})));
    CHECK(kw::equal(counting({}), count({})));
    const Tensor grid = count({300, 300});
    const Tensor turned = kw::transpose(grid, 0, 1);
    CHECK(!kw::equal(grid, turned));
    CHECK(kw::equal(kw::copy_(count({300, 300}), turned), turned));
  });
}
