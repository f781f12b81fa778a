// An element function's loop over contiguous arrays, compiled for each instruction set with no compiler flag.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

// A fused multiply-add rounds differently, so an element's bits would depend on its place in the array. The AVX2 loop
// is compiled without that instruction. AVX-512 always has it, and only GCC can be told here not to use it.
#if defined(__x86_64__) && !defined(__CUDACC__)
// Attributes that compile a function, and all that it inlines, for AVX2 and F16C. They leave out the fused
// multiply-add, which rounds differently. It is defined only on x86-64, and not under nvcc.
#define KEYWAY_FOR_AVX2 [[gnu::target("avx2,f16c"), gnu::flatten]]
#if !defined(__clang__)
// Attributes that compile a function, and all that it inlines, for AVX-512 with no fused multiply-add. It is defined
// only on x86-64, and not under nvcc. Clang has it only if the build defines `KEYWAY_NO_FUSED_MULTIPLY_ADD`.
#define KEYWAY_FOR_AVX512 \
  [[gnu::target("avx512f,avx512vl,avx512bw,avx512dq"), gnu::optimize("fp-contract=off"), gnu::flatten]]
#elif defined(KEYWAY_NO_FUSED_MULTIPLY_ADD)
#define KEYWAY_FOR_AVX512 [[gnu::target("avx512f,avx512vl,avx512bw,avx512dq"), gnu::flatten]]
#endif
#endif

#if defined(__clang__) || defined(__CUDACC__)
// Put before a loop whose output is exactly an input or is apart from them all. It tells GCC that the iterations are
// independent, and is empty for Clang and nvcc.
#define KEYWAY_INDEPENDENT
#else
// Put before a loop whose output is exactly an input or is apart from them all. It tells GCC that the iterations are
// independent, and is empty for Clang and nvcc.
#define KEYWAY_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace keyway::detail {

enum class VectorLevel : uint8_t { Baseline, Avx2, Avx512 };

// Each function is a BlockKernel's `run`, whose context is an F.
template <class F, class Out, class... In>
class ArrayLoop {
 public:
  static auto for_level([[maybe_unused]] VectorLevel level) {
#ifdef KEYWAY_FOR_AVX512
    if (level == VectorLevel::Avx512) return avx512;
#endif
#ifdef KEYWAY_FOR_AVX2
    if (level != VectorLevel::Baseline) return avx2;
#endif
    return baseline;
  }

 private:
  using Inputs = std::index_sequence_for<In...>;

  template <size_t... I>
  [[gnu::always_inline]] static void map(const void* function, void* const* arrays, int64_t begin, int64_t count,
                                         std::index_sequence<I...> /*inputs*/) {
    map_arrays(*static_cast<const F*>(function), count, static_cast<Out*>(arrays[0]) + begin,
               (static_cast<const In*>(arrays[I + 1]) + begin)...);
  }
  [[gnu::always_inline]] static void map_arrays(const F function, int64_t count, Out* out, const In*... in) {
    KEYWAY_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) out[i] = function(in[i]...);
  }

  [[gnu::noinline]] static bool finish(const void* function, void* const* arrays, int64_t done, int64_t count) {
    map(function, arrays, done, count - done, Inputs());
    return true;
  }
  static bool baseline(const void* function, void* const* arrays, int64_t count) {
    return finish(function, arrays, 0, count);
  }

  // A loop with no remainder is one that GCC vectorizes even at -O2, and is quick to compile.
  template <size_t VectorBytes>
  [[gnu::always_inline]] static bool in_vectors(const void* function, void* const* arrays, int64_t count) {
    constexpr auto kLanes = static_cast<int64_t>(VectorBytes / std::min({sizeof(Out), sizeof(In)...}));
    const int64_t whole = count & -kLanes;
    map(function, arrays, 0, whole, Inputs());
    return whole == count || finish(function, arrays, whole, count);
  }

#ifdef KEYWAY_FOR_AVX2
  KEYWAY_FOR_AVX2 static bool avx2(const void* function, void* const* arrays, int64_t count) {
    return in_vectors<32>(function, arrays, count);
  }
#endif
#ifdef KEYWAY_FOR_AVX512
  KEYWAY_FOR_AVX512 static bool avx512(const void* function, void* const* arrays, int64_t count) {
    return in_vectors<64>(function, arrays, count);
  }
#endif
};

}  // namespace keyway::detail
