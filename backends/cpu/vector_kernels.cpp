// Highway compiles this file once for each instruction set, each into a namespace of its own. Plain loops in it are
// left to the compiler's vectorizer.
#include "vector_kernels.h"

#include <keyway/elements.h>

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vector_kernels.cpp"
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ALL_ATTAINABLE
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pow/vector_pow.h"
#include "pow/vector_pow_avx512.h"

HWY_BEFORE_NAMESPACE();
namespace keyway::cpu::HWY_NAMESPACE {
namespace {

// The portable path may have no fused multiply-add, so it uses the C library's pow.
constexpr bool kPortable = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;

template <class T>
bool square_block(const void* /*context*/, void* const* arrays, int64_t count) {
  auto* out = static_cast<T*>(arrays[0]);
  const auto* in = static_cast<const T*>(arrays[1]);
  for (int64_t i = 0; i < count; ++i) out[i] = elements::Square()(in[i]);
  return true;
}

// Square and multiply, on a group of lanes at once, for as many bits as the group's longest exponent has.
template <class T>
void pow_integers(T* out, const T* base, const T* exponent, int64_t count) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr int64_t kGroup = 4 * (HWY_MAX_BYTES / sizeof(T));
  int64_t done = 0;
  for (; done + kGroup <= count; done += kGroup) {
    Unsigned result[kGroup];
    Unsigned square[kGroup];
    Unsigned bits[kGroup];
    Unsigned any = 0;
    for (int64_t i = 0; i < kGroup; ++i) {
      const detail::IntegerPower<T, T> power(base[done + i], exponent[done + i]);
      square[i] = static_cast<Unsigned>(power.base);
      bits[i] = power.exponent;
      result[i] = (bits[i] & 1U) != 0 ? square[i] : Unsigned{1};
      any |= bits[i];
    }
    for (Unsigned bit = 2; bit != 0 && bit <= any; bit <<= 1U) {
      for (int64_t i = 0; i < kGroup; ++i) {
        square[i] = detail::wrapping_product(square[i], square[i]);
        result[i] = detail::wrapping_product(result[i], (bits[i] & bit) != 0 ? square[i] : Unsigned{1});
      }
    }
    std::memcpy(out + done, result, sizeof result);
  }
  for (; done < count; ++done) out[done] = elements::Pow()(base[done], exponent[done]);
}

template <class T>
bool pow_block(const void* /*context*/, void* const* arrays, int64_t count) {
  auto* out = static_cast<T*>(arrays[0]);
  const auto* base = static_cast<const T*>(arrays[1]);
  const auto* exponent = static_cast<const T*>(arrays[2]);
  if constexpr (std::floating_point<T> && !kPortable) {
    pow_floats(out, base, exponent, count);
  } else if constexpr (detail::Integer<T> && !kPortable) {
    pow_integers(out, base, exponent, count);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = elements::Pow()(base[i], exponent[i]);
  }
  return true;
}

template <class T>
bool equal_arrays(const T* a, const T* b, int64_t count) {
  if constexpr (std::integral<T>) {
    return std::memcmp(a, b, static_cast<size_t>(count) * sizeof(T)) == 0;
  } else if constexpr (ComplexNumber<T>) {
    return equal_arrays(&a->real, &b->real, 2 * count);
  } else {
    using Flag = hwy::UnsignedFromSize<sizeof(T)>;
    constexpr int64_t kGroup = 1024 / sizeof(T);
    int64_t done = 0;
    for (; done + kGroup <= count; done += kGroup) {
      Flag differs = 0;
      for (int64_t i = 0; i < kGroup; ++i)
        differs |= elements::Equal()(a[done + i], b[done + i]) ? Flag{0} : static_cast<Flag>(~Flag{0});
      if (differs != 0) return false;
    }
    return std::equal(a + done, a + count, b + done, elements::Equal());
  }
}

template <class T>
bool equal_block(const void* /*context*/, void* const* arrays, int64_t count) {
  return equal_arrays(static_cast<const T*>(arrays[0]), static_cast<const T*>(arrays[1]), count);
}

// Between float and a 16-bit float. Highway's bfloat16 truncates, so that one is left to cast().
template <class To, class From>
void convert_floats(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count) {
  int64_t done = 0;
  if (to_stride == sizeof(To) && from_stride == sizeof(From)) {
    const hn::ScalableTag<float> floats;
    const hn::Rebind<hwy::float16_t, decltype(floats)> halves;
    constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(floats));
    if constexpr (std::same_as<From, Half>) {
      for (; done + kLanes <= count; done += kLanes) {
        hn::StoreU(hn::PromoteTo(floats, hn::LoadU(halves, static_cast<const hwy::float16_t*>(from) + done)), floats,
                   static_cast<float*>(to) + done);
      }
    } else if constexpr (std::same_as<To, Half>) {
      for (; done + kLanes <= count; done += kLanes) {
        hn::StoreU(hn::DemoteTo(halves, hn::LoadU(floats, static_cast<const float*>(from) + done)), halves,
                   static_cast<hwy::float16_t*>(to) + done);
      }
    } else {
      for (; done < count; ++done) static_cast<To*>(to)[done] = cast<To>(static_cast<const From*>(from)[done]);
    }
  }
  if (done == count) return;
  find_converter(kDTypeOf<To>, kDTypeOf<From>)(static_cast<To*>(to) + done, to_stride,
                                               static_cast<const From*>(from) + done, from_stride, count - done);
}

Converter find_vector_converter(DType to, DType from) {
  if constexpr (!kPortable) {
    if (to == DType::Float32 && from == DType::Float16) return convert_floats<float, Half>;
    if (to == DType::Float32 && from == DType::BFloat16) return convert_floats<float, BFloat16>;
    if (to == DType::Float16 && from == DType::Float32) return convert_floats<Half, float>;
    if (to == DType::BFloat16 && from == DType::Float32) return convert_floats<BFloat16, float>;
  }
  return find_converter(to, from);
}

constexpr VectorKernels make_kernels() {
  VectorKernels kernels{.converters = find_vector_converter};
  for (size_t index = 0; index < kDTypeCount; ++index) {
    visit_dtype(static_cast<DType>(index), [&]<class T>(std::type_identity<T>) {
      kernels.equal[index] = equal_block<T>;
      if constexpr (!ShortFloat<T>) {
        kernels.square[index] = square_block<T>;
        kernels.pow[index] = pow_block<T>;
      }
    });
  }
  return kernels;
}

constexpr VectorKernels kKernels = make_kernels();

}  // namespace
}  // namespace keyway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
std::vector<keyway::cpu::InstructionSet> keyway::cpu::supported_instruction_sets() {
  [[maybe_unused]] const int64_t supported = hwy::SupportedTargets();
  std::vector<InstructionSet> sets;
#if HWY_TARGETS & HWY_AVX3
  if ((supported & HWY_AVX3) != 0) sets.push_back({"avx512", &N_AVX3::kKernels});
#endif
#if HWY_TARGETS & HWY_AVX2
  if ((supported & HWY_AVX2) != 0) sets.push_back({"avx2", &N_AVX2::kKernels});
#endif
#if HWY_TARGETS & HWY_NEON
  if ((supported & HWY_NEON) != 0) sets.push_back({"neon", &N_NEON::kKernels});
#endif
#if HWY_TARGETS & HWY_EMU128
  sets.push_back({"portable", &N_EMU128::kKernels});
#else
  sets.push_back({"portable", &N_SCALAR::kKernels});
#endif
  return sets;
}
#endif
