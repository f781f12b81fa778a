// The storage dtypes, against a statement of each format that shares no code with the conversions.
#include <keyway/autograd.h>
#include <keyway/shapes.h>
#include <keyway/sparse.h>

#include <cmath>

#include "backends/target.h"

namespace {

struct Format {
  // As if every pattern were finite. 128 is then the number after the last.
  double magnitude_of(int bits) const {
    const int exponent = bits >> mantissa_bits;
    const int mantissa = bits % (1 << mantissa_bits);
    return std::ldexp(exponent == 0 ? mantissa : mantissa + (1 << mantissa_bits),
                      std::max(exponent, 1) - bias - mantissa_bits);
  }
  double value_of(int bits) const {
    if (!has_negative_zero && bits == 0x80) return NAN;
    const double magnitude = magnitude_of(bits % 128);
    const double special = has_infinity && magnitude == 65536 ? INFINITY : NAN;
    return (bits >= 128 ? -1 : 1) * (magnitude > largest ? special : magnitude);
  }
  int bits_of(float value) const {
    int nearest = 0;
    for (int bits = 1; bits <= 128 && magnitude_of(bits - 1) <= largest; ++bits) {
      const double halfway = (magnitude_of(bits - 1) + magnitude_of(bits)) / 2;
      if (std::fabs(value) > halfway || (std::fabs(value) == halfway && bits % 2 == 0)) nearest = bits;
    }
    if (std::isnan(value)) nearest = nan;
    return std::signbit(value) && (has_negative_zero || nearest != 0) ? nearest | 0x80 : nearest;
  }

  DType dtype;
  int mantissa_bits;
  int bias;
  double largest;
  int nan;
  bool has_infinity;
  bool has_negative_zero;
};

constexpr Format kFormats[] = {{DType::Float8E4M3FN, 3, 7, 448, 0x7f, false, true},
                               {DType::Float8E5M2, 2, 15, 57344, 0x7e, true, true},
                               {DType::Float8E4M3FNUZ, 3, 8, 240, 0x80, false, false},
                               {DType::Float8E5M2FNUZ, 2, 16, 57344, 0x80, false, false}};

Tensor every_pattern(const Target& target, DType dtype) {
  return kw::view(target.put(counting({256}, DType::UInt8)), dtype);
}

Ints bits_in(const Tensor& x) { return values_of<int64_t>(kw::view(x, DType::UInt8)); }

// Each number of the format and each point halfway between two, with their neighbours, in both signs.
std::vector<float> edges_of(const Format& format) {
  std::vector<float> edges = {NAN, -NAN, INFINITY, -INFINITY, 3e38F, 1e-45F, -1e-45F};
  for (int bits = 0; bits < 128; ++bits) {
    for (const double exact :
         {format.magnitude_of(bits), (format.magnitude_of(bits) + format.magnitude_of(bits + 1)) / 2}) {
      const auto x = static_cast<float>(exact);
      for (const float near : {x, std::nextafter(x, 0.0F), std::nextafter(x, INFINITY)})
        edges.insert(edges.end(), {near, -near});
    }
  }
  return edges;
}

}  // namespace

TEST_CASE("every 8-bit float widens to its exact value") {
  for_each_target([](const Target& target) {
    for (const Format& format : kFormats) {
      for (const DType wide : {DType::Float32, DType::Float16, DType::BFloat16, DType::Float64, DType::Complex64}) {
        const Doubles values = values_of(kw::to(every_pattern(target, format.dtype), wide));
        for (int bits = 0; const double value : values) {
          const double wanted = format.value_of(bits++);
          CAPTURE(kw::concat(format.dtype, " ", wide), bits, value);
          REQUIRE((std::isnan(wanted) ? std::isnan(value)
                                      : value == wanted && std::signbit(value) == std::signbit(wanted)));
        }
      }
    }
  });
}

TEST_CASE("numbers round to the nearest 8-bit float by way of float32") {
  for_each_target([](const Target& target) {
    for (const Format& format : kFormats) {
      for (const DType source : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16, DType::Int32,
                                 DType::Bool, DType::Complex128, DType::Float8E5M2FNUZ, DType::Float8E4M3FN}) {
        if (source == format.dtype) continue;
        const Tensor given = target.make(edges_of(format), source);
        const Ints got = bits_in(kw::to(given, format.dtype));
        for (size_t i = 0; const float value : values_of<float>(given)) {
          CAPTURE(kw::concat(format.dtype, " ", source), value);
          const int ignored = std::isnan(value) && source != DType::Float32 ? 0x80 : 0;  // a NaN's sign may be lost
          REQUIRE((got[i++] | ignored) == (format.bits_of(value) | ignored));
        }
      }
    }
    // Just past halfway, but not once it is a float32.
    CHECK(values_of(kw::to(target.make<double>({1.0625 + 1e-12}), DType::Float8E4M3FN)) == Doubles{1});
  });
}

TEST_CASE("a storage dtype keeps every bit through strided copies") {
  for_each_target([](const Target& target) {
    for (const DType dtype : storage_dtypes()) {
      const Tensor square = kw::view(every_pattern(target, dtype), {16, 16});
      const Tensor spread = kw::slice(kw::zeros({16, 32}, square.options()), 1, 1, {}, 2);
      kw::copy_(spread, kw::transpose(square, 0, 1));
      CHECK(bits_in(kw::to(kw::contiguous(kw::transpose(spread, 0, 1)), kw::Device())) == bits_in(square));
    }
  });
}

TEST_CASE("fill_ and equal and printing take 8-bit floats") {
  for_each_target([](const Target& target) {
    for (const Format& format : kFormats) {
      const Tensor x = target.make<float>({0, 0, 0.013671875}, format.dtype);
      kw::fill_(kw::slice(x, 0, 0, 2), -1.5);
      CHECK(kw::to_string(x).ends_with("[-1.5, -1.5, 0.013671875]"));
      CHECK(kw::equal(x, target.make<double>({-1.5, -1.5, 0.013671875})));
      CHECK(kw::equal(kw::to(x, DType::Float8E5M2), x));
      CHECK(!kw::equal(x, target.make<int64_t>({-1, -1, 0})));
      CHECK(kw::equal(target.make<float>({0}, format.dtype), target.make<float>({-0.0F}, format.dtype)));
      KEYWAY_REFUSES(kw::fill_(x, 1e5), InvalidArgument, "not a value of");
      if (!format.has_infinity) KEYWAY_REFUSES(kw::fill_(x, INFINITY), InvalidArgument, "not a value of");
      CHECK(!kw::equal(kw::fill_(x, NAN), x));
    }
  });
}

TEST_CASE("arithmetic refuses a storage dtype and says to convert it") {
  for_each_target([](const Target& target) {
    const Tensor wide = target.make<float>({1, 2});
    for (const DType dtype : storage_dtypes()) {
      const Tensor x = kw::zeros({2}, wide.options().dtype(dtype));
      const std::string_view name = kw::to_string(dtype);
      KEYWAY_REFUSES(kw::square(x), TypeMismatch, name, "convert");
      KEYWAY_REFUSES(kw::pow(2, x), TypeMismatch, "pow", name, "convert");
      KEYWAY_REFUSES(kw::add(wide, x), TypeMismatch, "add", name, "convert");
      KEYWAY_REFUSES(kw::call("core::mul_", {x, 2}), TypeMismatch, "mul", name, "convert");
      KEYWAY_REFUSES(kw::square_out(wide, x), TypeMismatch, name, "convert");  // which may be a composite of pow
      KEYWAY_REFUSES(kw::pow_out(wide, 3, x), TypeMismatch, "pow", name, "convert");
      KEYWAY_REFUSES(kw::sum_to_size(x, {}), TypeMismatch, "sum_to_size", name, "convert");
      KEYWAY_REFUSES(kw::to_sparse(x), TypeMismatch, "to_sparse", name, "convert");
      KEYWAY_REFUSES(kw::requires_grad(x), TypeMismatch, name);
      if (kw::is_convertible(dtype)) {
        const Tensor tracked = kw::requires_grad(wide);
        KEYWAY_REFUSES(kw::grad(kw::to(kw::to(tracked, dtype), wide.dtype()), {tracked}, wide), NoKernel, name);
        continue;
      }
      KEYWAY_REFUSES(kw::to(x, DType::Float32), TypeMismatch, name, "view.dtype");
      KEYWAY_REFUSES(kw::copy_(x, wide), TypeMismatch, name, "view.dtype");
      KEYWAY_REFUSES(kw::fill_(x, 1), TypeMismatch, name, "view.dtype");
      KEYWAY_REFUSES(kw::equal(x, x), TypeMismatch, name, "view.dtype");
      CHECK(kw::to_string(kw::view(target.make<uint8_t>({0x0f, 0xa1}), dtype)).ends_with("[0x0f, 0xa1]"));
    }
  });
}
