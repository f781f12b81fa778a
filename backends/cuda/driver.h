// The few functions of CUDA's driver API that the plugin uses beside the runtime API.
#pragma once

#include <cuda.h>

namespace keyway::cuda {

struct Driver {
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuDeviceGet) get_device;
  decltype(&cuDevicePrimaryCtxRetain) retain_primary_context;
  decltype(&cuMemHostAlloc) allocate_pinned;
  decltype(&cuMemFreeHost) free_pinned;
};

// The functions of the driver that the runtime has loaded, or null if it has loaded none. They are looked up and not
// linked, so that the plugin loads on a host with no driver.
const Driver* find_driver();

}  // namespace keyway::cuda
