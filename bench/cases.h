// What every side of the benchmark shares: the way a case is timed, the data, and the cases for kernels.
#pragma once

#include <benchmark/benchmark.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace bench {

inline constexpr int64_t kInCache = 16384;
inline constexpr int64_t kSide = 4096;
inline constexpr int64_t kLarge = kSide * kSide;

// `prepare` returns the work, which does `items` things. Results and memory are hidden from the optimizer.
template <class Prepare>
benchmark::internal::Benchmark* add(const std::string& name, int64_t items, Prepare prepare) {
  const auto run = [=](benchmark::State& state) {
    auto work = prepare();
    for ([[maybe_unused]] auto each : state) {
      auto result = work();
      benchmark::DoNotOptimize(result);
    }
    state.SetItemsProcessed(state.iterations() * items);
  };
  return benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime();
}

inline int run_all(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}

inline int64_t sum(const int64_t& a, const int64_t& b, int64_t k) { return a + b + k; }

// The floor for any call.
inline auto pointer_call() {
  return [function = &sum, a = int64_t{1}, b = int64_t{2}]() mutable {
    benchmark::DoNotOptimize(function);
    return function(a, b, 1);
  };
}

// Evenly spread over [low, high) in no order. numpy_side.py has the same formula.
inline std::vector<double> spread(int64_t count, double low, double high) {
  std::vector<double> values(static_cast<size_t>(count));
  const double step = std::sqrt(2 + high);
  for (size_t i = 0; i < values.size(); ++i) {
    const double turns = static_cast<double>(i + 1) * step;
    values[i] = low + ((high - low) * (turns - std::floor(turns)));
  }
  return values;
}

// Side has a tensor library's functions, under Keyway's names.
template <class Side>
void add_kernel_cases() {
  const auto bases = [](int64_t count, const char* dtype = "float32") {
    return Side::make(spread(count, 0.5, 4), dtype);
  };
  const auto exponents = [](int64_t count, const char* dtype = "float32") {
    return Side::make(spread(count, -3, 3), dtype);
  };
  const auto add_pow = [](const std::string& name, int64_t count, auto make_x, auto make_y) {
    add(name, count, [=] { return [x = make_x(), y = make_y(), out = make_x()] { return Side::pow_out(x, y, out); }; });
  };

  add("square_1", 1, [=] { return [x = bases(1)] { return Side::square(x); }; });
  add("square_out_1", 1, [=] { return [x = bases(1), out = bases(1)] { return Side::square_out(x, out); }; });
  add("pow_1", 1, [=] { return [x = bases(1), y = exponents(1)] { return Side::pow(x, y); }; });
  add("equal_1", 1, [=] { return [x = bases(1), y = bases(1)] { return Side::equal(x, y); }; });
  for (const char* dtype : {"float32", "float64", "float16", "bfloat16"}) {
    add_pow(
        std::string("pow_") + dtype, kInCache, [=] { return bases(kInCache, dtype); },
        [=] { return exponents(kInCache, dtype); });
  }
  add_pow(
      "pow_int32", kInCache, [] { return Side::make(spread(kInCache, -9, 9), "int32"); },
      [] { return Side::make(spread(kInCache, 0, 20), "int32"); });
  for (int shift = 10; shift <= 22; shift += 2) {
    const int64_t count = int64_t{1} << shift;
    add_pow(
        "sweep_pow_" + std::to_string(shift), count, [=] { return bases(count); }, [=] { return exponents(count); });
  }
  for (const auto& [name, size] : {std::pair("cache", kInCache), {"large", kLarge}}) {
    const int64_t count = size;
    add(std::string("square_") + name, count,
        [=] { return [x = bases(count), out = bases(count)] { return Side::square_out(x, out); }; });
    add(std::string("equal_") + name, count,
        [=] { return [x = bases(count), y = bases(count)] { return Side::equal(x, y); }; });
  }
  add("square_allocated", kLarge, [=] { return [x = bases(kLarge)] { return Side::square(x); }; });
  add("square_transposed", kLarge, [=] {
    return [x = Side::as_strided(bases(kLarge), {kSide, kSide}, {1, kSide}),
            out = Side::as_strided(bases(kLarge), {kSide, kSide}, {kSide, 1})] { return Side::square_out(x, out); };
  });
}

}  // namespace bench
