// The device toy, of docs/tutorials/backend.md. Its "driver" is malloc and memcpy.
#include <keyway/cpu_fallback.h>
#include <keyway/device_runtime.h>
#include <keyway/keyway.h>
#include <keyway/loop_plan.h>
#include <keyway/structured.h>

#include <cstdlib>
#include <cstring>

namespace kw = keyway;

namespace {

std::optional<kw::Buffer> allocate(void* /*context*/, kw::Queue /*queue*/, size_t bytes) {
  void* data = std::malloc(bytes);
  if (data == nullptr) return std::nullopt;
  return kw::Buffer{.handle = data, .release = std::free, .context = data};
}

void copy(void* /*context*/, kw::Queue /*queue*/, kw::Place to, kw::Place from, size_t bytes) {
  std::memcpy(to.address(), from.address(), bytes);
}

void square_loop(const kw::TensorSpec& /*spec*/, const kw::Tensor& self, const kw::Tensor& out) {
  const kw::LoopPlan plan({out, self});
  for (int64_t i = 0; i < plan.numel; ++i) {
    const float x = *reinterpret_cast<const float*>(plan.data[1] + plan.offset(1, i));
    *reinterpret_cast<float*>(plan.data[0] + plan.offset(0, i)) = x * x;
  }
}

bool is_all_float32(kw::Args args) {
  for (const kw::IValue& value : args) {
    if (value.to<kw::Tensor>().dtype() != kw::DType::Float32) return false;
  }
  return true;
}

}  // namespace

KEYWAY_PLUGIN(toy, lib) {
  const kw::TensorTypeId id = lib.backend("toy", kw::DeviceRuntime{.allocate = allocate, .copy = copy});
  kw::register_cpu_fallback(lib, id);
  kw::impl_structured<kw::meta::square, square_loop>(lib, "core::square", id, {.when = is_all_float32});
}
