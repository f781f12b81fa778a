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

HWY_BEFORE_NAMESPACE();
namespace keyway::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// D is a Highway tag for some lanes of float or double.
template <class D>
struct PowLanes {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;

  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  // A number as the sum of two, for more digits than a lane has.
  struct Sum {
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

  // `magnitude` is |x|^y in the lanes where both are finite and x is not 0.
  static HWY_INLINE V with_special_values(V x, V y, V magnitude) {
    const V size = hn::Abs(x);
    const V half = hn::Mul(y, all(0.5));
    const auto whole = hn::Eq(hn::Round(y), y);
    const auto odd = hn::AndNot(hn::Eq(hn::Round(half), half), whole);
    const auto extreme_x = hn::Or(hn::Eq(size, all(0)), hn::Eq(size, all(kInfinity)));
    const auto extreme_y = hn::Eq(hn::Abs(y), all(kInfinity));
    const auto shrinks = hn::Xor(hn::Gt(size, all(1)), hn::Gt(y, all(0)));
    const auto defined =
        hn::And(hn::And(hn::Eq(x, x), hn::Eq(y, y)), hn::Or(hn::Or(whole, extreme_x), hn::Gt(x, all(0))));
    const auto one = hn::Or(hn::Or(hn::Eq(y, all(0)), hn::Eq(x, all(1))), hn::And(extreme_y, hn::Eq(size, all(1))));

    V result = hn::IfThenElse(hn::Or(extreme_x, extreme_y), hn::IfThenZeroElse(shrinks, all(kInfinity)), magnitude);
    result = hn::IfThenElse(odd, hn::CopySign(result, x), result);
    result = hn::IfThenElse(defined, result, all(std::numeric_limits<T>::quiet_NaN()));
    return hn::IfThenElse(one, all(1), result);
  }

  static HWY_INLINE bool all_ordinary(V x, V y) {
    const auto finite = hn::And(hn::Lt(x, all(kInfinity)), hn::Lt(hn::Abs(y), all(kInfinity)));
    return hn::AllTrue(D(), hn::And(finite, hn::Ge(x, all(std::numeric_limits<T>::min()))));
  }
};

// Whether each base is positive and normal, and each operand finite.
template <class T>
HWY_INLINE bool is_ordinary_block(const T* base, const T* exponent, int64_t count) {
  const hn::ScalableTag<T> tag;
  auto least = hn::Set(tag, 1);
  auto zeros = hn::Zero(tag);  // until an infinity or a NaN comes
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::MaxLanes(tag))) {
    const auto x = hn::LoadU(tag, base + i);
    const auto y = hn::LoadU(tag, exponent + i);
    least = hn::Min(least, x);
    zeros = hn::Or(zeros, hn::Or(hn::Sub(x, x), hn::Sub(y, y)));
  }
  return hn::AllTrue(tag,
                     hn::And(hn::Eq(zeros, hn::Zero(tag)), hn::Ge(least, hn::Set(tag, std::numeric_limits<T>::min()))));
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
  for (int64_t start = 0; start < count; start += Math::kBlock) {
    const int64_t end = std::min(start + Math::kBlock, count);
    if (end - start < Math::kBlock || !is_ordinary_block(base + start, exponent + start, Math::kBlock)) {
      for (int64_t i = start; i < end; i += Math::kLanes)
        Math::apply(out + i, base + i, exponent + i, std::min(Math::kLanes, end - i));
      continue;
    }
    // Each of two passes has a short chain of dependent instructions, so the processor overlaps many vectors.
    typename Math::Sum logs[Math::kBlock / Math::kLanes];
    for (int64_t i = 0; i < Math::kBlock; i += Math::kLanes)
      logs[i / Math::kLanes] = Math::logarithm(Math::load(base + start + i));
    for (int64_t i = 0; i < Math::kBlock; i += Math::kLanes)
      Math::store(Math::exponential(logs[i / Math::kLanes], Math::load(exponent + start + i)), out + start + i);
  }
}

}  // namespace keyway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
