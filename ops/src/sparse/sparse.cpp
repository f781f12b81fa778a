// The sparse tensor class, and the functions of sparse.h that callers use.
#include <keyway/call.h>
#include <keyway/ops.h>
#include <keyway/sparse.h>

#include "builtin/register.h"

namespace keyway {

SparseImpl::SparseImpl(Tensor places, Tensor values, ListRef<int64_t> size)
    : TensorImpl(kKind, size, values.dtype(), values.device(), Layout::Sparse),
      places_(std::move(places)),
      values_(std::move(values)) {
  if (is_storage_dtype(values_.dtype())) {
    fail_unnamed(ErrorCode::TypeMismatch, "A sparse tensor cannot hold ", values_.dtype(),
                 ". Use `to` to convert it to a wider dtype.");
  }
  if (places_.dtype() != DType::Int64 || places_.dim() != 1 || places_.sizes() != values_.sizes() ||
      places_.device() != values_.device()) {
    fail(ErrorCode::InvalidArgument, "A sparse tensor cannot have the places ", describe(places_), " and the values ",
         describe(values_), ".");
  }
}

const SparseImpl& SparseImpl::of(const Tensor& tensor) {
  const auto* sparse = tensor.impl_as<SparseImpl>();
  if (sparse == nullptr)
    fail_unnamed(ErrorCode::TypeMismatch, "Expected a sparse COO tensor, but it is ", describe(tensor), ".");
  return *sparse;
}

Ref<TensorImpl> SparseImpl::alias() const { return make_ref<SparseImpl>(places_, values_, sizes()); }

void SparseImpl::share_fields(const TensorImpl& other) {
  const auto& source = static_cast<const SparseImpl&>(other);
  places_ = source.places_;
  values_ = source.values_;
}

Tensor sparse_coo(const Tensor& indices, const Tensor& values, ListRef<int64_t> size) {
  return call_unboxed<"core::sparse_coo">(indices, values, size);
}
Tensor to_sparse(const Tensor& self) { return call_unboxed<"core::to_sparse">(self); }
Tensor to_dense(const Tensor& self) { return call_unboxed<"core::to_dense">(self); }

Tensor sparse_values(const Tensor& sparse) { return call_unboxed<"core::sparse_values">(sparse); }

Tensor sparse_indices(const Tensor& sparse) {
  const Tensor host = detail::contiguous_on(Device(), SparseImpl::of(sparse).places(), DType::Int64);
  const int64_t count = host.numel();
  const Dims strides = contiguous_strides(sparse.sizes());
  std::vector<int64_t> indices;
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    for (const int64_t place : std::span(host.data<int64_t>(), count))
      indices.push_back(place / strides[dim] % sparse.sizes()[dim]);
  }
  return to(tensor<int64_t>(indices, {sparse.dim(), count}), sparse.device());
}

}  // namespace keyway
