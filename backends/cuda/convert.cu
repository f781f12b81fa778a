#include <keyway/core_kernels.h>

#include <keyway/cuda_loops.cuh>

#include "kernels.h"

namespace keyway::cuda {
namespace {

// From any dtype with arithmetic. An 8-bit float comes by way of float.
template <class T>
struct Convert {
  using Loaded = std::conditional_t<Float8Number<T>, float, T>;
  static constexpr DType kLoaded = kDTypeOf<Loaded>;

  KEYWAY_HOST_DEVICE void operator()(int64_t thread, int64_t threads) const {
    for (int64_t index = thread; index < plan.numel; index += threads) {
      const auto at = plan.locate(index);
      *reinterpret_cast<T*>(plan.data[0] + at.bytes[0]) = cast<T>(plan.template load<Loaded>(1, at));
    }
  }
  detail::LaunchPlan<2> plan;
};

// From an 8-bit float on the device to any dtype with arithmetic.
template <class From>
struct Widen {
  static constexpr DType kLoaded = kDTypeOf<From>;

  KEYWAY_HOST_DEVICE void operator()(int64_t thread, int64_t threads) const {
    for (int64_t index = thread; index < plan.numel; index += threads) {
      const auto at = plan.locate(index);
      const auto value = cast<float>(*reinterpret_cast<const From*>(plan.data[1] + at.bytes[1]));
      detail::AnyElement::store(plan.data[0] + at.bytes[0], plan.dtypes[0], value);
    }
  }
  detail::LaunchPlan<2> plan;
};

template <class Body>
void run(const Tensor& to, const Tensor& from) {
  const cudaStream_t stream = current_stream(to.device().index());
  detail::for_each_launch(LoopPlan({to, from}), {to.dtype(), Body::kLoaded}, [&](const detail::LaunchPlan<2>& part) {
    detail::launch(Body{part}, detail::blocks_for(part.numel), stream);
  });
}

template <template <class> class Body>
void run_for_float8(DType dtype, const Tensor& to, const Tensor& from) {
  visit_dtypes<Float8E4M3FN, Float8E5M2, Float8E4M3FNUZ, Float8E5M2FNUZ>(
      dtype, [&]<class T>(std::type_identity<T>) { run<Body<T>>(to, from); });
}

}  // namespace

void convert(const Tensor& to, const Tensor& from) {
  if (is_storage_dtype(to.dtype()) && to.dtype() == from.dtype())
    return convert(detail::as_bytes(to), detail::as_bytes(from));
  if (is_storage_dtype(from.dtype()) && !from.device().is_cpu()) {
    if (is_storage_dtype(to.dtype())) return convert(to, detail::widened(from));
    return run_for_float8<Widen>(from.dtype(), to, from);
  }
  if (is_storage_dtype(to.dtype())) return run_for_float8<Convert>(to.dtype(), to, from);
  visit_dtype(to.dtype(), [&]<class T>(std::type_identity<T>) { run<Convert<T>>(to, from); });
}

}  // namespace keyway::cuda
