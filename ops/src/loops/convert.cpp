// The loops that move elements between strides and dtypes.
#include <keyway/loops.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "loops/tiled_loop.h"

namespace keyway {
namespace {

using detail::load_element;

template <class To, class From>
void convert(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count) {
  if (to_stride == sizeof(To) && from_stride == sizeof(From)) {
    if constexpr (std::same_as<To, From> && !std::same_as<From, bool>) {
      std::memmove(to, from, static_cast<size_t>(count) * sizeof(To));
    } else {
      for (int64_t i = 0; i < count; ++i)
        static_cast<To*>(to)[i] = cast<To>(load_element<From>(static_cast<const From*>(from) + i));
    }
  } else if (to_stride == sizeof(To) && from_stride == 0) {
    std::fill_n(static_cast<To*>(to), count, cast<To>(load_element<From>(from)));
  } else {
    for (int64_t i = 0; i < count; ++i) {
      *reinterpret_cast<To*>(static_cast<std::byte*>(to) + (i * to_stride)) =
          cast<To>(load_element<From>(static_cast<const std::byte*>(from) + (i * from_stride)));
    }
  }
}

// Everything passes through float on its way to or from an 8-bit float, so two converters make any of the others.
[[gnu::noinline]] void convert_through_float(void* to, int64_t to_stride, const void* from, int64_t from_stride,
                                             int64_t count, DType to_dtype, DType from_dtype) {
  constexpr int64_t kChunk = 1024;
  const Converter widen = find_converter(DType::Float32, from_dtype);
  const Converter narrow = find_converter(to_dtype, DType::Float32);
  for (int64_t done = 0; done < count; done += kChunk) {
    alignas(64) float floats[kChunk];
    const int64_t size = std::min(kChunk, count - done);
    widen(floats, sizeof(float), static_cast<const std::byte*>(from) + (done * from_stride), from_stride, size);
    narrow(static_cast<std::byte*>(to) + (done * to_stride), to_stride, floats, sizeof(float), size);
  }
}

template <class To, class From>
constexpr Converter converter_for() {
  if constexpr (detail::Inconvertible<To> || detail::Inconvertible<From>) {
    return nullptr;
  } else if constexpr ((Float8Number<To> || Float8Number<From>) && !std::same_as<To, float> &&
                       !std::same_as<From, float>) {
    return [](void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count) {
      convert_through_float(to, to_stride, from, from_stride, count, kDTypeOf<To>, kDTypeOf<From>);
    };
  } else {
    return convert<To, From>;
  }
}

constexpr auto kConverters = detail::table_of_converters(
    []<class To, class From>(std::type_identity<To>, std::type_identity<From>) { return converter_for<To, From>(); });

constinit std::atomic<detail::VectorLevel> chosen_level{detail::VectorLevel::Baseline};
constinit std::atomic<Converter (*)(DType, DType)> vector_converters{nullptr};

}  // namespace

void detail::use_vectors(VectorLevel level, Converter (*converters)(DType to, DType from)) noexcept {
  chosen_level = level;
  vector_converters = converters;
}

detail::VectorLevel detail::vector_level() noexcept { return chosen_level.load(std::memory_order_relaxed); }

void detail::check_convertible(DType to, DType from) {
  if (!is_convertible(std::max(to, from))) fail_no_arithmetic(std::max(to, from));
}

Converter find_converter(DType to, DType from) {
  if (to == from && is_storage_dtype(to)) to = from = DType::UInt8;  // which keeps every bit, even of a NaN
  detail::check_convertible(to, from);
  const Converter baseline = kConverters[static_cast<size_t>(to)][static_cast<size_t>(from)];
  const auto find_faster = vector_converters.load(std::memory_order_relaxed);
  const Converter faster = find_faster != nullptr ? find_faster(to, from) : nullptr;
  return faster != nullptr ? faster : baseline;
}

}  // namespace keyway
