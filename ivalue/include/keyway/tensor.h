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

// Which elements of a storage a tensor sees. Strides and offset count elements and are never negative.
struct Geometry {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;

  friend bool operator==(const Geometry& a, const Geometry& b) {
    return a.offset == b.offset && ListRef<int64_t>(a.sizes) == b.sizes && ListRef<int64_t>(a.strides) == b.strides;
  }
};

// A subclass declares `static constexpr uint64_t kKind = type_code("its name")` and passes it on.
class KEYWAY_API TensorImpl : public Counted {
 public:
  static constexpr uint64_t kKind = type_code("keyway::TensorImpl");

  // A strided tensor. An error if it reaches outside `storage`.
  TensorImpl(Ref<Storage> storage, Geometry geometry, DType dtype, uint64_t kind = kKind);

  uint64_t kind() const { return kind_; }

  // Changes the shape for every handle, growing the storage if need be. Not safe beside other uses of the tensor.
  void set_geometry(Geometry geometry);

  // Adds `layer` to the tensor's ids, with the layer's own data, or takes it away. Every handle sees the change, which
  // is not safe beside other uses of the tensor.
  void attach(TensorTypeId layer, Ref<Counted> data = {});
  void detach(TensorTypeId layer);
  // Attaches each layer of `other`, with the same data.
  void attach_layers_of(const TensorImpl& other);
  // What attach() was given, or null.
  Counted* attachment(TensorTypeId layer) const;

 protected:
  // A tensor with no strides or storage that Keyway can see.
  TensorImpl(uint64_t kind, Dims sizes, DType dtype, Device device, Layout layout);
  ~TensorImpl() override;

  ListRef<int64_t> sizes() const { return geometry_.sizes; }

  // For Tensor::alias: another tensor of the same data. Without an override, a plain view of the storage.
  virtual Ref<TensorImpl> alias() const;
  // For set_data: takes over the subclass's own fields from `other`, which is of the same kind, or throws and changes
  // nothing. Without an override, a subclass refuses.
  virtual void share_fields(const TensorImpl& other);

 private:
  friend class Tensor;
  friend KEYWAY_API void set_data(const Tensor& tensor, const Tensor& source);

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

// Copies share one TensorImpl, and `const` is shallow: a `const Tensor&` can be written through.
// A default-constructed Tensor is undefined, and asking anything else of it is an error.
class KEYWAY_API Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) noexcept : impl_(std::move(impl)) {}

  // Uninitialized elements, with no dispatch.
  static Tensor allocate(Geometry geometry, DType dtype, Device device = {});
  // Over memory from outside, which must reach as far as `geometry` does and be aligned for the dtype. It takes over
  // `memory`, unless it throws.
  static Tensor wrap(Memory memory, Geometry geometry, DType dtype, Device device = {});
  // The same for memory that must not be written, such as a mapped file. A call that would write to the tensor, or to
  // any view of it, is an error.
  static Tensor wrap_read_only(Memory memory, Geometry geometry, DType dtype, Device device = {});
  // Another view of this tensor's storage, with no dispatch and none of its layers.
  Tensor view(Geometry geometry) const;

  // Another tensor of the same data, with none of its layers.
  Tensor alias() const { return Tensor(impl().alias()); }

  bool defined() const noexcept { return static_cast<bool>(impl_); }
  bool is_same(const Tensor& other) const noexcept { return impl_ == other.impl_; }
  uint32_t use_count() const noexcept { return impl_ ? impl_->use_count() : 0; }

  TensorImpl& impl() const {
    if (!impl_) [[unlikely]]
      fail_undefined();
    return *impl_;
  }
  // Null unless the tensor is of that kind.
  template <std::derived_from<TensorImpl> T>
  T* impl_as() const {
    return impl().kind_ == T::kKind ? static_cast<T*>(impl_.get()) : nullptr;
  }

  TensorTypeSet type_set() const { return impl().type_set_ - detail::kFlags; }
  // The one backend among its ids.
  TensorTypeId backend() const {
    return layout() == Layout::Strided ? device().type() : backend_for(device(), layout());
  }
  DType dtype() const { return impl().dtype_; }
  Device device() const { return impl().device_; }
  Layout layout() const { return impl().layout_; }
  TensorOptions options() const { return TensorOptions(dtype()).device(device()).layout(layout()); }
  ListRef<int64_t> sizes() const { return impl().geometry_.sizes; }
  int64_t dim() const { return static_cast<int64_t>(sizes().size()); }
  // A negative dimension counts from the end. One that the tensor does not have is an error.
  int64_t size(int64_t dim) const { return sizes()[index_of(dim)]; }
  int64_t element_size() const { return keyway::element_size(dtype()); }
  int64_t numel() const { return impl().numel_; }
  bool is_contiguous() const { return impl().contiguous_; }
  bool has_storage() const { return static_cast<bool>(impl().storage_); }
  bool is_read_only() const { return impl().type_set_.has(detail::kReadOnlyFlag); }

  // These are errors for a tensor with no storage.
  const Ref<Storage>& storage() const { return strided().storage_; }
  const Geometry& geometry() const { return strided().geometry_; }
  ListRef<int64_t> strides() const { return geometry().strides; }
  int64_t stride(int64_t dim) const { return strides()[index_of(dim)]; }
  int64_t storage_offset() const { return geometry().offset; }

  // The first element, in the memory of the tensor's device. An error on Meta. Do not write through it if
  // the tensor is read-only.
  void* raw_data() const {
    const TensorImpl& self = strided();
    if (self.device_.is_meta()) [[unlikely]]
      fail_no_data();
    const int64_t offset = self.numel_ == 0 ? 0 : self.geometry_.offset * keyway::element_size(self.dtype_);
    return static_cast<std::byte*>(self.storage_->data()) + offset;
  }
  // The same, and an error unless T is the dtype's type.
  template <Element T>
  T* data() const {
    if (dtype() != kDTypeOf<T>) [[unlikely]]
      fail_dtype(kDTypeOf<T>);
    return static_cast<T*>(raw_data());
  }

 private:
  friend struct Traits<Tensor>;

  static Tensor wrap(Memory memory, Geometry geometry, DType dtype, Device device, bool read_only);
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

// Whether they have the same backend and dtype. Layers and device indices do not count.
inline bool type_equal(const Tensor& a, const Tensor& b) {
  return a.backend() == b.backend() && a.dtype() == b.dtype();
}

// Whether it is a 0-d CPU tensor. A kernel on any device can read such a tensor as it would a number.
inline bool is_host_constant(const Tensor& tensor) { return tensor.device().is_cpu() && tensor.dim() == 0; }

// A shallow copy: `tensor` takes the data, shape, dtype and device of `source`, for every handle, and keeps its own
// layers. They need one TensorImpl kind, and backends that are the same, both dense or both sparse. A tensor with
// layers must keep its rank. Not safe beside other uses of the tensor.
KEYWAY_API void set_data(const Tensor& tensor, const Tensor& source);

// The bytes of storage that `geometry` reaches, its offset included; 0 with no elements.
// An error if it is malformed or overflows.
KEYWAY_API int64_t storage_bytes(const Geometry& geometry, DType dtype);

// "float32[2, 3] on cpu"
KEYWAY_API std::string describe(const Tensor& tensor);

}  // namespace keyway
