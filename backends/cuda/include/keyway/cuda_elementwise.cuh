// The CUDA kernels of an operator from <keyway/elementwise.h>, for .cu files.
#pragma once

#include <keyway/elementwise.h>

#include <keyway/cuda_loops.cuh>

namespace keyway::detail {

struct MapOnCuda {
  template <class... In, class... Rest>
  static void run(const Rest&... rest) {
    cuda::map_elements<In...>(rest...);
  }
};

}  // namespace keyway::detail

namespace keyway::cuda {

// Registers the CUDA kernel of every form of the elementwise operator that F describes, each with `options`, whether or
// not the CUDA plugin has been loaded yet. It does not define the operator: see <keyway/elementwise.h>. The element
// function must be KEYWAY_HOST_DEVICE.
template <class F>
void impl_elementwise(Library& library, KernelOptions options = {}, SourceLine where = SourceLine::here()) {
  library.together([&] {
    detail::Elementwise<F>::template add<detail::MapOnCuda>(library, library.foreign_backend("CUDA", true, where),
                                                            options, where);
  });
}

}  // namespace keyway::cuda
