#include <keyway/container_traits.h>
#include <keyway/meta.h>
#include <keyway/ops.h>
#include <keyway/parallel.h>
#include <keyway/shapes.h>

#include <cmath>
#include <numeric>

#include "aten.h"
#include "matrix_product.h"

namespace keyway::pytorch {
namespace {

using Ints = ListRef<int64_t>;
using std::optional;

// A matrix whose rows or columns are contiguous.
Tensor for_product(const Tensor& matrix) {
  const bool fits = (matrix.stride(1) == 1 && matrix.stride(0) >= matrix.size(1)) ||
                    (matrix.stride(0) == 1 && matrix.stride(1) >= matrix.size(0));
  return fits ? matrix : clone(matrix, MemoryFormat::Contiguous);
}

template <class T>
MatrixView<T> columns_of(const Tensor& matrix, int64_t begin, int64_t end) {
  const bool by_columns = matrix.stride(1) != 1 || matrix.stride(0) < matrix.size(1);
  return {matrix.data<T>() + (begin * matrix.stride(1)), matrix.size(0), end - begin, matrix.stride(by_columns ? 1 : 0),
          by_columns};
}

// `out` is contiguous. All three have elements, of float32 or float64.
void multiply_into(const Tensor& out, const Tensor& left, const Tensor& right) {
  constexpr int64_t kWorkForThread = int64_t{1} << 21U;
  const Tensor a = for_product(left);
  const Tensor b = for_product(right);
  visit_dtypes<float, double>(out.dtype(), [&]<class T>(std::type_identity<T>) {
    auto* multiply = baseline::multiply<T>;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) multiply = avx2::multiply<T>;
#endif
    // The blocks do not depend on the number of threads, so neither do the results.
    const int64_t width = std::max<int64_t>(512, kWorkForThread / a.numel());
    parallel_for(0, (b.size(1) + width - 1) / width, 1, [&](int64_t first, int64_t last) {
      for (int64_t begin = first * width; begin < std::min(last * width, b.size(1)); begin += width) {
        multiply(columns_of<T>(a, 0, a.size(1)), columns_of<T>(b, begin, std::min(begin + width, b.size(1))),
                 out.data<T>() + begin, out.size(1));
      }
    });
  });
}

Tensor mm(const Tensor& self, const Tensor& mat2) {
  if (self.dim() != 2 || mat2.dim() != 2 || self.size(1) != mat2.size(0) || self.dtype() != mat2.dtype())
    fail_unnamed(ErrorCode::ShapeMismatch, "It cannot multiply ", describe(self), " by ", describe(mat2), ".");
  if (self.numel() == 0 || mat2.numel() == 0) return zeros({self.size(0), mat2.size(1)}, self.options());
  const DType wide = self.dtype() == DType::Float16 || self.dtype() == DType::BFloat16 ? DType::Float32 : self.dtype();
  const Tensor out = empty({self.size(0), mat2.size(1)}, wide);
  multiply_into(out, to(self, wide), to(mat2, wide));
  return to(out, self.dtype());
}

Tensor matmul(const Tensor& self, const Tensor& other) {
  if (self.dim() == 0 || other.dim() == 0) fail_unnamed(ErrorCode::ShapeMismatch, "It cannot multiply a 0-d tensor.");
  if (other.dim() == 1) return squeeze(matmul(self, unsqueeze(other, 1)), -1);
  if (self.dim() == 1) return squeeze(matmul(unsqueeze(self, 0), other), -2);
  if (self.dim() == 2 && other.dim() == 2) return mm(self, other);
  const auto batch_of = [](const Tensor& each) {
    return empty(each.sizes().first(each.sizes().size() - 2), Device(kMeta));
  };
  const Dims batch = broadcast_sizes("aten::matmul", batch_of(self), batch_of(other));
  const int64_t count = std::accumulate(batch.begin(), batch.end(), int64_t{1}, std::multiplies());
  const auto with_batch = [&](int64_t rows, int64_t columns) {
    std::vector<int64_t> sizes(batch.begin(), batch.end());
    sizes.insert(sizes.end(), {rows, columns});
    return sizes;
  };
  const auto stacked = [&](const Tensor& each) {
    return reshape(expand(each, with_batch(each.size(-2), each.size(-1))), {count, each.size(-2), each.size(-1)});
  };
  Tensor out = empty(with_batch(self.size(-2), other.size(-1)), self.options());
  const std::array<Tensor, 3> stacks = {stacked(out), stacked(self), stacked(other)};
  for (int64_t i = 0; i < count; ++i)
    copy_(select(stacks[0], 0, i), mm(select(stacks[1], 0, i), select(stacks[2], 0, i)));
  return out;
}

// The shapes of a reduction over `dims`, or over every dimension if there are none.
struct Reduction {
  Reduction(const Tensor& self, Ints dims, bool keepdim) {
    const std::set<int64_t> chosen = dim_indices(self, dims);
    std::vector<int64_t> reduced;
    for (int64_t i = 0; i < self.dim(); ++i) {
      const bool goes = dims.empty() || chosen.contains(i);
      (goes ? reduced : order).push_back(i);
      with_ones.push_back(goes ? 1 : self.size(i));
      if (keepdim || !goes) sizes.push_back(with_ones.back());
    }
    order.insert(order.end(), reduced.begin(), reduced.end());
  }

  std::vector<int64_t> sizes;      // of the result
  std::vector<int64_t> with_ones;  // the same with 1 for each reduced dimension
  std::vector<int64_t> order;      // the dimensions, with the reduced ones last
};

Tensor sum(const Tensor& self, const optional<std::vector<int64_t>>& dims, bool keepdim, optional<DType> dtype) {
  const Reduction reduction(self, dims.value_or(std::vector<int64_t>()), keepdim);
  const DType wanted = dtype.value_or(kind_of(self.dtype()) < DTypeKind::Floating ? DType::Int64 : self.dtype());
  const Tensor total = reshape(sum_to_size(to(self, wanted), reduction.with_ones), reduction.sizes);
  return total.storage() == self.storage() ? clone(total) : total;
}

// PyTorch's order of numbers, in which NaN is the greatest.
template <class T>
bool is_less(T a, T b) {
  if constexpr (std::floating_point<T>) return a < b || (std::isnan(b) && !std::isnan(a));
  return a < b;
}

// Calls `use` with a contiguous copy of `tensor`, as the elements of a dtype that holds its values and has their order.
template <class Use>
void with_ordered_elements(const Tensor& tensor, const Use& use) {
  DType wide = kind_of(tensor.dtype()) < DTypeKind::Floating ? DType::Int64 : DType::Float32;
  if (!holds_exactly(wide, tensor.dtype())) wide = tensor.dtype();
  const Tensor copy = copy_(empty(tensor.sizes(), wide), tensor);
  visit_dtypes<int64_t, uint64_t, float, double>(wide,
                                                 [&]<class T>(std::type_identity<T>) { use(copy, copy.data<T>()); });
}

Tensor amax(const Tensor& self, Ints dims, bool keepdim) {
  const Reduction reduction(self, dims, keepdim);
  Tensor result;
  with_ordered_elements(permute(self, reduction.order), [&]<class T>(const Tensor& copy, const T* values) {
    result = empty(reduction.sizes, copy.dtype());
    const int64_t length = self.numel() / std::max<int64_t>(result.numel(), 1);
    if (length == 0 && result.numel() != 0) fail_unnamed(ErrorCode::InvalidArgument, "No elements have a maximum.");
    for (T& each : std::span(result.data<T>(), static_cast<size_t>(result.numel()))) {
      each = *std::max_element(values, values + length, is_less<T>);
      values += length;
    }
  });
  return to(result, self.dtype());
}

std::tuple<Tensor, Tensor> sort(const Tensor& self, optional<bool> /*stable*/, int64_t dim, bool descending) {
  if (self.dim() == 0) return {clone(self), zeros({}, DType::Int64)};
  std::tuple<Tensor, Tensor> results;
  with_ordered_elements(transpose(self, dim, -1), [&]<class T>(const Tensor& copy, T* values) {
    const Tensor indices = empty(copy.sizes(), DType::Int64);
    std::vector<std::pair<T, int64_t>> row(static_cast<size_t>(copy.size(-1)));
    for (int64_t *index = indices.data<int64_t>(), *end = index + indices.numel(); index != end;) {
      for (int64_t i = 0; auto& each : row) each = {values[i], i}, ++i;
      std::ranges::sort(row, [&](const auto& a, const auto& b) {
        if (is_less(a.first, b.first)) return !descending;
        return is_less(b.first, a.first) ? descending : a.second < b.second;  // equal values keep their order
      });
      for (const auto& each : row) std::tie(*values++, *index++) = each;
    }
    results = {transpose(to(copy, self.dtype()), dim, -1), transpose(indices, dim, -1)};
  });
  return results;
}

Tensor divide(const Tensor& self, const Tensor& other) {
  const DType promoted = result_type("aten::div", {self, other});
  if (kind_of(promoted) == DTypeKind::Complex) fail_unnamed(ErrorCode::TypeMismatch, "It has no complex kernel.");
  const DType dtype = kind_of(promoted) == DTypeKind::Floating ? promoted : DType::Float32;
  const Tensor result =
      copy_(empty(broadcast_sizes("aten::div", self, other), dtype == DType::Float64 ? dtype : DType::Float32), self);
  const Tensor divisors = other.numel() == 1 ? to(other, result.dtype()) : copy_(empty_like(result), other);
  visit_dtypes<float, double>(result.dtype(), [&]<class T>(std::type_identity<T>) {
    const T* divisor = divisors.data<T>();
    const int64_t step = other.numel() == 1 ? 0 : 1;
    for (T& each : std::span(result.data<T>(), static_cast<size_t>(result.numel())))
      each /= *std::exchange(divisor, divisor + step);
  });
  return to(result, dtype);
}

Tensor subtract(const Tensor& self, const Tensor& other, Scalar alpha) {
  const Tensor scaled = mul(to(other, result_type("aten::subtract", {self, other})), alpha);
  return add(self, mul(scaled, -1));
}

}  // namespace

void define_arithmetic_operators(AtenLibrary& aten) {
  aten.for_cpu("aten::mm(Tensor self, Tensor mat2) -> Tensor", mm);
  aten.for_cpu("aten::mm.out(Tensor self, Tensor mat2, *, Tensor(a!) out) -> Tensor(a!)",
               [](const Tensor& self, const Tensor& mat2, const Tensor& out) {
                 const Tensor product = mm(self, mat2);
                 return copy_(out.sizes() == product.sizes() ? out : resize_as_(out, product), product);
               });
  aten.for_cpu("aten::matmul(Tensor self, Tensor other) -> Tensor", matmul);
  aten.for_cpu(
      "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor "
      "indices)",
      sort);
  aten.for_cpu("aten::amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", amax);
  aten.for_cpu("aten::div.Tensor(Tensor self, Tensor other) -> Tensor", divide);
  aten.for_all(
      "aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor", sum);
  aten.for_all("aten::subtract.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", subtract);
}

}  // namespace keyway::pytorch
