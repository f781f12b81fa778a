// The constants of the float pow for AVX-512. make_tables.py writes this file.
#pragma once

#include <cstdint>

// clang-format off
namespace keyway::cpu::single {

// The significands from this float's up to twice that are cut into 32 intervals by their bits. 1 is inside one of them.
inline constexpr uint32_t kFirstSignificand = 0x3f3e0000;
// Near the reciprocal of each interval, and so short that r = m * kInverse - 1 is exact. |r| <= 0.0198.
alignas(64) inline constexpr float kInverse[32] = {
    0x1.54p+0F, 0x1.5p+0F, 0x1.48p+0F, 0x1.4p+0F,
    0x1.3cp+0F, 0x1.34p+0F, 0x1.3p+0F, 0x1.28p+0F,
    0x1.24p+0F, 0x1.2p+0F, 0x1.1cp+0F, 0x1.14p+0F,
    0x1.1p+0F, 0x1.0cp+0F, 0x1.08p+0F, 0x1.04p+0F,
    0x1p+0F, 0x1.fp-1F, 0x1.ep-1F, 0x1.d4p-1F,
    0x1.c8p-1F, 0x1.b8p-1F, 0x1.bp-1F, 0x1.a4p-1F,
    0x1.98p-1F, 0x1.9p-1F, 0x1.88p-1F, 0x1.7cp-1F,
    0x1.74p-1F, 0x1.6cp-1F, 0x1.64p-1F, 0x1.5cp-1F};
// (ln(1 + r) - r + r^2 / 2) / r^3, as a near-minimax fit with the highest power first.
inline constexpr float kLogFit[4] = {
    -0x1.556ef8p-3F, 0x1.99b6e6p-3F, -0x1p-2F, 0x1.555556p-2F};

// The rest are sums of a high and a low part. The high parts of the logarithms are multiples of 2^-16, so that their
// products with an exponent, and the sums of those, are exact.

// -ln kInverse
alignas(64) inline constexpr float kLnHigh[32] = {
    -0x1.2294p-2F, -0x1.1674p-2F, -0x1.fb9p-3F, -0x1.c9p-3F,
    -0x1.af4p-3F, -0x1.7ab8p-3F, -0x1.5ffp-3F, -0x1.2958p-3F,
    -0x1.0d78p-3F, -0x1.e27p-4F, -0x1.a92p-4F, -0x1.342p-4F,
    -0x1.f0ap-5F, -0x1.774p-5F, -0x1.f84p-6F, -0x1.fcp-7F,
    0x0p+0F, 0x1.042p-5F, 0x1.086p-4F, 0x1.701p-4F,
    0x1.da7p-4F, 0x1.366p-3F, 0x1.5bf8p-3F, 0x1.95a8p-3F,
    0x1.d1p-3F, 0x1.f99p-3F, 0x1.1178p-2F, 0x1.315p-2F,
    0x1.4718p-2F, 0x1.5d5cp-2F, 0x1.741cp-2F, 0x1.8b64p-2F};
alignas(64) inline constexpr float kLnLow[32] = {
    -0x1.fbcf7ap-22F, -0x1.cababap-18F, -0x1.86d5e4p-19F, 0x1.070cacp-20F,
    0x1.b58bfap-18F, -0x1.20421cp-20F, -0x1.83853cp-18F, 0x1.683fp-18F,
    0x1.832f72p-23F, -0x1.db8abcp-22F, -0x1.b4e92cp-18F, 0x1.434f22p-19F,
    -0x1.86008cp-20F, -0x1.63d8ccp-19F, 0x1.64f188p-18F, -0x1.5161f8p-20F,
    0x0p+0F, -0x1.44ec32p-18F, -0x1.9d2988p-18F, -0x1.67a8aap-19F,
    0x1.3b1c22p-19F, -0x1.a7f538p-22F, -0x1.fca55ep-18F, -0x1.291848p-18F,
    0x1.bf932ap-18F, 0x1.c6cb3cp-19F, 0x1.d044fcp-19F, -0x1.c3c594p-19F,
    0x1.b84e38p-19F, -0x1.10535p-21F, 0x1.876c68p-18F, -0x1.95dd34p-20F};
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20F;
// ln 2 / 32, with a high part short enough that its multiples are exact; and its reciprocal.
inline constexpr float kStepHigh = 0x1.63p-6F;
inline constexpr float kStepLow = -0x1.bd0106p-18F;
inline constexpr float kStepsPerUnit = 0x1.715476p+5F;
// 2^(i / 32)
alignas(64) inline constexpr float kExpHigh[32] = {
    0x1p+0F, 0x1.059b0ep+0F, 0x1.0b5586p+0F, 0x1.11301ep+0F,
    0x1.172b84p+0F, 0x1.1d4874p+0F, 0x1.2387a6p+0F, 0x1.29e9ep+0F,
    0x1.306fep+0F, 0x1.371a74p+0F, 0x1.3dea64p+0F, 0x1.44e086p+0F,
    0x1.4bfdaep+0F, 0x1.5342b6p+0F, 0x1.5ab07ep+0F, 0x1.6247ecp+0F,
    0x1.6a09e6p+0F, 0x1.71f75ep+0F, 0x1.7a1148p+0F, 0x1.82589ap+0F,
    0x1.8ace54p+0F, 0x1.93737cp+0F, 0x1.9c4918p+0F, 0x1.a5503cp+0F,
    0x1.ae89fap+0F, 0x1.b7f77p+0F, 0x1.c199bep+0F, 0x1.cb720ep+0F,
    0x1.d5818ep+0F, 0x1.dfc974p+0F, 0x1.ea4afap+0F, 0x1.f50766p+0F};
alignas(64) inline constexpr float kExpLow[32] = {
    0x0p+0F, -0x1.9d4f52p-25F, 0x1.9f3122p-25F, -0x1.fdb496p-25F,
    -0x1.c15742p-27F, -0x1.d2e8cap-25F, 0x1.ceac48p-25F, -0x1.5c0424p-25F,
    0x1.4636e2p-25F, -0x1.18aac6p-25F, 0x1.824684p-25F, 0x1.8624b4p-30F,
    -0x1.593abcp-25F, -0x1.2c561p-25F, -0x1.5bd5ecp-27F, -0x1.f8b55p-25F,
    0x1.9fcef4p-26F, 0x1.1d8beep-25F, -0x1.829fdp-25F, -0x1.accc7cp-26F,
    0x1.15506ep-27F, -0x1.e64744p-25F, 0x1.51f848p-27F, -0x1.b83b54p-25F,
    -0x1.a94b14p-26F, -0x1.a09438p-25F, -0x1.3d56b2p-27F, -0x1.8837ccp-27F,
    -0x1.822dbcp-27F, -0x1.908c94p-25F, 0x1.52486cp-27F, -0x1.246ebp-26F};

}  // namespace keyway::cpu::single
// clang-format on
