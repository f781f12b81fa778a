// The constants of the vector pow. make_tables.py writes this file.
#pragma once

// clang-format off
namespace keyway::cpu {

// float32. Near-minimax fits, highest power first.
// log2((1 + s) / (1 - s)) / s as a polynomial in s^2, for |s| <= 3 - 2 sqrt 2. Relative error 2^-36.
inline constexpr double kLog2Fit[5] = {
    0x1.5ce4b6bd8a4p-2, 0x1.a58dc057d83b5p-2, 0x1.27777f633b2dap-1, 0x1.ec709d139bfa3p-1,
    0x1.71547652bed2fp+1};
// 2^r for |r| <= 1/2. Relative error 2^-32.
inline constexpr double kExp2Fit[8] = {
    0x1.00a581594758ep-16, 0x1.443fffc90db59p-13, 0x1.5d879ead06a82p-10, 0x1.3b2a1b7152befp-7,
    0x1.c6b08d883dca1p-5, 0x1.ebfbe045f4d3cp-3, 0x1.62e42fefa39efp-1, 0x1p+0};

// float64. Taylor series, highest power first.
// (2 atanh(u / 2) - u) / u^3 in u^2, for |u| <= 1/32.
inline constexpr double kLogSeries[] = {1.0 / 11264, 1.0 / 2304, 1.0 / 448, 1.0 / 80, 1.0 / 12};
// (e^r - 1 - r) / r^2, for |r| <= ln 2 / 32.
inline constexpr double kExpSeries[] = {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2};

// Each of the rest is a sum of a high and a low part.

// The high parts of ln 2 and ln c are multiples of 2^-42, so that k ln 2 + ln c is exact for every exponent k.
inline constexpr double kLn2High = 0x1.62e42fefa38p-1;
inline constexpr double kLn2Low = 0x1.ef35793c7673p-45;
// ln c, where c is 1 + i/16 for i < 8 and half of that for the rest.
alignas(64) inline constexpr double kLnHigh[16] = {
    0x0p+0, 0x1.f0a30c0118p-5, 0x1.e27076e2bp-4, 0x1.5ff3070a7ap-3,
    0x1.c8ff7c79aap-3, 0x1.1675cababap-2, 0x1.4618bc21c6p-2, 0x1.739d7f6bbdp-2,
    -0x1.269621134ep-2, -0x1.f991c6cb3cp-3, -0x1.a93ed3c8aep-3, -0x1.5bf406b544p-3,
    -0x1.1178e8227ep-3, -0x1.9335e5d594p-4, -0x1.08598b59e4p-4, -0x1.0415d89e78p-5};
alignas(64) inline constexpr double kLnLow[16] = {
    0x0p+0, -0x1.d599e83368e91p-45, -0x1.a342c2af0003cp-45, -0x1.8586f183bebf2p-44,
    -0x1.7794f689f8434p-45, 0x1.8380e731f55c4p-44, -0x1.3d82f484c84ccp-46, 0x1.a7389314feb5p-52,
    0x1.1b61f10522625p-44, 0x1.90d04cd7cc834p-44, 0x1.8724350562169p-45, 0x1.27023eb68981cp-46,
    -0x1.1ef78ce2d07f2p-45, -0x1.3115c3abd47dap-45, 0x1.7e5dd7009902cp-46, 0x1.dddc7f461c516p-44};

// ln 2 / 16, with a high part short enough that its multiples are exact; and its reciprocal.
inline constexpr double kStepHigh = 0x1.62e42fefap-5;
inline constexpr double kStepLow = 0x1.cf79abc9e3b3ap-44;
inline constexpr double kStepsPerUnit = 0x1.71547652b82fep+4;
// 2^(i / 16)
alignas(64) inline constexpr double kExpHigh[16] = {
    0x1p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
    0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
    0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f09p+0,
    0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
alignas(64) inline constexpr double kExpLow[16] = {
    0x0p+0, 0x1.8a62e4adc610bp-54, -0x1.19041b9d78a76p-55, 0x1.9b07eb6c70573p-54,
    0x1.6f46ad23182e4p-55, 0x1.ada0911f09ebcp-55, 0x1.d4397afec42e2p-56, 0x1.6324c054647adp-54,
    -0x1.bdd3413b26456p-54, -0x1.41577ee04992fp-55, 0x1.6e9f156864b27p-54, 0x1.c7c46b071f2bep-56,
    0x1.7a1cd345dcc81p-54, 0x1.11065895048ddp-55, 0x1.2ed02d75b3707p-55, -0x1.e9c23179c2893p-54};

}  // namespace keyway::cpu
// clang-format on
