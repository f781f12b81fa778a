#include <keyway/catch2.h>

namespace kw = keyway;

TEST_CASE("row_means gives known values") {
  const kw::Tensor x = kw::tensor<float>({1, 2, 3, 4, 5, 9}, {2, 3});
  CHECK_THAT(kw::call_unboxed<"stats::row_means">(x), kw::testing::CloseTo(kw::tensor<float>({2, 6})));
  KEYWAY_REFUSES(kw::call_unboxed<"stats::row_means">(kw::empty({4})), InvalidArgument, "must be a matrix");
}

TEST_CASE("row_means passes the check") { kw::testing::assert_checks("cpu", "stats::*"); }
