// The folds from which sums are made, for each instruction set. They add in the same order at every vector width.
#include <algorithm>
#include <array>
#include <utility>

#include "vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vector_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace keyway::cpu::HWY_NAMESPACE {

#if KEYWAY_VECTORS
namespace {

// Adds the upper half of the lanes to the lower, until one is left.
template <class D>
HWY_INLINE hn::TFromD<D> add_lanes(D /*tag*/, hn::Vec<D> value) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(value);
  } else {
    const hn::Half<D> half;
    return add_lanes(half, hn::Add(hn::LowerHalf(half, value), hn::UpperHalf(half, value)));
  }
}

template <class Stored, class T>
struct Folding {
  using L = Lanes<Stored, T>;
  using D = typename L::D;
  using V = typename L::V;

  // The vector at `index` of a group that has `length` elements. Missing ones are -0, which changes no sum.
  // Memory may be read up to `limit`.
  static HWY_INLINE V term(const Stored* group, int64_t index, int64_t length, const Stored* limit) {
    const int64_t left = length - index;
    if (left >= L::kCount) return L::load(group + index);
    const V nothing = hn::Set(D(), static_cast<T>(-0.0));
    if (left <= 0) return nothing;
    const V some =
        HWY_LIKELY(limit - (group + index) >= L::kCount) ? L::load(group + index) : load_last(group + index, left);
    return hn::IfThenElse(hn::FirstN(D(), static_cast<size_t>(left)), some, nothing);
  }
  static HWY_NOINLINE V load_last(const Stored* from, int64_t count) { return L::load_few(from, count); }

  // The terms First, First + Stride and so on, of 8. Those before Whole are whole vectors, and those after it missing.
  template <int64_t Whole, int64_t First = 0, int64_t Stride = 1>
  static HWY_INLINE V add_terms(const Stored* at, int64_t step, V last) {
    if constexpr (First + Stride < 8 && First + Stride <= Whole) {
      return hn::Add(add_terms<Whole, First, 2 * Stride>(at, step, last),
                     add_terms<Whole, First + Stride, 2 * Stride>(at, step, last));
    } else {
      return First < Whole ? L::load(at + (First * step)) : last;
    }
  }

  // The partial sums before `end`, each of which has at least Whole terms.
  template <int64_t Whole>
  static void fold_range(const Fold& fold, int64_t end) {
    const auto [to, from, limit, groups, length, step, count, to_one] = fold;
    for (int64_t number = 0; number < groups; ++number) {
      const Stored* group = static_cast<const Stored*>(from) + (number * length);
      T* sums = static_cast<T*>(to) + (to_one ? number : number * count);
      for (int64_t index = 0; index < end; index += L::kCount) {
        const V last = term(group, index + (Whole * step), Whole < 8 ? length : 0, static_cast<const Stored*>(limit));
        const V sum = add_terms<Whole>(group + index, step, last);
        if (to_one) {
          *sums = add_lanes(D(), sum);
        } else {
          Lanes<T>::store(sum, sums + index);
        }
      }
    }
  }

  // The last few partial sums of each group, which do not fill a vector.
  template <size_t... K>
  static void fold_rest(const Fold& fold, int64_t index, std::index_sequence<K...> /*terms*/) {
    for (int64_t number = 0; number < fold.groups; ++number) {
      const Stored* group = static_cast<const Stored*>(fold.from) + (number * fold.length);
      const V terms[] = {
          term(group, index + (int64_t{K} * fold.step), fold.length, static_cast<const Stored*>(fold.limit))...};
      const V even = hn::Add(hn::Add(terms[0], terms[4]), hn::Add(terms[2], terms[6]));
      const V odd = hn::Add(hn::Add(terms[1], terms[5]), hn::Add(terms[3], terms[7]));
      Lanes<T>::store_few(hn::Add(even, odd), static_cast<T*>(fold.to) + (number * fold.count) + index,
                          fold.count - index);
    }
  }

  static void run(const Fold& fold) {
    static constexpr auto kByTerms = []<int64_t... Whole>(std::integer_sequence<int64_t, Whole...>) {
      return std::array{fold_range<Whole>...};
    }(std::make_integer_sequence<int64_t, 9>());
    const int64_t end = fold.count & -L::kCount;
    const int64_t whole = fold.length < end ? 0 : std::min<int64_t>(((fold.length - end) / fold.step) + 1, 8);
    if (end != 0) kByTerms[static_cast<size_t>(whole)](fold, end);
    if (end != fold.count) fold_rest(fold, end, std::make_index_sequence<8>());
  }

  static constexpr Folder kFolder = {run, L::kCount};
};

}  // namespace

Folder find_folder(DType dtype) {
  switch (dtype) {
    case DType::Float16: return Folding<Half, float>::kFolder;
    case DType::BFloat16: return Folding<BFloat16, float>::kFolder;
    case DType::Float32: return Folding<float, float>::kFolder;
    case DType::Float64: return Folding<double, double>::kFolder;
    case DType::Int32: return Folding<int32_t, int64_t>::kFolder;
    case DType::Int64:
    case DType::UInt64: return Folding<int64_t, int64_t>::kFolder;
    default: return {};
  }
}
#else
Folder find_folder(DType /*dtype*/) { return {}; }
#endif

}  // namespace keyway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
