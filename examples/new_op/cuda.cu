#include <keyway/cuda_elementwise.cuh>

#include "function.h"

void myop_plugin::register_cuda(keyway::Library& lib) { keyway::cuda::impl_elementwise<Function>(lib); }
