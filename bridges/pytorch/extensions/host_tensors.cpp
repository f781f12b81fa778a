// The ABI's functions that make and read tensors. Here a handle holds one of Keyway's.
#include <keyway/ops.h>
#include <keyway/shapes.h>

#include <algorithm>

#include "host_abi.h"
#include "tensors.h"

namespace keyway::pytorch {

Tensor from_torch(TorchTensor* handle, bool /*is_written*/) {
  return std::move(std::unique_ptr<TorchTensor>(handle)->tensor);
}

TorchTensor* to_torch(const Tensor& tensor, bool /*must_be_contiguous*/) { return new TorchTensor{tensor}; }

namespace {

using Handle = TorchTensor*;
using Numbers = const int64_t*;

Geometry geometry_from(int64_t dim, Numbers sizes, Numbers strides, int64_t offset = 0) {
  const ListRef<int64_t> shape(sizes, static_cast<size_t>(dim));
  return {.sizes = shape,
          .strides = strides != nullptr ? Dims(ListRef<int64_t>(strides, shape.size())) : contiguous_strides(shape),
          .offset = offset};
}

using Deleter = void (*)(void* data, void* context);

Handle from_blob(void* data, Geometry geometry, int32_t dtype, TorchDevice device, int32_t layout,
                 Deleter deleter = nullptr, void* context = nullptr) {
  struct Owner {
    Deleter deleter;
    void* data;
    void* context;
  };
  if (layout != abi().strided) fail(ErrorCode::InvalidArgument, "Only a dense tensor can be made from memory.");
  auto owner = deleter != nullptr ? std::make_unique<Owner>(Owner{deleter, data, context}) : nullptr;
  const auto release = [](void* held) {
    const std::unique_ptr<Owner> owned(static_cast<Owner*>(held));
    owned->deleter(owned->data, owned->context);
  };
  const Memory memory{.data = data, .release = owner ? +release : nullptr, .context = owner.get()};
  const Tensor tensor = Tensor::wrap(memory, std::move(geometry), to_dtype(dtype), to_device(device));
  std::ignore = owner.release();
  return new TorchTensor{tensor};
}

void add_makers(HostFunctions& functions) {
  functions.add("aoti_torch_new_uninitialized_tensor", [] { return new TorchTensor; });
  functions.add("aoti_torch_new_tensor_handle", [](Handle self) { return new TorchTensor(*self); });
  functions.add("aoti_torch_delete_tensor_object", [](Handle self) { delete self; });
  functions.add("aoti_torch_assign_tensors", [](Handle from, Handle to) { *to = *from; });
  functions.add("aoti_torch_empty_strided",
                [](int64_t dim, Numbers sizes, Numbers strides, int32_t dtype, int32_t type, int32_t index) {
                  return new TorchTensor{
                      Tensor::allocate(geometry_from(dim, sizes, strides), to_dtype(dtype), to_device({index, type}))};
                });
  functions.add("aoti_torch__reinterpret_tensor",
                [](Handle self, int64_t dim, Numbers sizes, Numbers strides, int64_t offset) {
                  return new TorchTensor{
                      self->tensor.view(geometry_from(dim, sizes, strides, self->tensor.storage_offset() + offset))};
                });
  functions.add("aoti_torch__alloc_from_pool", [](Handle self, int64_t bytes, int32_t dtype, int64_t dim, Numbers sizes,
                                                  Numbers strides) {
    const int64_t start = (self->tensor.storage_offset() * self->tensor.element_size()) + bytes;
    const Geometry geometry = geometry_from(dim, sizes, strides, start / element_size(to_dtype(dtype)));
    return new TorchTensor{Tensor(make_ref<TensorImpl>(self->tensor.storage(), geometry, to_dtype(dtype)))};
  });
  functions.add("aoti_torch_create_tensor_from_blob", [](void* data, int64_t dim, Numbers sizes, Numbers strides,
                                                         int64_t offset, int32_t dtype, int32_t type, int32_t index) {
    return from_blob(data, geometry_from(dim, sizes, strides, offset), dtype, {index, type}, abi().strided);
  });
  functions.add("aoti_torch_create_tensor_from_blob_v2",
                [](void* data, int64_t dim, Numbers sizes, Numbers strides, int64_t offset, int32_t dtype, int32_t type,
                   int32_t index, Handle* result, int32_t layout, const uint8_t* /*metadata*/, int64_t /*its_size*/) {
                  *result = from_blob(data, geometry_from(dim, sizes, strides, offset), dtype, {index, type}, layout);
                });
  functions.add(
      "torch_from_blob", [](void* data, int64_t dim, Numbers sizes, Numbers strides, int64_t offset, int32_t dtype,
                            int32_t type, int32_t index, Handle* result, int32_t layout, const uint8_t* /*metadata*/,
                            int64_t /*its_size*/, Deleter deleter, void* context) {
        *result =
            from_blob(data, geometry_from(dim, sizes, strides, offset), dtype, {index, type}, layout, deleter, context);
      });
}

void add_getters(HostFunctions& functions) {
  functions.add("aoti_torch_is_defined", [](Handle self) { return self->tensor.defined(); });
  functions.add("torch_has_storage", [](Handle self) { return self->tensor.defined() && self->tensor.has_storage(); });
  functions.add("aoti_torch_is_contiguous", [](Handle self) { return self->tensor.is_contiguous(); });
  for (const char* name : {"torch_is_conj", "torch_is_neg", "torch_is_inference"})
    functions.add(name, [](Handle /*self*/) { return false; });
  functions.add("aoti_torch_get_dim", [](Handle self) { return self->tensor.dim(); });
  functions.add("aoti_torch_get_numel", [](Handle self) { return self->tensor.numel(); });
  functions.add("aoti_torch_get_sizes", [](Handle self) { return self->tensor.sizes().data(); });
  functions.add("aoti_torch_get_size", [](Handle self, int64_t dim) { return self->tensor.size(dim); });
  functions.add("aoti_torch_get_strides", [](Handle self) { return self->tensor.strides().data(); });
  functions.add("aoti_torch_get_stride", [](Handle self, int64_t dim) { return self->tensor.stride(dim); });
  functions.add("aoti_torch_get_storage_offset", [](Handle self) { return self->tensor.storage_offset(); });
  functions.add("aoti_torch_get_storage_size", [](Handle self) { return self->tensor.storage()->bytes(); });
  functions.add("aoti_torch_get_dtype", [](Handle self) { return number_of(self->tensor.dtype()); });
  functions.add("aoti_torch_get_layout", [](Handle self) { return number_of(self->tensor.layout()); });
  functions.add("aoti_torch_get_device_type", [](Handle self) { return number_of(self->tensor.device()).type; });
  functions.add("aoti_torch_get_device_index", [](Handle self) { return number_of(self->tensor.device()).index; });
  for (const char* name : {"aoti_torch_get_data_ptr", "torch_get_const_data_ptr", "torch_get_mutable_data_ptr"})
    functions.add(name, [](Handle self) { return self->tensor.raw_data(); });
  // It has no way to fail, so a dtype that Keyway lacks has no size.
  functions.add_plain(
      "aoti_torch_dtype_element_size", +[](int32_t dtype) {
        return static_cast<size_t>(std::ranges::count(abi().dtypes, dtype) != 0 ? element_size(to_dtype(dtype)) : 0);
      });
}

template <class... T>
void add_items(HostFunctions& functions) {
  (functions.add(concat("aoti_torch_item_", kDTypeOf<T>),
                 [](Handle self) {
                   const Tensor item = copy_(empty({}, kDTypeOf<T>), reshape(self->tensor, {}));
                   return *item.data<T>();
                 }),
   ...);
}

}  // namespace

void add_tensor_functions(HostFunctions& functions) {
  add_makers(functions);
  add_getters(functions);
  add_items<bool, uint8_t, int8_t, int16_t, int32_t, int64_t, float, double>(functions);
}

}  // namespace keyway::pytorch
