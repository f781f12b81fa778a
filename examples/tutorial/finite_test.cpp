#include <keyway/catch2.h>

namespace kw = keyway;

TEST_CASE("Finite names the operator that made a NaN, and only while it is included") {
  const kw::Tensor x = kw::tensor<float>({4, -4});
  {
    const kw::IncludeGuard on(kw::find_type_id("Finite"));
    CHECK_THAT(kw::square(x), kw::testing::CloseTo(kw::tensor<float>({16, 16})));
    KEYWAY_REFUSES(kw::pow(x, 0.5), BadKernel, "core::pow.Tensor_Scalar made a NaN");
  }
  CHECK_NOTHROW(kw::pow(x, 0.5));
}
