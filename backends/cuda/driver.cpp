#include "driver.h"

#include <dlfcn.h>

#include "devices.h"

namespace keyway::cuda {

const Driver* find_driver() {
  // Counting the GPUs makes the runtime load the driver.
  static void* const kLibrary = gpu_count() != 0 ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) : nullptr;
  if (kLibrary == nullptr) return nullptr;
  static const Driver kDriver{
      .get_context = reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(kLibrary, "cuCtxGetCurrent")),
      .set_context = reinterpret_cast<decltype(&cuCtxSetCurrent)>(dlsym(kLibrary, "cuCtxSetCurrent")),
      .get_device = reinterpret_cast<decltype(&cuDeviceGet)>(dlsym(kLibrary, "cuDeviceGet")),
      .retain_primary_context =
          reinterpret_cast<decltype(&cuDevicePrimaryCtxRetain)>(dlsym(kLibrary, "cuDevicePrimaryCtxRetain")),
      .allocate_pinned = reinterpret_cast<decltype(&cuMemHostAlloc)>(dlsym(kLibrary, "cuMemHostAlloc")),
      .free_pinned = reinterpret_cast<decltype(&cuMemFreeHost)>(dlsym(kLibrary, "cuMemFreeHost"))};
  return &kDriver;
}

}  // namespace keyway::cuda
