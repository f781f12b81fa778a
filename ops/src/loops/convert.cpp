// The loops that move elements between strides and dtypes.
#include <keyway/loops.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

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

constexpr auto kConverters = [] {
  std::array<std::array<Converter, kDTypeCount>, kDTypeCount> table{};
  for (size_t to = 0; to < kDTypeCount; ++to) {
    for (size_t from = 0; from < kDTypeCount; ++from) {
      table[to][from] = visit_dtype(static_cast<DType>(to), [&]<class To>(std::type_identity<To>) {
        return visit_dtype(static_cast<DType>(from),
                           []<class From>(std::type_identity<From>) -> Converter { return convert<To, From>; });
      });
    }
  }
  return table;
}();

constinit std::atomic<detail::VectorLevel> chosen_level{detail::VectorLevel::Baseline};
constinit std::atomic<Converter (*)(DType, DType)> vector_converters{nullptr};

}  // namespace

void detail::use_vectors(VectorLevel level, Converter (*converters)(DType to, DType from)) noexcept {
  chosen_level = level;
  vector_converters = converters;
}

detail::VectorLevel detail::vector_level() noexcept { return chosen_level.load(std::memory_order_relaxed); }

Converter find_converter(DType to, DType from) {
  const Converter baseline = kConverters.at(static_cast<size_t>(to)).at(static_cast<size_t>(from));
  const auto find_faster = vector_converters.load(std::memory_order_relaxed);
  const Converter faster = find_faster != nullptr ? find_faster(to, from) : nullptr;
  return faster != nullptr ? faster : baseline;
}

}  // namespace keyway
