// The operators of PyTorch's own that published extensions call.
#pragma once

#include <keyway/library.h>
#include <keyway/meta.h>

#include <algorithm>
#include <set>

namespace keyway::pytorch {

class AtenLibrary {
 public:
  explicit AtenLibrary(Library& library) : library_(library) {}

  // Defines an operator unless keyway.torch has, and gives it a kernel for the CPU. That ranks below PyTorch's own.
  template <class Kernel>
  std::string for_cpu(std::string_view schema, Kernel kernel, SourceLine where = SourceLine::here()) {
    const std::string name(schema.substr(0, schema.find('(')));
    if (std::ranges::count(detail::overload_names(name), name) == 0)
      library_.def(schema, OperatorOptions{.mixed_devices = true}, where);
    library_.impl(name, kCPU, kernel, kOptions, where);
    return name;
  }

  // For a kernel that only calls built-in operators, and so can also serve an extension's CUDA and Meta kernels.
  template <class Kernel>
  void for_all(std::string_view schema, Kernel kernel, SourceLine where = SourceLine::here()) {
    const std::string name = for_cpu(schema, kernel, where);
    for (const TensorTypeId id : {kMeta, library_.foreign_backend("CUDA", true)})
      library_.impl(name, id, kernel, kOptions, where);
  }

 private:
  static constexpr KernelOptions kOptions{.rank = -2};
  Library& library_;
};

// A dimension's index, where a negative one counts from the end. A tensor with none is taken to have one.
inline int64_t dim_index(const Tensor& tensor, int64_t dim) {
  const int64_t count = std::max<int64_t>(tensor.dim(), 1);
  if (dim < -count || dim >= count)
    fail_unnamed(ErrorCode::InvalidArgument, describe(tensor), " has no dimension ", dim, ".");
  return dim < 0 ? dim + count : dim;
}

// As dim_index for each. It is an error if two are the same.
inline std::set<int64_t> dim_indices(const Tensor& tensor, ListRef<int64_t> dims) {
  std::set<int64_t> indices;
  for (const int64_t dim : dims) indices.insert(dim_index(tensor, dim));
  if (indices.size() != dims.size()) fail_unnamed(ErrorCode::InvalidArgument, dims, " has one dimension twice.");
  return indices;
}

// The shape to which two tensors broadcast.
inline Dims broadcast_sizes(std::string_view op, const Tensor& a, const Tensor& b) {
  return TensorSpec::elementwise(op, {a, b}, DType::Bool).geometry().sizes;
}

// Those that make, view and rearrange tensors.
void define_memory_operators(AtenLibrary& aten);
// Those that compute.
void define_arithmetic_operators(AtenLibrary& aten);

}  // namespace keyway::pytorch
