#include <keyway/catch2.h>

TEST_CASE("toy agrees with the CPU, and squares some cases itself") {
  keyway::testing::assert_checks("toy");
  CHECK(keyway::run_checks("toy", {.only = "square_"}).rows.at(0).native > 0);
}
