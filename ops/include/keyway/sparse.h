// Sparse tensors in coordinate (COO) format.
#pragma once

#include <keyway/library.h>

#include <string_view>

namespace keyway {

// Returns a sparse tensor of shape `size`, on the device of `values`. `indices` is an integer tensor of [number of
// dimensions, count] and `values` is [count]; both are copied. Values with the same index are summed. Other shapes are
// an error, as is an index out of range.
KEYWAY_API Tensor sparse_coo(const Tensor& indices, const Tensor& values, ListRef<int64_t> size);
// Returns a sparse copy of `self` on its device, which leaves out zeros of either sign, or `self` if it is sparse.
KEYWAY_API Tensor to_sparse(const Tensor& self);
// Returns a contiguous dense copy of a sparse tensor on its device, or `self` if it is dense already.
KEYWAY_API Tensor to_dense(const Tensor& self);

// Returns a copy of a sparse tensor's indices on its device, as int64 of [number of dimensions, count], in row-major
// order with no repeats. A tensor that is not sparse is an error.
KEYWAY_API Tensor sparse_indices(const Tensor& sparse);
// Returns a sparse tensor's values, in the order of sparse_indices. They are not copied, so a write to them changes the
// sparse tensor. A tensor that is not sparse is an error.
KEYWAY_API Tensor sparse_values(const Tensor& sparse);

// Declares the backend `name` for sparse tensors on the dense backend `device_type`, and returns its id. It registers
// kernels for `empty`, `to`, `equal`, `square`, and `pow` and `pow_` with a Scalar exponent, all written in terms of
// the dense backend's.
KEYWAY_API TensorTypeId register_sparse_backend(Library& library, std::string_view name, TensorTypeId device_type,
                                                SourceLine where = SourceLine::here());

// The TensorImpl of a sparse COO tensor, through which kernels read one or make one.
class KEYWAY_API SparseImpl final : public TensorImpl {
 public:
  // The code by which Tensor::impl_as recognizes this class.
  static constexpr uint64_t kKind = type_code("keyway::SparseImpl");

  // Makes a sparse tensor of shape `size` that shares `places` and `values`. `places` is int64 of [count], on the
  // device of `values`: the row-major number of each value's element, ascending. Its contents are not checked. Another
  // dtype, shape or device is an error, as are `values` of a storage dtype.
  SparseImpl(Tensor places, Tensor values, ListRef<int64_t> size);

  // Returns the SparseImpl of `tensor`, which still owns it. A tensor with another class of TensorImpl is an error.
  static const SparseImpl& of(const Tensor& tensor);

  // Returns a view of the row-major number of each value's element, as ascending int64. Several tensors may share the
  // places, so never write to them.
  Tensor places() const { return places_.alias(); }
  // Returns a view of the stored values, one for each place. A write to it changes the sparse tensor.
  Tensor values() const { return values_.alias(); }

 private:
  Ref<TensorImpl> alias() const override;
  void share_fields(const TensorImpl& other) override;

  Tensor places_;
  Tensor values_;
  Dims size_;  // unused, but released programs allocate room for it
};

}  // namespace keyway
