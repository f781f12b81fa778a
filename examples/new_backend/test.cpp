#include <keyway/catch2.h>

TEST_CASE("mychip agrees with the CPU") { keyway::testing::assert_checks("mychip"); }
