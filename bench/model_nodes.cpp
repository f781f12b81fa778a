// The device "idle", whose kernels for a few of PyTorch's operators only allocate their results.
#include <keyway/device_runtime.h>
#include <keyway/keyway.h>
#include <keyway/torch_types.h>

#include <cstdlib>
#include <cstring>

namespace kw = keyway;

namespace {

using kw::Scalar;
using kw::Tensor;
using Ints = kw::ListRef<int64_t>;

std::optional<kw::Buffer> allocate(void* /*context*/, kw::Queue /*queue*/, size_t bytes) {
  void* data = std::malloc(bytes);
  return kw::Buffer{.handle = data, .release = std::free, .context = data};
}

void copy(void* /*context*/, kw::Queue /*queue*/, kw::Place to, kw::Place from, size_t bytes) {
  std::memcpy(to.address(), from.address(), bytes);
}

Tensor shaped(Ints sizes, const Tensor& like) {
  return Tensor::allocate({.sizes = sizes, .strides = kw::contiguous_strides(sizes)}, like.dtype(), like.device());
}

template <class... Rest>
Tensor like_first(const Tensor& x, const Rest&... /*rest*/) {
  return shaped(x.sizes(), x);
}

Tensor addmm(const Tensor& /*bias*/, const Tensor& a, const Tensor& b, Scalar /*beta*/, Scalar /*alpha*/) {
  return shaped({a.size(0), b.size(1)}, a);
}

std::tuple<Tensor, Tensor, Tensor> layer_norm(const Tensor& x, Ints /*shape*/, const std::optional<Tensor>& /*weight*/,
                                              const std::optional<Tensor>& /*bias*/, double /*eps*/) {
  return {like_first(x), shaped({x.size(0), 1}, x), shaped({x.size(0), 1}, x)};
}

Tensor cat_columns(kw::ListRef<Tensor> parts, int64_t /*dim*/) {
  return shaped({parts[0].size(0), parts[0].size(1) * std::ssize(parts)}, parts[0]);
}

}  // namespace

KEYWAY_PLUGIN(idle, lib) {
  const kw::TensorTypeId id = lib.backend("idle", kw::DeviceRuntime{.allocate = allocate, .copy = copy});
  lib.impl("aten::relu", id, like_first<>);
  lib.impl("aten::add.Tensor", id, like_first<Tensor, Scalar>);
  lib.impl("aten::mul.Scalar", id, like_first<Scalar>);
  lib.impl("aten::addmm", id, addmm);
  lib.impl("aten::native_layer_norm", id, layer_norm);
  lib.impl("aten::cat", id, cat_columns);
}
