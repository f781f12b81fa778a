// copy_, to and fill_, for any backend that can allocate and copy bytes.
#include <keyway/core_kernels.h>
#include <keyway/loops.h>
#include <keyway/ops.h>
#include <keyway/overlap.h>

#include "builtin/register.h"
#include "loops/tiled_loop.h"

namespace keyway::detail {
namespace {

// A CPU copy of the whole range that it spans, with its strides.
Tensor snapshot(const Tensor& tensor) {
  Tensor host = Tensor::allocate({.sizes = tensor.sizes(), .strides = tensor.strides()}, tensor.dtype());
  copy_bytes(host.raw_data(), Device(), tensor.raw_data(), tensor.device(),
             static_cast<size_t>(host.storage()->bytes()));
  return host;
}

// Run by run, so that what lies between the elements of `self` is not touched.
void upload(const Tensor& self, const Tensor& src) {
  const Tensor staged = allocate_like(self, self.dtype(), Device());
  copy_tiled(staged, src);
  const LoopPlan plan({self});
  const int64_t size = element_size(self.dtype());
  const int64_t run = plan.strides[0][0] == size ? plan.sizes[0] : 1;
  for (int64_t index = 0; index < plan.numel; index += run) {
    copy_bytes(plan.data[0] + plan.offset(0, index), self.device(),
               static_cast<std::byte*>(staged.raw_data()) + (index * size), Device(), static_cast<size_t>(run * size));
  }
}

Tensor copy_kernel(const Tensor& self, const Tensor& src) {
  if (!broadcasts_to(src.sizes(), self.sizes())) {
    fail(ErrorCode::ShapeMismatch, "copy_: the shape ", src.sizes(), " of 'src' does not broadcast to ", self.sizes(),
         ".");
  }
  if (overlaps_itself(self)) {
    fail(ErrorCode::InvalidArgument,
         "copy_: the elements of the tensor to be written overlap each other: its shape is ", self.sizes(),
         " and its strides are ", self.strides(), ".");
  }
  if (self.dtype() != src.dtype()) check_convertible(self.dtype(), src.dtype());
  if (self.device().is_meta() || is_same_view(self, src)) return self;
  if (src.device().is_meta())
    fail(ErrorCode::InvalidArgument, "Cannot copy from meta to ", self.device(), ": it has no values.");
  if (self.numel() == 0) return self;

  const bool overlap = may_overlap(self, src);
  if (!overlap && !(self.device().is_cpu() && src.device().is_cpu()) && is_laid_out_alike(self, src)) {
    copy_bytes(self.raw_data(), self.device(), src.raw_data(), src.device(), static_cast<size_t>(span_of(self)));
    return self;
  }
  const Tensor host = overlap || !src.device().is_cpu() ? snapshot(src) : src;
  self.device().is_cpu() ? copy_tiled(self, host) : upload(self, host);
  return self;
}

Tensor to_kernel(const Tensor& self, TensorOptions options) {
  if (options.has_layout() && options.layout() != self.layout()) {
    fail(ErrorCode::InvalidArgument, "to: it cannot change the layout from ", self.layout(), " to ", options.layout(),
         ".");
  }
  const DType dtype = options.has_dtype() ? options.dtype() : self.dtype();
  const Device device = device_for(self, options);
  if (dtype == self.dtype() && device == self.device()) return self;
  Tensor result = allocate_like(self, dtype, device);
  copy_values(result, self);
  return result;
}

Tensor fill_kernel(const Tensor& self, const Scalar& value) {
  check_convertible(self.dtype(), value.dtype());
  if (!value.fits(self.dtype()))
    fail(ErrorCode::InvalidArgument, "fill_: ", value, " is not a value of ", self.dtype(), ".");
  const Tensor single = Tensor::allocate({}, self.dtype());
  find_converter(self.dtype(), value.dtype())(single.raw_data(), 0, value.data(), 0, 1);
  copy_values(self, single);
  return self;
}

}  // namespace

Tensor contiguous_on(Device device, const Tensor& tensor, DType dtype) {
  Tensor copy =
      Tensor::allocate({.sizes = tensor.sizes(), .strides = contiguous_strides(tensor.sizes())}, dtype, device);
  copy_values(copy, tensor);
  return copy;
}

Device device_for(const Tensor& self, TensorOptions options) {
  const Device asked = options.device();
  const bool stays = !options.has_device() || (asked.type() == self.device().type() && asked.index() < 0);
  return stays ? self.device() : asked;
}

Tensor as_bytes(const Tensor& tensor) {
  return Tensor(make_ref<TensorImpl>(tensor.storage(), tensor.geometry(), DType::UInt8));
}

Tensor widened(const Tensor& tensor) {
  if (!is_storage_dtype(tensor.dtype())) return tensor;
  if (!is_convertible(tensor.dtype())) fail_no_arithmetic(tensor.dtype());
  return to_kernel(tensor, DType::Float32);
}

void register_copies(Library& library) {
  library.def<copy_kernel>("core::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)", {.mixed_devices = true});
  library.def<to_kernel>("core::to(Tensor(a) self, TensorOptions options) -> Tensor(a)", {.mixed_devices = true});
  library.def<fill_kernel>("core::fill_(Tensor(a!) self, Scalar value) -> Tensor(a!)");
}

}  // namespace keyway::detail
