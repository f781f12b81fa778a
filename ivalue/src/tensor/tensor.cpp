#include <keyway/detail/framework.h>
#include <keyway/tensor.h>

#include <algorithm>

#include "device/runtime.h"

namespace keyway {

struct detail::Measures {
  int64_t numel;
  int64_t bytes;
  bool contiguous;
};

namespace {

using detail::Measures;

// The product of the sizes. Their bytes must fit in int64 even if one of them is 0, so that no partial product
// anywhere can overflow.
int64_t count_elements(const Dims& sizes, DType dtype) {
  if (static_cast<size_t>(dtype) >= kAllDTypeCount)
    fail_unnamed(ErrorCode::InvalidArgument, static_cast<int>(dtype), " is not a dtype.");
  int64_t count = 1;
  int64_t bytes = element_size(dtype);
  for (const int64_t size : sizes) {
    if (size < 0) fail_unnamed(ErrorCode::InvalidArgument, "The shape ", sizes, " has a negative size.");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      fail_unnamed(ErrorCode::Limit, "A ", dtype, " tensor of shape ", sizes,
                   " is too large: the limit is what fits in int64 bytes.");
    }
    count *= size;
  }
  return count;
}

Measures measure(const Geometry& geometry, DType dtype) {
  // These are references and not ListRefs, which would be stored for the messages' sake, and read back in a way that
  // stalls the processor.
  const Dims& sizes = geometry.sizes;
  const Dims& strides = geometry.strides;
  if (sizes.size() != strides.size()) {
    fail_unnamed(ErrorCode::InvalidArgument, "The shape ", sizes, " and the strides ", strides, " differ in length.");
  }
  if (geometry.offset < 0)
    fail_unnamed(ErrorCode::InvalidArgument, "The storage offset ", geometry.offset, " is negative.");
  const int64_t numel = count_elements(sizes, dtype);
  int64_t last = geometry.offset;
  int64_t dense_stride = 1;
  bool contiguous = true;
  bool overflow = false;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    if (strides[dim] < 0) fail_unnamed(ErrorCode::InvalidArgument, "The strides ", strides, " include a negative one.");
    if (sizes[dim] <= 1) continue;
    int64_t reach = 0;
    overflow |= __builtin_mul_overflow(sizes[dim] - 1, strides[dim], &reach);
    overflow |= __builtin_add_overflow(last, reach, &last);
    contiguous &= strides[dim] == dense_stride;
    dense_stride *= sizes[dim];
  }
  int64_t bytes = 0;
  if (overflow || __builtin_add_overflow(last, 1, &last) || __builtin_mul_overflow(last, element_size(dtype), &bytes)) {
    fail_unnamed(ErrorCode::Limit, "The shape ", sizes, " with strides ", strides, " and offset ", geometry.offset,
                 " reaches too far: the limit is what fits in int64 bytes.");
  }
  return {.numel = numel, .bytes = numel == 0 ? 0 : bytes, .contiguous = contiguous || numel == 0};
}

Measures measure_within(const Ref<Storage>& storage, const Geometry& geometry, DType dtype) {
  if (!storage) fail_unnamed(ErrorCode::InvalidArgument, "A strided tensor needs a storage.");
  const Measures measures = measure(geometry, dtype);
  if (measures.bytes > storage->bytes()) {
    fail_unnamed(ErrorCode::InvalidArgument, "A ", dtype, " view of shape ", geometry.sizes, ", strides ",
                 geometry.strides, " and offset ", geometry.offset, " needs ", measures.bytes,
                 " bytes, but its storage has ", storage->bytes(), ".");
  }
  return measures;
}

TensorTypeSet flags_for(DType dtype, Device device, bool read_only) {
  const bool is_had = device.is_cpu() || device.is_meta() || detail::known_dtypes_of(device).has(dtype);
  return (is_storage_dtype(dtype) || !is_had ? TensorTypeSet(detail::kRareDTypeFlag) : TensorTypeSet()) |
         (read_only ? TensorTypeSet(detail::kReadOnlyFlag) : TensorTypeSet());
}

}  // namespace

int64_t storage_bytes(const Geometry& geometry, DType dtype) { return measure(geometry, dtype).bytes; }

TensorImpl::TensorImpl(Ref<Storage> storage, Geometry geometry, DType dtype, uint64_t kind)
    : TensorImpl(measure_within(storage, geometry, dtype), std::move(storage), std::move(geometry), dtype, kind) {}

TensorImpl::TensorImpl(const Measures& measures, Ref<Storage>&& storage, Geometry&& geometry, DType dtype,
                       uint64_t kind) noexcept
    : type_set_(storage->device().type() | flags_for(dtype, storage->device(), storage->is_read_only())),
      storage_(std::move(storage)),
      numel_(measures.numel),
      device_(storage_->device()),
      dtype_(dtype),
      contiguous_(measures.contiguous),
      geometry_(std::move(geometry)),
      kind_(kind) {}

TensorImpl::TensorImpl(uint64_t kind, Dims sizes, DType dtype, Device device, Layout layout)
    : type_set_(backend_for(device, layout) | flags_for(dtype, device, false)),
      numel_(count_elements(sizes, dtype)),
      device_(device),
      dtype_(dtype),
      layout_(layout),
      geometry_{.sizes = std::move(sizes)},
      kind_(kind) {}

TensorImpl::~TensorImpl() = default;

void TensorImpl::set_geometry(Geometry geometry) {
  if (!storage_) fail_unnamed(ErrorCode::InvalidArgument, "A tensor with no storage cannot be resized.");
  const Measures measures = measure(geometry, dtype_);
  storage_->reserve(measures.bytes);
  geometry_ = std::move(geometry);
  numel_ = measures.numel;
  contiguous_ = measures.contiguous;
}

void TensorImpl::attach(TensorTypeId layer, Ref<Counted> data) {
  if (!layer.is_layer() || detail::kFlags.has(layer))
    fail_unnamed(ErrorCode::InvalidArgument, "Only a layer can be attached to a tensor, and ", layer, " is not one.");
  attachments_.reserve(attachments_.size() + 1);
  detach(layer);
  attachments_.emplace_back(layer, std::move(data));
  type_set_ |= layer;
}

void TensorImpl::attach_layers_of(const TensorImpl& other) {
  if (&other == this) return;
  for (const auto& [layer, data] : other.attachments_) attach(layer, data);
}

void TensorImpl::detach(TensorTypeId layer) {
  if (std::erase_if(attachments_, [&](const auto& attached) { return attached.first == layer; }) != 0)
    type_set_ = type_set_ - layer;
}

Ref<TensorImpl> TensorImpl::alias() const {
  if (!storage_)
    fail_unnamed(ErrorCode::InvalidArgument, "A tensor of ", type_set_,
                 " has no storage, and its class does not override alias().");
  return make_ref<TensorImpl>(storage_, geometry_, dtype_);
}

void TensorImpl::share_fields(const TensorImpl& /*other*/) {
  if (kind_ != kKind)
    fail_unnamed(ErrorCode::InvalidArgument, "set_data: the tensors' class does not override share_fields().");
}

void set_data(const Tensor& tensor, const Tensor& source) {
  TensorImpl& to = tensor.impl();
  const TensorImpl& from = source.impl();
  const auto refuse = [&](const char* reason) {
    fail_unnamed(ErrorCode::TypeMismatch, "set_data: a ", tensor.backend(), " tensor cannot take the data of a ",
                 source.backend(), " tensor: ", reason);
  };
  const TensorTypeId old_backend = tensor.backend();
  const TensorTypeId new_backend = source.backend();
  if (old_backend != new_backend && (to.layout_ != from.layout_ || to.layout_ == Layout::Opaque)) {
    refuse("their backends must be the same, both dense or both sparse.");
  }
  if (to.kind_ != from.kind_) refuse("they are different kinds of TensorImpl.");
  if (!to.attachments_.empty() && tensor.dim() != source.dim())
    refuse("it has layers, so it must keep its number of dimensions.");
  Geometry geometry = from.geometry_;
  to.share_fields(from);
  to.type_set_ = (tensor.type_set() - old_backend) | new_backend | (from.type_set_ & detail::kFlags);
  to.storage_ = from.storage_;
  to.numel_ = from.numel_;
  to.device_ = from.device_;
  to.dtype_ = from.dtype_;
  to.contiguous_ = from.contiguous_;
  to.geometry_ = std::move(geometry);
}

Counted* TensorImpl::attachment(TensorTypeId layer) const {
  for (const auto& [id, data] : attachments_) {
    if (id == layer) return data.get();
  }
  return nullptr;
}

[[gnu::noinline]] Ref<Storage> Tensor::storage_from_framework(const Geometry& geometry, DType dtype, Device device,
                                                              int64_t bytes) {
  auto storage = make_ref<Storage>(0, device);
  const Memory memory = bytes != 0 ? detail::ask_framework(*storage, geometry, dtype) : Memory();
  if (memory.data == nullptr) return make_ref<Storage>(bytes, device);
  storage->memory_ = memory;
  storage->bytes_ = bytes;
  return storage;
}

[[gnu::flatten]] Tensor Tensor::allocate(Geometry geometry, DType dtype, Device device) {
  const Measures measures = measure(geometry, dtype);
  auto storage = KEYWAY_LIKELY(detail::framework == nullptr)
                     ? make_ref<Storage>(measures.bytes, device)
                     : storage_from_framework(geometry, dtype, device, measures.bytes);
  return Tensor(Ref<TensorImpl>::adopt(new TensorImpl(measures, std::move(storage), std::move(geometry), dtype)));
}

[[gnu::flatten]] Tensor Tensor::wrap(Memory memory, Geometry geometry, DType dtype, Device device) {
  return wrap(memory, std::move(geometry), dtype, device, false);
}

Tensor Tensor::wrap_read_only(Memory memory, Geometry geometry, DType dtype, Device device) {
  return wrap(memory, std::move(geometry), dtype, device, true);
}

Tensor Tensor::wrap(Memory memory, Geometry geometry, DType dtype, Device device, bool read_only) {
  const Measures measures = measure(geometry, dtype);
  const int64_t alignment = keyway::element_size(dtype) / (kind_of(dtype) == DTypeKind::Complex ? 2 : 1);
  if (measures.bytes != 0 && (reinterpret_cast<intptr_t>(memory.data) & (alignment - 1)) != 0) {
    fail_unnamed(ErrorCode::InvalidArgument, "The data of a ", dtype, " tensor must be aligned to ", alignment,
                 " bytes.");
  }
  auto owned = make_ref<Storage>(Memory{.data = memory.data}, measures.bytes, device);
  Storage* storage = owned.get();
  storage->state_.read_only = read_only;
  Tensor tensor(Ref<TensorImpl>::adopt(new TensorImpl(measures, std::move(owned), std::move(geometry), dtype)));
  storage->memory_ = memory;  // only now, when nothing can fail
  return tensor;
}

Tensor Tensor::view(Geometry geometry) const {
  return Tensor(make_ref<TensorImpl>(storage(), std::move(geometry), dtype()));
}

void Tensor::check_device_data() const {
  if (device().is_meta()) fail_no_data();
  detail::check_driver(device(), storage()->state_.driver);
}

void Tensor::fail_undefined() { fail_unnamed(ErrorCode::InvalidArgument, "The tensor is undefined."); }

void Tensor::fail_no_data() const {
  if (has_storage()) throw detail::NoValues(concat("The tensor ", describe(*this), " has no values."), type_set());
  fail_unnamed(ErrorCode::InvalidArgument, "The tensor ", describe(*this), " has no strides or storage.",
               layout() == Layout::Sparse ? " Call to_dense first." : "");
}

void Tensor::fail_dim(int64_t dim) const {
  fail_unnamed(ErrorCode::InvalidArgument, "A tensor of shape ", sizes(), " has no dimension ", dim, ".");
}

void Tensor::fail_dtype(DType asked) const {
  fail_unnamed(ErrorCode::TypeMismatch, "Asked for ", asked, " data, but the tensor is ", describe(*this), ".");
}

std::string describe(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined tensor";
  const std::string layout = tensor.layout() == Layout::Strided ? "" : concat(tensor.layout(), " ");
  return concat(layout, tensor.dtype(), tensor.sizes(), " on ", tensor.device());
}

}  // namespace keyway
