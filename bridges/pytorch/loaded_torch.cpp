// Finds the functions of the stable ABI in the PyTorch that the process has loaded.
#include <dlfcn.h>

#include "stable_abi.h"

namespace keyway::pytorch {

// Python loads PyTorch's libraries with their symbols hidden from the rest of the process, so they are asked by name.
void* look_up(const char* name) {
  for (const char* library : {"libtorch_cpu.so", "libtorch_cuda.so"}) {
    void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (void* function = dlsym(handle != nullptr ? handle : RTLD_DEFAULT, name)) return function;
  }
  return nullptr;
}

}  // namespace keyway::pytorch
