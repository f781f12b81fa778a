// Sparse tensors in coordinate (COO) form.
#pragma once

#include <keyway/library.h>

#include <string_view>

namespace keyway {

// `indices` is an integer tensor of [rank, count] and `values` is [count]; both are copied. Values with the same index
// are summed, and an index out of range is an error.
KEYWAY_API Tensor sparse_coo(const Tensor& indices, const Tensor& values, ListRef<int64_t> size);
// These return `self` if it already has that layout. to_sparse leaves out zeros of either sign.
KEYWAY_API Tensor to_sparse(const Tensor& self);
KEYWAY_API Tensor to_dense(const Tensor& self);

// A copy of the indices, as int64 in row-major order with no repeats; and the values themselves.
KEYWAY_API Tensor sparse_indices(const Tensor& sparse);
KEYWAY_API Tensor sparse_values(const Tensor& sparse);

// Declares the sparse backend of a dense one. Its kernels are written in terms of the dense backend's.
KEYWAY_API TensorTypeId register_sparse_backend(Library& library, std::string_view name, TensorTypeId device_type,
                                                SourceLine where = SourceLine::here());

// For kernels.
class KEYWAY_API SparseImpl final : public TensorImpl {
 public:
  static constexpr uint64_t kKind = type_code("keyway::SparseImpl");

  // `places` is int64 of [count], on the device of `values`: the row-major number of each value's element, ascending.
  SparseImpl(Tensor places, Tensor values, ListRef<int64_t> size);

  // An error for a tensor of another kind.
  static const SparseImpl& of(const Tensor& tensor);

  // Several tensors may share the places, so never write to them.
  Tensor places() const { return places_.alias(); }
  Tensor values() const { return values_.alias(); }

 private:
  Ref<TensorImpl> alias() const override;
  void share_fields(const TensorImpl& other) override;

  Tensor places_;
  Tensor values_;
  Dims size_;  // unused, but released programs allocate room for it
};

}  // namespace keyway
