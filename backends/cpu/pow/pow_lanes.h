// What the vector forms of pow share: the loop over blocks, and the special values of C99 Annex F.
//
// Highway includes this once for each instruction set, which is what the guard allows.
#if defined(KEYWAY_POW_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEYWAY_POW_LANES_H
#undef KEYWAY_POW_LANES_H
#else
#define KEYWAY_POW_LANES_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace keyway::cpu::HWY_NAMESPACE {

// D is a Highway tag for some lanes of float or double.
template <class D>
struct PowLanes {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;

  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  // A number as the sum of two, for more digits than a lane has.
  struct Sum {
    // On Arm, GCC would compile an implicit constructor for another instruction set than that of V's.
    HWY_INLINE Sum() {}  // NOLINT(modernize-use-equals-default)
    HWY_INLINE Sum(V high, V low) : high(high), low(low) {}

    V high;
    V low;
  };

  static HWY_INLINE V all(T value) { return hn::Set(D(), value); }

  template <size_t N>
  static HWY_INLINE V polynomial(V x, const T (&coefficients)[N]) {
    V sum = all(coefficients[0]);
    for (size_t i = 1; i < N; ++i) sum = hn::MulAdd(sum, x, all(coefficients[i]));
    return sum;
  }

  // x^y for finite x and y, given `magnitude`, which is |x|^y in the lanes where x is not 0.
  static HWY_INLINE V with_signs_and_zeros(V x, V y, V magnitude) {
    const V half = hn::Mul(y, all(0.5));
    const auto whole = hn::Eq(hn::Round(y), y);
    const auto odd = hn::AndNot(hn::Eq(hn::Round(half), half), whole);
    const V of_zero = hn::IfThenElse(hn::Lt(y, all(0)), all(kInfinity), hn::IfThenElseZero(hn::Eq(y, all(0)), all(1)));
    V result = hn::IfThenElse(hn::Eq(x, all(0)), of_zero, magnitude);
    result = hn::IfThenElse(odd, hn::CopySignToAbs(result, x), result);
    return hn::IfThenElse(hn::AndNot(whole, hn::Lt(x, all(0))), all(std::numeric_limits<T>::quiet_NaN()), result);
  }

  // x^y for any x and y. `magnitude` is |x|^y, and need be right only where both are finite.
  static HWY_INLINE V with_special_values(V x, V y, V magnitude) {
    const V size = hn::Abs(x);
    const auto infinite_x = hn::Eq(size, all(kInfinity));
    const auto infinite_y = hn::Eq(hn::Abs(y), all(kInfinity));
    const auto shrinks = hn::Xor(hn::Gt(size, all(1)), hn::Gt(y, all(0)));
    const auto one = hn::Or(hn::Or(hn::Eq(y, all(0)), hn::Eq(x, all(1))), hn::And(infinite_y, hn::Eq(size, all(1))));

    // An infinite base is a zero of the same sign, with the opposite exponent.
    const V result = with_signs_and_zeros(
        hn::IfThenElse(infinite_x, hn::CopySignToAbs(all(0), x), x), hn::IfThenElse(infinite_x, hn::Neg(y), y),
        hn::IfThenElse(infinite_y, hn::IfThenZeroElse(shrinks, all(kInfinity)), magnitude));
    return hn::IfThenElse(
        one, all(1),
        hn::IfThenElse(hn::And(hn::Eq(x, x), hn::Eq(y, y)), result, all(std::numeric_limits<T>::quiet_NaN())));
  }

  static HWY_INLINE bool all_ordinary(V x, V y) {
    const auto finite = hn::And(hn::Lt(x, all(kInfinity)), hn::Lt(hn::Abs(y), all(kInfinity)));
    return hn::AllTrue(D(), hn::And(finite, hn::Ge(x, all(std::numeric_limits<T>::min()))));
  }
};

// What kinds of base a block has. It is Any unless every operand is finite.
enum class Bases : uint8_t { Positive, SignedOrZero, Any };  // only the last may have subnormal ones

// Finds what kinds of base a block has. `count` must be a whole number of vectors.
template <class T>
HWY_INLINE Bases classify(const T* base, const T* exponent, int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(tag));
  const auto least_normal = hn::Set(tag, std::numeric_limits<T>::min());
  const auto one = hn::Set(tag, 1);
  auto least = one;
  auto zeros = hn::Zero(tag);  // until an infinity or a NaN comes
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto x = hn::LoadU(tag, base + i);
    const auto y = hn::LoadU(tag, exponent + i);
    least = hn::Min(least, x);
    zeros = hn::Or(zeros, hn::Or(hn::Sub(x, x), hn::Sub(y, y)));
  }
  if (!hn::AllTrue(tag, hn::Eq(zeros, hn::Zero(tag)))) return Bases::Any;
  if (hn::AllTrue(tag, hn::Ge(least, least_normal))) return Bases::Positive;
  auto subnormal = hn::Zero(tag);  // the bits of every base that is not normal
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto size = hn::Abs(hn::LoadU(tag, base + i));
    subnormal = hn::Or(subnormal, hn::IfThenElseZero(hn::Lt(size, least_normal), size));
  }
  const hn::RebindToUnsigned<decltype(tag)> bits;
  return hn::AllTrue(bits, hn::Eq(hn::BitCast(bits, subnormal), hn::Zero(bits))) ? Bases::SignedOrZero : Bases::Any;
}

// Each of two passes has a short chain of dependent instructions, so the processor overlaps many vectors.
template <class Math, Bases Kind, class T>
HWY_INLINE void pow_in_two_passes(T* out, const T* base, const T* exponent, int64_t count) {
  typename Math::Sum logs[Math::kBlock / Math::kLanes];
  auto* log = logs;
  for (int64_t i = 0; i < count; i += Math::kLanes) {
    const auto x = Math::load(base + i);
    // A zero's lane is replaced in the end. Until then it is 1, so that it cannot underflow, which is slow.
    *log++ = Math::logarithm(
        Kind == Bases::Positive ? x : hn::IfThenElse(hn::Eq(x, Math::all(0)), Math::all(1), hn::Abs(x)));
  }
  log = logs;
  for (int64_t i = 0; i < count; i += Math::kLanes) {
    const auto y = Math::load(exponent + i);
    const auto magnitude = Math::exponential(*log++, y);
    Math::store(Kind == Bases::Positive ? magnitude : Math::with_signs_and_zeros(Math::load(base + i), y, magnitude),
                out + i);
  }
}

// Math computes x^y for elements of type T as `exponential(logarithm(x), y)`. It has a PowLanes' members, and:
//
//   kLanes, kBlock                     how many elements a vector has, and a block
//   V load(const T*), store(V, T*)
//   Sum logarithm(V x)                 for normal x > 0
//   V exponential(Sum, V y)            for finite y
//   apply(out, base, exponent, count)  the whole of pow, for up to one vector of any operands
//
// `out` may be an input.
template <class Math, class T>
void pow_in_blocks(T* out, const T* base, const T* exponent, int64_t count) {
  constexpr auto kVector = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
  for (int64_t size = 0; count != 0; count -= size, out += size, base += size, exponent += size) {
    size = count < kVector ? count : std::min(Math::kBlock, count & -kVector);
    const Bases bases = size < kVector ? Bases::Any : classify(base, exponent, size);
    if (bases == Bases::Positive) {
      pow_in_two_passes<Math, Bases::Positive>(out, base, exponent, size);
    } else if (bases == Bases::SignedOrZero) {
      pow_in_two_passes<Math, Bases::SignedOrZero>(out, base, exponent, size);
    } else {
      for (int64_t i = 0; i < size; i += Math::kLanes)
        Math::apply(out + i, base + i, exponent + i, std::min(Math::kLanes, size - i));
    }
  }
}

}  // namespace keyway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
