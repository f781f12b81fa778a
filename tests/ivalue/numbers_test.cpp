#include <cmath>
#include <limits>

#include "support/test.h"

using kw::BFloat16;
using kw::cast;
using kw::Half;

namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

// Every value, and just below, at and just above each midpoint between neighbours.
template <class T>
int count_rounding_faults(uint16_t infinity) {
  int faults = 0;
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const auto low = cast<double>(T{bits});
    const double step =
        next == infinity ? low - cast<double>(T{static_cast<uint16_t>(bits - 1)}) : cast<double>(T{next}) - low;
    const double middle = low + (step / 2);
    faults += cast<T>(low).bits != bits;
    faults += cast<T>(-low).bits != (bits | 0x8000U);
    faults += cast<T>(std::nextafter(middle, 0.0)).bits != bits;
    faults += cast<T>(middle).bits != (bits % 2 == 0 ? bits : next);
    faults += cast<T>(std::nextafter(middle, kInf)).bits != next;
  }
  return faults;
}

}  // namespace

TEST_CASE("16-bit floats round to nearest and ties to even with no double rounding") {
  CHECK(cast<double>(Half{0x3c00}) == 1);
  CHECK(cast<double>(Half{0x0001}) == 0x1p-24);
  CHECK(cast<double>(Half{0x7bff}) == 65504);
  CHECK(cast<double>(BFloat16{0x3fc0}) == 1.5);
  CHECK(count_rounding_faults<Half>(0x7c00) == 0);
  CHECK(count_rounding_faults<BFloat16>(0x7f80) == 0);
}

TEST_CASE("16-bit floats keep infinity and NaN") {
  CHECK(cast<double>(cast<Half>(-kInf)) == -kInf);
  CHECK(cast<double>(cast<BFloat16>(1e300)) == kInf);
  CHECK(std::isnan(cast<float>(cast<Half>(std::nan("")))));
  CHECK(std::isnan(cast<float>(cast<BFloat16>(std::bit_cast<float>(0x7f800001U)))));
}

TEST_CASE("a float becomes an integer by truncating and saturating") {
  CHECK(cast<int8_t>(-2.9) == -2);
  CHECK(cast<int8_t>(1e9) == 127);
  CHECK(cast<uint8_t>(-1.0F) == 0);
  CHECK(cast<int64_t>(0x1p63) == std::numeric_limits<int64_t>::max());
  CHECK(cast<int64_t>(-kInf) == std::numeric_limits<int64_t>::min());
  CHECK(cast<int32_t>(std::nan("")) == 0);
  CHECK(cast<bool>(kw::Complex<float>{0, 1}));
}

TEST_CASE("each dtype has its own name and the size of its element type") {
  for (const DType dtype : arithmetic_dtypes()) {
    CHECK(kw::parse_dtype(kw::to_string(dtype)) == dtype);
    kw::visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
      CHECK(kw::kDTypeOf<T> == dtype);
      CHECK(kw::element_size(dtype) == sizeof(T));
    });
  }
  CHECK(!kw::parse_dtype("float"));
}

TEST_CASE("a Scalar keeps its kind and knows which dtypes can stand for it") {
  CHECK(kw::Scalar(true).dtype() == DType::Bool);
  CHECK(kw::Scalar(uint8_t{3}).dtype() == DType::Int64);
  CHECK(kw::to_string(kw::Scalar(2.0F)) == "2.0");
  CHECK(kw::to_string(kw::Scalar(std::complex<double>(1, -2))) == "1.0-2.0j");
  KEYWAY_REFUSES(kw::Scalar(~uint64_t{0}), InvalidArgument, "18446744073709551615");
  CHECK(kw::Scalar(255).fits(DType::UInt8));
  CHECK(!kw::Scalar(256).fits(DType::UInt8));
  CHECK(!kw::Scalar(1.5).fits(DType::Int32));
  CHECK(!kw::Scalar(0x1p63).fits(DType::Int64));
  CHECK(!kw::Scalar(1e5).fits(DType::Float16));
  CHECK(kw::Scalar(kInf).fits(DType::Float16));
  CHECK(!kw::Scalar(std::complex<double>(0, 1)).fits(DType::Float64));
}
