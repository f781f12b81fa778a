// Tensor, a counted handle, and TensorImpl, what it points at.
#pragma once

#include <keyway/device.h>
#include <keyway/dims.h>
#include <keyway/error.h>
#include <keyway/ref.h>
#include <keyway/storage.h>

#include <string>
#include <utility>
#include <vector>

namespace keyway {

class Tensor;
template <class T>
struct Traits;
namespace detail {
struct Measures;
}

// Which elements of a storage a dense tensor sees. The element at index (i, j, ...) is number `offset + i * strides[0]
// + j * strides[1] + ...` of the storage. Strides and offset count elements, not bytes. A Geometry is checked when a
// tensor takes it: a negative value, or lists that differ in length, are then errors.
struct Geometry {
  // The number of elements along each dimension. With no dimensions, the tensor has one element.
  Dims sizes;
  // For each dimension, how many elements of the storage lie from one index to the next. None is negative.
  Dims strides;
  // How many elements of the storage come before the tensor's first. It is never negative.
  int64_t offset = 0;

  friend bool operator==(const Geometry& a, const Geometry& b) {
    return a.offset == b.offset && ListRef<int64_t>(a.sizes) == b.sizes && ListRef<int64_t>(a.strides) == b.strides;
  }
};

// The object that Tensor handles share. It has the tensor's ids, dtype, device and sizes, the data of its layers and,
// if the tensor is dense, a Storage and a Geometry. Make one with make_ref, and give it to Tensor's constructor.
//
// A backend whose tensors need other fields, as sparse ones do, derives from it. A subclass declares a kind tag,
// `static constexpr uint64_t kKind = type_code("its name")`, and passes it to the constructor, so that Tensor::impl_as
// can recognize it.
class KEYWAY_API TensorImpl : public Counted {
 public:
  // The kind tag of TensorImpl itself. Each subclass declares its own.
  static constexpr uint64_t kKind = type_code("keyway::TensorImpl");

  // Makes a dense tensor that shares `storage`, and is on its device. `kind` is the class's kind tag. It is an error if
  // `storage` is null, or `geometry` is malformed or reaches outside it.
  TensorImpl(Ref<Storage> storage, Geometry geometry, DType dtype, uint64_t kind = kKind);

  // The kind tag that the constructor was given, which says what class this is.
  uint64_t kind() const { return kind_; }

  // Changes the sizes, strides and offset for every handle, growing the storage if need be. It is an error if there is
  // no storage, it cannot grow, or `geometry` is malformed. It is not safe beside other uses of the tensor.
  void set_geometry(Geometry geometry);

  // Adds `layer` to the tensor's ids, and keeps `data` for it, in place of any that it had. An id that is not a layer
  // is an error. Every handle sees the change, which is not safe beside other uses of the tensor.
  void attach(TensorTypeId layer, Ref<Counted> data = {});
  // Takes `layer` from the tensor's ids, and drops its data. It does nothing if the layer is not attached. Every handle
  // sees the change, which is not safe beside other uses of the tensor.
  void detach(TensorTypeId layer);
  // Calls attach() for each layer of `other`, so that the two tensors share the layers' data.
  void attach_layers_of(const TensorImpl& other);
  // Returns the data that attach() was given for `layer`, or null. The tensor still owns it.
  Counted* attachment(TensorTypeId layer) const;

 protected:
  // Makes a tensor with no strides or storage that Keyway can see, for a subclass whose kind tag is `kind`. It is an
  // error if a size is negative, or no backend holds `layout` on `device`.
  TensorImpl(uint64_t kind, Dims sizes, DType dtype, Device device, Layout layout);
  ~TensorImpl() override;

  // The number of elements along each dimension.
  ListRef<int64_t> sizes() const { return geometry_.sizes; }

  // Returns another tensor of the same data, with no layers, for Tensor::alias. Without an override, that is a
  // TensorImpl with the same storage and geometry, and a tensor with no storage is an error.
  virtual Ref<TensorImpl> alias() const;
  // Takes the subclass's own fields from `other`, for set_data, or throws and changes nothing. `other` has the same
  // kind tag. Without an override, a subclass refuses.
  virtual void share_fields(const TensorImpl& other);

 private:
  friend class Tensor;
  friend KEYWAY_API void set_data(const Tensor& tensor, const Tensor& source);

  // For a geometry that has been measured, and found to fit in `storage`.
  [[gnu::visibility("hidden")]] TensorImpl(const detail::Measures& measures, Ref<Storage>&& storage,
                                           Geometry&& geometry, DType dtype, uint64_t kind = kKind) noexcept;

  TensorTypeSet type_set_;  // with the flags
  Ref<Storage> storage_;
  int64_t numel_ = 0;
  Device device_;
  DType dtype_;
  Layout layout_ = Layout::Strided;
  bool contiguous_ = false;
  Geometry geometry_;
  uint64_t kind_;
  std::vector<std::pair<TensorTypeId, Ref<Counted>>> attachments_;
};

// A counted handle to an array with any number of dimensions, whose elements have one dtype and lie on one device. Its
// ids, which are one backend and any layers, choose the kernels of the calls that it is given to.
//
// Copies share one TensorImpl, and `const` is shallow: a `const Tensor&` can be written through. Several threads may
// read and copy a tensor at once, but nothing guards a change to it.
//
// A default-constructed Tensor is undefined. Asking it for anything but defined(), is_same() or use_count() is an
// error.
class KEYWAY_API Tensor {
 public:
  // An undefined tensor.
  Tensor() = default;
  // A handle that owns `impl`. It is undefined if `impl` is null.
  explicit Tensor(Ref<TensorImpl> impl) noexcept : impl_(std::move(impl)) {}

  // Returns a dense tensor with a new storage and uninitialized elements. It makes no call through the dispatcher. A
  // malformed `geometry` is an error, as is running out of memory.
  static Tensor allocate(Geometry geometry, DType dtype, Device device = {});
  // Returns a dense tensor over memory from outside, with no copy. The memory must reach as far as `geometry` does,
  // which cannot be checked. Memory that is not aligned for the dtype is an error. The tensor's storage takes over
  // `memory`, unless this throws, and cannot grow.
  static Tensor wrap(Memory memory, Geometry geometry, DType dtype, Device device = {});
  // As wrap, but for memory that must not be written, such as a mapped file. A call that would write to the tensor, or
  // to any view of it, is an error.
  static Tensor wrap_read_only(Memory memory, Geometry geometry, DType dtype, Device device = {});
  // Returns another view of this tensor's storage, with the same dtype and none of its layers. It makes no call through
  // the dispatcher. The offset counts from the start of the storage. It is an error if there is no storage, or
  // `geometry` is malformed or reaches outside it.
  Tensor view(Geometry geometry) const;

  // Returns another tensor that shares this one's data, with none of its layers. It is an error for a tensor with no
  // storage whose class does not override TensorImpl::alias.
  Tensor alias() const { return Tensor(impl().alias()); }

  // Whether the handle points at a tensor. One that is default-constructed or moved from does not.
  bool defined() const noexcept { return static_cast<bool>(impl_); }
  // Whether both handles point at one TensorImpl, or both are undefined. A view is not the same as its base.
  bool is_same(const Tensor& other) const noexcept { return impl_ == other.impl_; }
  // How many owners the TensorImpl has, or 0 if the tensor is undefined. Views are not counted.
  uint32_t use_count() const noexcept { return impl_ ? impl_->use_count() : 0; }

  // The object that all copies of this handle share. It is an error if the tensor is undefined.
  TensorImpl& impl() const {
    if (!impl_) [[unlikely]]
      fail_undefined();
    return *impl_;
  }
  // Returns the TensorImpl as a T, or null unless its kind tag is exactly `T::kKind`. The tensor still owns it.
  template <std::derived_from<TensorImpl> T>
  T* impl_as() const {
    return impl().kind_ == T::kKind ? static_cast<T*>(impl_.get()) : nullptr;
  }

  // The tensor's ids: its backend, and the layers that are attached to it.
  TensorTypeSet type_set() const { return impl().type_set_ - detail::kFlags; }
  // The one backend among the tensor's ids.
  TensorTypeId backend() const {
    return layout() == Layout::Strided ? device().type() : backend_for(device(), layout());
  }
  // The type of the elements.
  DType dtype() const { return impl().dtype_; }
  // The device that holds the elements.
  Device device() const { return impl().device_; }
  // How the elements are arranged.
  Layout layout() const { return impl().layout_; }
  // The tensor's dtype, device and layout, all set.
  TensorOptions options() const { return TensorOptions(dtype()).device(device()).layout(layout()); }
  // The number of elements along each dimension. The list is valid until the tensor is reshaped in place or destroyed.
  ListRef<int64_t> sizes() const { return impl().geometry_.sizes; }
  // The number of dimensions.
  int64_t dim() const { return static_cast<int64_t>(sizes().size()); }
  // The number of elements along `dim`. A negative dimension counts from the end. One that the tensor does not have is
  // an error.
  int64_t size(int64_t dim) const { return sizes()[index_of(dim)]; }
  // The size of one element, in bytes.
  int64_t element_size() const { return keyway::element_size(dtype()); }
  // The number of elements, which is the product of the sizes.
  int64_t numel() const { return impl().numel_; }
  // Whether the tensor is dense, with its elements in row-major order and no gaps. The stride of a dimension of size 1
  // does not count, and a dense tensor with no elements is contiguous.
  bool is_contiguous() const { return impl().contiguous_; }
  // Whether the tensor is dense, and so has a Storage and a Geometry. A dense tensor on Meta has them too.
  bool has_storage() const { return static_cast<bool>(impl().storage_); }
  // Whether the tensor's storage came from wrap_read_only, so that a call that would write to it is an error.
  bool is_read_only() const { return impl().type_set_.has(detail::kReadOnlyFlag); }

  // The storage, which the tensor shares with its views. It is an error if the tensor has none.
  const Ref<Storage>& storage() const { return strided().storage_; }
  // The sizes, strides and offset. It is an error if the tensor has no storage.
  const Geometry& geometry() const { return strided().geometry_; }
  // The stride of each dimension, in elements. The list is valid until the tensor is reshaped in place or destroyed. It
  // is an error if the tensor has no storage.
  ListRef<int64_t> strides() const { return geometry().strides; }
  // The stride of `dim`, in elements. A negative dimension counts from the end. It is an error if the tensor has no
  // such dimension, or no storage.
  int64_t stride(int64_t dim) const { return strides()[index_of(dim)]; }
  // How many elements of the storage come before the tensor's first. It is an error if the tensor has no storage.
  int64_t storage_offset() const { return geometry().offset; }

  // The address of the first element, in the memory of the tensor's device. It is valid until the storage grows or is
  // destroyed. It is an error on Meta, if the tensor has no storage, or if its backend has been unloaded and another
  // has taken that name. Do not write through it if the tensor is read-only.
  void* raw_data() const {
    const TensorImpl& self = strided();
    if (!self.device_.is_cpu()) check_device_data();
    const int64_t offset = self.numel_ == 0 ? 0 : self.geometry_.offset * keyway::element_size(self.dtype_);
    return static_cast<std::byte*>(self.storage_->data()) + offset;
  }
  // As raw_data, but typed. It is also an error unless T is the element type of the tensor's dtype.
  template <Element T>
  T* data() const {
    if (dtype() != kDTypeOf<T>) [[unlikely]]
      fail_dtype(kDTypeOf<T>);
    return static_cast<T*>(raw_data());
  }

 private:
  friend struct Traits<Tensor>;

  static Tensor wrap(Memory memory, Geometry geometry, DType dtype, Device device, bool read_only);
  // A storage of `bytes`, in the memory of the thread's framework unless that declines.
  [[gnu::visibility("hidden")]] static Ref<Storage> storage_from_framework(const Geometry& geometry, DType dtype,
                                                                           Device device, int64_t bytes);
  TensorTypeSet ids_and_flags() const { return impl().type_set_; }
  size_t index_of(int64_t dim) const {
    const auto index = static_cast<size_t>(dim < 0 ? dim + this->dim() : dim);
    if (index >= sizes().size()) [[unlikely]]
      fail_dim(dim);
    return index;
  }
  const TensorImpl& strided() const {
    if (!has_storage()) [[unlikely]]
      fail_no_data();
    return *impl_;
  }
  void check_device_data() const;
  [[noreturn, gnu::cold]] static void fail_undefined();
  [[noreturn, gnu::cold]] void fail_no_data() const;
  [[noreturn, gnu::cold]] void fail_dim(int64_t dim) const;
  [[noreturn, gnu::cold]] void fail_dtype(DType asked) const;

  Ref<TensorImpl> impl_;
};

namespace detail {
// The error for reading the values of a Meta tensor.
class KEYWAY_API NoValues : public UnnamedError {
 public:
  NoValues(std::string_view message, TensorTypeSet ids) : UnnamedError(ErrorCode::InvalidArgument, message), ids(ids) {}
  TensorTypeSet ids;  // of the tensor
};
}  // namespace detail

// Whether two tensors have the same backend and dtype. Layers and device indices do not count.
inline bool type_equal(const Tensor& a, const Tensor& b) {
  return a.backend() == b.backend() && a.dtype() == b.dtype();
}

// Whether `tensor` is on the CPU and has no dimensions. A kernel on any device can read such a tensor as it would a
// number.
inline bool is_host_constant(const Tensor& tensor) { return tensor.device().is_cpu() && tensor.dim() == 0; }

// Makes a shallow copy: `tensor` takes the data, shape, dtype and device of `source`, for every handle, and keeps its
// own layers. It is an error unless their TensorImpls have one kind tag, and their backends are the same, both dense or
// both sparse. A tensor with layers must also keep its number of dimensions. It is not safe beside other uses of the
// tensor.
KEYWAY_API void set_data(const Tensor& tensor, const Tensor& source);

// Returns the bytes of storage that `geometry` reaches, its offset included, or 0 if it has no elements. It is an error
// if `geometry` is malformed or the result overflows int64.
KEYWAY_API int64_t storage_bytes(const Geometry& geometry, DType dtype);

// Returns a summary with no values, such as "float32[2, 3] on cpu", or else "undefined tensor".
KEYWAY_API std::string describe(const Tensor& tensor);

}  // namespace keyway
