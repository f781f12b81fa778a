// The device mychip. It only allocates and copies; the CPU fallback runs its operators.
// Keyway's docs/backends.md goes on from here to handles, several devices, kernels and streams.
#include <keyway/cpu_fallback.h>
#include <keyway/device_runtime.h>
#include <keyway/keyway.h>

#include <cstdlib>
#include <cstring>

namespace kw = keyway;

namespace {

std::optional<kw::Buffer> allocate(void* /*context*/, kw::Queue /*queue*/, size_t bytes) {
  void* data = std::malloc(bytes);
  if (data == nullptr) return std::nullopt;
  return kw::Buffer{.handle = data, .release = std::free, .context = data};
}

// One side is this device, and the other is this device or the CPU.
void copy(void* /*context*/, kw::Queue /*queue*/, kw::Place to, kw::Place from, size_t bytes) {
  std::memcpy(to.address(), from.address(), bytes);
}

}  // namespace

KEYWAY_PLUGIN(mychip, lib) {
  const kw::TensorTypeId id = lib.backend("mychip", kw::DeviceRuntime{.allocate = allocate, .copy = copy});
  kw::register_cpu_fallback(lib, id);
}
