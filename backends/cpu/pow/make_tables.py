"""Writes pow_tables.h and pow_tables_avx512.h, the constants of the vector pow. With --check it only compares.

Everything is computed to 80 decimal digits and then rounded to nearest. It needs only the standard library.
"""

import argparse
import struct
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal, getcontext
from fractions import Fraction
from pathlib import Path

getcontext().prec = 80
LN2 = Decimal(2).ln()
DOUBLE, SINGLE = 53, 24  # binary digits


def to_multiple(value: Decimal, power: int) -> Decimal:
    """The nearest multiple of 2^power."""
    return (value / Decimal(2) ** power).to_integral_value() * Decimal(2) ** power


def to_digits(value: Decimal, digits: int) -> Decimal:
    if value == 0:
        return value
    exponent = int((abs(value).ln() / LN2 + Decimal("1e-70")).to_integral_value("ROUND_FLOOR"))
    return to_multiple(value, exponent - digits + 1)


def pi() -> Decimal:
    """By Machin's formula."""
    series = [
        sum((Decimal(-1) ** k / ((2 * k + 1) * Decimal(n) ** (2 * k + 1)) for k in range(60)), Decimal(0))
        for n in (5, 239)
    ]
    return 16 * series[0] - 4 * series[1]


def cos(x: Decimal) -> Decimal:
    term = total = Decimal(1)
    for k in range(1, 50):
        term *= -x * x / ((2 * k - 1) * 2 * k)
        total += term
    return total


def fit(function: Callable[[Decimal], Decimal], low: Decimal, high: Decimal, count: int) -> list[Decimal]:
    """The polynomial through `function` at Chebyshev's nodes, which is nearly minimax. Highest power first."""
    nodes = [(low + high) / 2 + (high - low) / 2 * cos(pi() * (2 * k + 1) / (2 * count)) for k in range(count)]
    total = [Decimal(0)] * count
    for node in nodes:
        product = [function(node)]
        for other in nodes:
            if other != node:
                product = [
                    (a - other * b) / (node - other)
                    for a, b in zip([*product, Decimal(0)], [Decimal(0), *product], strict=True)
                ]
        total = [a + b for a, b in zip(total, product, strict=True)]
    return total


def log2_ratio(square: Decimal) -> Decimal:
    s = square.sqrt()
    return ((1 + s) / (1 - s)).ln() / LN2 / s


def exp2_slope(r: Decimal) -> Decimal:
    return LN2 if abs(r) < Decimal("1e-40") else ((r * LN2).exp() - 1) / r


def log_remainder(r: Decimal) -> Decimal:
    return ((1 + r).ln() - r + r * r / 2) / r**3


class Header:
    """The text of one header, whose numbers have `digits` binary digits."""

    def __init__(self, digits: int) -> None:
        self.digits = digits
        self.type = "double" if digits == DOUBLE else "float"

    def literal(self, value: Decimal) -> str:
        significand, exponent = float(to_digits(value, self.digits)).hex().split("p")
        return f"{significand.rstrip('0').rstrip('.')}p{exponent}{'F' if self.digits == SINGLE else ''}"

    def number(self, name: str, value: Decimal) -> str:
        return f"inline constexpr {self.type} {name} = {self.literal(value)};"

    def array(self, name: str, values: Sequence[Decimal]) -> str:
        rows = (", ".join(map(self.literal, values[i : i + 4])) for i in range(0, len(values), 4))
        alignment = "alignas(64) " if len(values) >= 16 else ""  # for a table that is loaded into registers
        body = ",\n    ".join(rows)
        return f"{alignment}inline constexpr {self.type} {name}[{len(values)}] = {{\n    {body}}};"

    def number_pair(self, name: str, value: Decimal, high: Decimal) -> str:
        return f"{self.number(f'{name}High', high)}\n{self.number(f'{name}Low', value - high)}"

    def array_pair(self, name: str, values: Sequence[Decimal], shorten: Callable[[Decimal], Decimal]) -> str:
        lows = [value - shorten(value) for value in values]
        return f"{self.array(f'{name}High', [shorten(value) for value in values])}\n{self.array(f'{name}Low', lows)}"

    def steps(self, count: int, step_high: Decimal) -> str:
        powers = [(LN2 * i / count).exp() for i in range(count)]
        return f"""// ln 2 / {count}, with a high part short enough that its multiples are exact; and its reciprocal.
{self.number_pair("kStep", LN2 / count, step_high)}
{self.number("kStepsPerUnit", count / LN2)}
// 2^(i / {count})
{self.array_pair("kExp", powers, lambda value: to_digits(value, self.digits))}"""


def double_tables() -> str:
    out = Header(DOUBLE)
    half = Decimal("0.5")
    centres = [(1 + Decimal(i) / 16) / (1 if i < 8 else 2) for i in range(16)]
    return f"""// The constants of the vector pow. make_tables.py writes this file.
#pragma once

// clang-format off
namespace keyway::cpu {{

// float32. Near-minimax fits, highest power first.
// log2((1 + s) / (1 - s)) / s as a polynomial in s^2, for |s| <= 3 - 2 sqrt 2. Relative error 2^-36.
{out.array("kLog2Fit", fit(log2_ratio, Decimal(0), Decimal("0.17159") ** 2, 5))}
// 2^r for |r| <= 1/2. Relative error 2^-32.
{out.array("kExp2Fit", [*fit(exp2_slope, -half, half, 7), Decimal(1)])}

// float64. Taylor series, highest power first.
// (2 atanh(u / 2) - u) / u^3 in u^2, for |u| <= 1/32.
inline constexpr double kLogSeries[] = {{1.0 / 11264, 1.0 / 2304, 1.0 / 448, 1.0 / 80, 1.0 / 12}};
// (e^r - 1 - r) / r^2, for |r| <= ln 2 / 32.
inline constexpr double kExpSeries[] = {{1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2}};

// Each of the rest is a sum of a high and a low part.

// The high parts of ln 2 and ln c are multiples of 2^-42, so that k ln 2 + ln c is exact for every exponent k.
{out.number_pair("kLn2", LN2, to_multiple(LN2, -42))}
// ln c, where c is 1 + i/16 for i < 8 and half of that for the rest.
{out.array_pair("kLn", [c.ln() for c in centres], lambda value: to_multiple(value, -42))}

{out.steps(16, to_multiple(LN2 / 16, -42))}

}}  // namespace keyway::cpu
// clang-format on
"""


def float_of(bits: int) -> Fraction:
    return Fraction(struct.unpack("<f", struct.pack("<I", bits))[0])


def short_inverse(first: int, last: int) -> tuple[Fraction, Fraction]:
    """For the floats m with bits from `first` to `last`: the least bound on r = m * inverse - 1, and that inverse.

    r is a multiple of the product of the two numbers' last places, so it is exact if it is under 2^24 of those.
    """
    low, high = float_of(first), float_of(last)
    if low <= 1 <= high:  # so that the logarithm of 1 is exactly 0
        return max(1 - low, high - 1), Fraction(1)
    place = float_of(first + 1) - low
    inverses = (Fraction(numerator, 256) for numerator in range(128, 512))
    bounds = ((max(abs(low * inverse - 1), abs(high * inverse - 1)), inverse) for inverse in inverses)
    return min((bound, inverse) for bound, inverse in bounds if bound * inverse.denominator <= place * 2**SINGLE)


def single_tables() -> str:
    out = Header(SINGLE)
    first, width = 0x3F3E0000, 1 << 18
    choices = [short_inverse(first + i * width, first + (i + 1) * width - 1) for i in range(32)]
    reach = Decimal(float(max(bound for bound, _ in choices)))
    inverses = [Decimal(inverse.numerator) / inverse.denominator for _, inverse in choices]
    return f"""// The constants of the float pow for AVX-512. make_tables.py writes this file.
#pragma once

#include <cstdint>

// clang-format off
namespace keyway::cpu::single {{

// The significands from this float's up to twice that are cut into 32 intervals by their bits. 1 is inside one of them.
inline constexpr uint32_t kFirstSignificand = {first:#x};
// Near the reciprocal of each interval, and so short that r = m * kInverse - 1 is exact. |r| <= {reach:.4f}.
{out.array("kInverse", inverses)}
// (ln(1 + r) - r + r^2 / 2) / r^3, as a near-minimax fit with the highest power first.
{out.array("kLogFit", fit(log_remainder, -reach, reach, 4))}

// The rest are sums of a high and a low part. The high parts of the logarithms are multiples of 2^-16, so that their
// products with an exponent, and the sums of those, are exact.

// -ln kInverse
{out.array_pair("kLn", [0 - inverse.ln() for inverse in inverses], lambda value: to_multiple(value, -16))}
{out.number_pair("kLn2", LN2, to_multiple(LN2, -16))}
{out.steps(32, to_multiple(LN2 / 32, -16))}

}}  // namespace keyway::cpu::single
// clang-format on
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a header is not what this would write")
    check = parser.parse_args().check
    for name, text in (("pow_tables.h", double_tables()), ("pow_tables_avx512.h", single_tables())):
        path = Path(__file__).with_name(name)
        if not check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is not what {Path(__file__).name} writes. Change the script, and run it.")


if __name__ == "__main__":
    main()
