// The element types of a byte that hold floats, and how four of them convert to and from float. They are named for
// their bits of exponent and mantissa. "FN" has no infinity, and "FNUZ" has no -0 either.
#pragma once

#include <keyway/macros.h>

#include <concepts>
#include <cstdint>
#include <cstring>

namespace keyway {

// An 8-bit float with 4 bits of exponent, 3 of mantissa, and no infinity. It has no arithmetic: `cast<float>` it to
// compute.
struct Float8E4M3FN {
  // The encoded number.
  uint8_t bits;
};
// An 8-bit float with 5 bits of exponent and 2 of mantissa, which has infinities. It has no arithmetic: `cast<float>`
// it to compute.
struct Float8E5M2 {
  // The encoded number.
  uint8_t bits;
};
// An 8-bit float with 4 bits of exponent, 3 of mantissa, no infinity and no -0. Its only NaN has the bits that -0
// would. It has no arithmetic: `cast<float>` it to compute.
struct Float8E4M3FNUZ {
  // The encoded number.
  uint8_t bits;
};
// An 8-bit float with 5 bits of exponent, 2 of mantissa, no infinity and no -0. Its only NaN has the bits that -0
// would. It has no arithmetic: `cast<float>` it to compute.
struct Float8E5M2FNUZ {
  // The encoded number.
  uint8_t bits;
};

// A power of two, as 8 bits of exponent. Keyway moves it but never reads it as a number.
struct Float8E8M0FNU {
  // The encoded exponent.
  uint8_t bits;
};
// A pair of 4-bit floats in one byte. Keyway moves it but never reads it as numbers.
struct Float4E2M1FNx2 {
  // The two encoded numbers.
  uint8_t bits;
};

// One of the four 8-bit floats that cast() converts.
template <class T>
concept Float8Number = std::same_as<T, Float8E4M3FN> || std::same_as<T, Float8E5M2> ||
                       std::same_as<T, Float8E4M3FNUZ> || std::same_as<T, Float8E5M2FNUZ>;

namespace detail {

// std::bit_cast is host-only.
template <class To, class From>
KEYWAY_HOST_DEVICE inline To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Drops the low `dropped` bits, rounding to nearest and ties to even.
KEYWAY_HOST_DEVICE inline uint32_t round_off(uint32_t bits, uint32_t dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
}

template <Float8Number T>
struct Float8Format {
  static constexpr bool kHasInfinity = std::same_as<T, Float8E5M2>;
  static constexpr bool kUnsignedZero = std::same_as<T, Float8E4M3FNUZ> || std::same_as<T, Float8E5M2FNUZ>;
  static constexpr uint32_t kMantissaBits = std::same_as<T, Float8E4M3FN> || std::same_as<T, Float8E4M3FNUZ> ? 3 : 2;
  static constexpr uint32_t kBias = (kMantissaBits == 3 ? 7 : 15) + (kUnsignedZero ? 1 : 0);
  // The bits of the largest finite number. Rounding past it gives the next: infinity, or else NaN.
  static constexpr uint32_t kLargest = kHasInfinity ? 0x7b : kUnsignedZero ? 0x7f : 0x7e;
  static constexpr uint32_t kNaN = kHasInfinity ? 0x7e : kLargest + 1;

  // In the bits of a float: what turns one bias into the other, and the gap between subnormal numbers.
  static constexpr uint32_t kRebias = (127 - kBias) << 23U;
  static constexpr uint32_t kLeast = (127 + 1 - kBias - kMantissaBits) << 23U;
};

// These two have no branch, so that loops over them are vectorized.

template <Float8Number T>
KEYWAY_HOST_DEVICE inline float widen(T value) {
  using Format = Float8Format<T>;
  const uint32_t bits = value.bits;
  const uint32_t magnitude = bits & 0x7fU;
  const uint32_t normal = (magnitude << (23 - Format::kMantissaBits)) + Format::kRebias;
  const auto subnormal =
      same_bits<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * same_bits<float>(+Format::kLeast));
  uint32_t wide = magnitude < (1U << Format::kMantissaBits) ? subnormal : normal;
  wide = (Format::kUnsignedZero ? bits == Format::kNaN : magnitude > Format::kLargest) ? 0x7fc00000U : wide;
  if constexpr (Format::kHasInfinity) wide = magnitude == Format::kLargest + 1 ? 0x7f800000U : wide;
  return same_bits<float>(wide | ((bits & 0x80U) << 24U));
}

template <Float8Number To>
KEYWAY_HOST_DEVICE inline To narrow(float value) {
  using Format = Float8Format<To>;
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffffU;
  // Floats just above this one are as far apart as To's subnormal numbers, so the addition rounds for us.
  constexpr uint32_t kAnchor = Format::kLeast + (23U << 23U);
  const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(magnitude) + same_bits<float>(kAnchor)) - kAnchor;
  const uint32_t normal = round_off(magnitude - Format::kRebias, 23 - Format::kMantissaBits);
  uint32_t result = magnitude < Format::kRebias + (1U << 23U) ? subnormal : normal;
  result = result > Format::kLargest ? Format::kLargest + 1 : result;
  if constexpr (Format::kHasInfinity) result = magnitude > 0x7f800000U ? Format::kNaN : result;
  const uint32_t sign = Format::kUnsignedZero && result == 0 ? 0 : (bits >> 24U) & 0x80U;
  return To{static_cast<uint8_t>(result | sign)};
}

}  // namespace detail
}  // namespace keyway
