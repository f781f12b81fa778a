// Converters for the common dtypes, for each instruction set. Plain loops here are left to the compiler's vectorizer.
#include <algorithm>
#include <array>
#include <cstring>

#include "vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vector_convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lanes.h"

HWY_BEFORE_NAMESPACE();
namespace keyway::cpu::HWY_NAMESPACE {

#if KEYWAY_VECTORS
namespace {

// How many elements go through a buffer at a time.
constexpr int64_t kChunk = 256;

template <class To, class From>
HWY_NOINLINE void convert_arrays(To* to, const From* from, int64_t count) {
  constexpr bool kToOrFromFloat = std::same_as<To, float> || std::same_as<From, float>;
  int64_t done = 0;
  if constexpr ((ShortFloat<To> || ShortFloat<From>) && kToOrFromFloat) {
#pragma GCC unroll 4
    for (; done + Lanes<float>::kCount <= count; done += Lanes<float>::kCount)
      Lanes<To>::store(Lanes<From>::load(from + done), to + done);
#pragma GCC unroll 1
    for (; done < count; ++done) to[done] = cast<To>(from[done]);
  } else if constexpr (ShortFloat<To> || ShortFloat<From>) {
    for (float floats[kChunk]; done < count; done += kChunk) {
      const int64_t size = std::min(kChunk, count - done);
      if constexpr (ShortFloat<From> || sizeof(From) <= 2) {
        convert_arrays(floats, from + done, size);
      } else {
        for (int64_t i = 0; i < size; ++i) floats[i] = detail::round_to_odd(from[done + i]);
      }
      convert_arrays(to + done, floats, size);
    }
  } else {
    for (; done < count; ++done) to[done] = cast<To>(detail::load_element<From>(from + done));
  }
}

template <class T>
HWY_INLINE void fill(void* to, T value, int64_t count) {
  using Bits [[gnu::may_alias]] = T;
  int64_t done = 0;
#if HWY_ARCH_X86_64
  // Past the second-level cache a string store is faster, since it does not read the lines that it overwrites.
  constexpr int64_t kPerWord = 8 / sizeof(T);
  if (count * int64_t{sizeof(T)} >= (int64_t{1} << 19)) {
    void* place = to;
    int64_t words = count / kPerWord;
    done = words * kPerWord;
    asm volatile("rep stosq" : "+D"(place), "+c"(words) : "a"(~uint64_t{0} / static_cast<T>(~T{0}) * value) : "memory");
  }
#endif
#pragma GCC unroll 4
  for (; done < count; ++done) static_cast<Bits*>(to)[done] = value;
}

// Copies elements that are of the size of T. Strides are in bytes.
template <class T>
HWY_NOINLINE void move(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count) {
  using Bits [[gnu::may_alias]] = T;
  auto* out = static_cast<Bits*>(to);
  const auto* in = static_cast<const Bits*>(from);
  if (to_stride == sizeof(T) && from_stride == sizeof(T)) {
    std::memmove(to, from, static_cast<size_t>(count) * sizeof(T));
  } else if (to_stride == sizeof(T) && from_stride == 0) {
    fill<T>(to, *in, count);
  } else if (to_stride == sizeof(T) && from_stride == 2 * sizeof(T)) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) out[i] = in[2 * i];
  } else if (from_stride == 0) {
    const T value = *in;
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) std::memcpy(static_cast<std::byte*>(to) + (i * to_stride), &value, sizeof(T));
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(static_cast<std::byte*>(to) + (i * to_stride),
                  static_cast<const std::byte*>(from) + (i * from_stride), sizeof(T));
    }
  }
}

template <class T>
constexpr Converter kMove = move<hwy::UnsignedFromSize<sizeof(T)>>;

// Strided elements are packed before they are converted, or spread after.
template <class To, class From>
void convert(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count) {
  if (from_stride == 0 && count != 0) {
    const To value = cast<To>(detail::load_element<From>(from));
    return count == 1 ? void(*static_cast<To*>(to) = value) : kMove<To>(to, to_stride, &value, 0, count);
  }
  const bool packs = from_stride != sizeof(From);
  const bool spreads = to_stride != sizeof(To);
  const int64_t chunk = packs || spreads ? kChunk : count;
  for (int64_t done = 0; done < count; done += chunk) {
    const int64_t size = std::min(chunk, count - done);
    const void* in = static_cast<const std::byte*>(from) + (done * from_stride);
    void* out = static_cast<std::byte*>(to) + (done * to_stride);
    HWY_ALIGN From packed[kChunk];
    HWY_ALIGN To converted[kChunk];
    if (packs) kMove<From>(packed, sizeof(From), in, from_stride, size);
    convert_arrays(spreads ? converted : static_cast<To*>(out), packs ? packed : static_cast<const From*>(in), size);
    if (spreads) kMove<To>(out, to_stride, converted, sizeof(To), size);
  }
}

template <class T>
constexpr bool kCommon = (ShortFloat<T> || std::is_arithmetic_v<T>) && (sizeof(T) == 1 || !std::unsigned_integral<T>);

template <class To, class From>
constexpr Converter converter_for() {
  if constexpr (std::same_as<To, From> && !ComplexNumber<To> && !std::same_as<To, bool>) {
    return kMove<To>;
  } else if constexpr ((kCommon<To> && kCommon<From>) || (Float8Number<To> && std::same_as<From, float>) ||
                       (Float8Number<From> && std::same_as<To, float>)) {
    return convert<To, From>;
  } else {
    return nullptr;
  }
}

constexpr auto kConverters = detail::table_of_converters(
    []<class To, class From>(std::type_identity<To>, std::type_identity<From>) { return converter_for<To, From>(); });

}  // namespace

Converter find_vector_converter(DType to, DType from) {
  return kConverters[static_cast<size_t>(to)][static_cast<size_t>(from)];
}
#else
Converter find_vector_converter(DType /*to*/, DType /*from*/) { return nullptr; }
#endif

}  // namespace keyway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
