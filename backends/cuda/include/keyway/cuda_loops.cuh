// The elementwise loop over CUDA tensors, for .cu files.
#pragma once

#include <keyway/cuda.h>
#include <keyway/elements.h>
#include <keyway/ops.h>

#include <keyway/cuda_launch.cuh>
#include <utility>

namespace keyway::detail {

// Any strides and dtypes. Operand 0 is the output.
template <class F, class... In>
struct StridedMap {
  KEYWAY_HOST_DEVICE void operator()(int64_t thread, int64_t threads) const {
    for (int64_t index = thread; index < plan.numel; index += threads) apply(index, std::index_sequence_for<In...>{});
  }
  template <size_t... I>
  KEYWAY_HOST_DEVICE void apply(int64_t index, std::index_sequence<I...> /*inputs*/) const {
    const auto at = plan.locate(index);
    AnyElement::store(plan.data[0] + at.bytes[0], plan.dtypes[0], function(plan.template load<In>(I + 1, at)...));
  }

  LaunchPlan<1 + sizeof...(In)> plan;
  F function;
};

template <class... In, class F>
void map_strided(const LoopPlan& plan, const F& function) {
  const cudaStream_t stream = cuda::current_stream(plan.device.index());
  for_each_launch(plan, {plan.dtypes[0], kDTypeOf<In>...}, [&](const LaunchPlan<1 + sizeof...(In)>& part) {
    launch(StridedMap<F, In...>{part, function}, blocks_for(part.numel), stream);
  });
}

// Arrays of one dtype, Stored, go to CUB. Small elements go in packs, so that no thread moves fewer than 4 bytes.
template <class Stored>
struct DenseMap {
  static constexpr size_t kLanes = sizeof(Stored) < 4 ? 4 / sizeof(Stored) : 1;
  // CUB 3.0 tunes each kernel for the size of its first call and keeps that, so it must never see a small one.
  static constexpr int64_t kLeast = int64_t{1} << 17;
  using T = Compute<Stored>;
  using P = Pack<Stored, kLanes>;

  template <class F>
  struct OverPacks {
    template <class... Packs>
    KEYWAY_HOST_DEVICE P operator()(Packs... in) const {
      P out;
      KEYWAY_UNROLL
      for (size_t i = 0; i < kLanes; ++i) out.items[i] = cast<Stored>(function(cast<T>(in.items[i])...));
      return out;
    }
    F function;
  };

  // A function of one array, whose other operands are constants.
  template <class F, size_t... I>
  struct WithConstants {
    KEYWAY_HOST_DEVICE T operator()(T x) const { return function((I == array ? x : constants[I])...); }
    F function;
    T constants[sizeof...(I)];
    size_t array;
  };

  // Does what it can of `plan`, and leaves the rest there.
  template <class F, size_t... I>
  static void run(LoopPlan& plan, const F& function, std::index_sequence<I...> /*inputs*/) {
    const auto arrays = (size_t{is_array_of<Stored, P>(plan, I + 1)} + ...);
    const auto constants = (size_t{plan.on_host[I + 1]} + ...);
    if (plan.numel < kLeast || !is_array_of<Stored, P>(plan, 0) || arrays + constants != sizeof...(I)) return;
    const int64_t packs = plan.numel / static_cast<int64_t>(kLanes);
    const auto transform = [&](const auto& each, auto... operands) {
      launch_transform(OverPacks<std::remove_cvref_t<decltype(each)>>{each}, packs,
                       cuda::current_stream(plan.device.index()), reinterpret_cast<P*>(plan.data[0]),
                       reinterpret_cast<const P*>(plan.data[operands])...);
      skip(plan, packs * static_cast<int64_t>(kLanes));
    };
    if (constants == 0) return transform(function, (I + 1)...);
    if constexpr (sizeof...(I) > 1) {
      if (arrays != 1) return;
      WithConstants<F, I...> bound{function, {}, 0};
      for (size_t i = 0; i < sizeof...(I); ++i) {
        if (plan.on_host[i + 1]) {
          read_host_constant(plan, i + 1, kDTypeOf<T>, &bound.constants[i]);
        } else {
          bound.array = i;
        }
      }
      transform(bound, bound.array + 1);
    }
  }
};

}  // namespace keyway::detail

namespace keyway::cuda {

// As keyway::map_elements, on the current stream. `function` is an object whose operator() is KEYWAY_HOST_DEVICE.
template <Element... In, class F, class... Inputs>
void map_elements(const TensorSpec& spec, const Tensor& out, const F& function, const Inputs&... inputs) {
  static_assert(sizeof...(In) == sizeof...(Inputs) && sizeof...(In) < kMaxOperands && sizeof...(In) > 0,
                "Give one type for each of 1 to 7 inputs.");
  using Out = decltype(function(In{}...));
  if (out.device().type().name() != "CUDA")
    fail(ErrorCode::DeviceMismatch, "A CUDA loop cannot run over tensors on ", out.device(), ".");
  if (out.numel() == 0) return;
  // A kernel converts once, so a result that must be rounded and then converted goes through a temporary.
  const bool twice = spec.dtype() != kDTypeOf<Out> && spec.dtype() != out.dtype();
  const Tensor target = twice ? Tensor::allocate(spec.geometry(), spec.dtype(), out.device()) : out;
  LoopPlan plan({target, inputs...});
  if constexpr ((std::same_as<In, Out> && ...) && !ShortFloat<Out>) {
    const auto each_input = std::index_sequence_for<In...>{};
    detail::DenseMap<Out>::run(plan, function, each_input);
    if constexpr (std::same_as<Out, float>) {
      detail::DenseMap<Half>::run(plan, function, each_input);
      detail::DenseMap<BFloat16>::run(plan, function, each_input);
    }
  }
  if (plan.numel != 0) detail::map_strided<In...>(plan, function);
  if (twice) copy_values(out, target);
}

}  // namespace keyway::cuda
