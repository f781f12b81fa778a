#include <keyway/container_traits.h>
#include <keyway/meta.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>

#include <cstring>
#include <fstream>
#include <numeric>

#include "aten.h"

namespace keyway::pytorch {
namespace {

using Ints = ListRef<int64_t>;
using std::optional;

constexpr const char* kOptionsText =
    "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";

// Memory that is not pinned serves wherever pinned memory would, so `pin_memory` is ignored.
TensorOptions options_from(TensorOptions usual, optional<DType> dtype, optional<Layout> layout,
                           optional<Device> device) {
  return usual.dtype(dtype.value_or(usual.dtype()))
      .layout(layout.value_or(Layout::Strided))
      .device(device.value_or(usual.device()));
}

Tensor empty_as(Ints size, optional<DType> dtype, optional<Layout> layout, optional<Device> device,
                optional<bool> /*pin_memory*/, optional<MemoryFormat> format) {
  const TensorOptions options = options_from(DType::Float32, dtype, layout, device);
  return format ? empty_like(empty(size, Device(kMeta)), options, format) : empty(size, options);
}

Tensor new_empty(const Tensor& self, Ints size, optional<DType> dtype, optional<Layout> layout, optional<Device> device,
                 optional<bool> /*pin_memory*/) {
  return empty(size, options_from(self.options(), dtype, layout, device));
}

Tensor converted(const Tensor& self, optional<DType> dtype, optional<Layout> layout, optional<Device> device,
                 optional<bool> /*pin_memory*/, bool /*non_blocking*/, bool copy, optional<MemoryFormat> format) {
  const Tensor moved = to(self, options_from(self.options(), dtype, layout, device));
  if (copy && moved.storage() == self.storage()) return clone(moved, format);
  return format && *format != MemoryFormat::Preserve ? contiguous(moved, *format) : moved;
}

Tensor from_file(const std::string& filename, optional<bool> shared, optional<int64_t> size, optional<DType> dtype,
                 optional<Layout> /*layout*/, optional<Device> /*device*/, optional<bool> /*pin_memory*/) {
  if (shared.value_or(false)) fail_unnamed(ErrorCode::InvalidArgument, "Keyway cannot map a file as shared.");
  Tensor result = empty({size.value_or(0)}, dtype.value_or(DType::Float32));
  const int64_t bytes = result.numel() * result.element_size();
  if (!std::ifstream(filename, std::ios::binary).read(static_cast<char*>(result.raw_data()), bytes))
    fail_unnamed(ErrorCode::Io, "Cannot read ", bytes, " bytes from ", filename, ".");
  return result;
}

Tensor flatten(const Tensor& self, int64_t start_dim, int64_t end_dim) {
  if (self.dim() == 0) return reshape(self, {1});
  std::vector<int64_t> sizes(self.sizes().begin(), self.sizes().end());
  const auto first = sizes.begin() + dim_index(self, start_dim);
  const auto last = sizes.begin() + dim_index(self, end_dim);
  if (first > last) fail_unnamed(ErrorCode::InvalidArgument, "start_dim cannot come after end_dim.");
  *first = std::accumulate(first, last + 1, int64_t{1}, std::multiplies());
  sizes.erase(first + 1, last + 1);
  return reshape(self, sizes);
}

Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  const int64_t size = self.size(dim);
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first)
    fail_unnamed(ErrorCode::InvalidArgument, length, " elements from ", start, " are not within ", size, ".");
  return slice(self, dim, first, first + length);
}

Tensor select_indices(const Tensor& self, int64_t dim, Ints indices) {
  const Tensor source = contiguous(self.dim() == 0 ? unsqueeze(self, 0) : self);
  std::vector<int64_t> sizes(source.sizes().begin(), source.sizes().end());
  const auto chosen = sizes.begin() + dim_index(self, dim);
  const int64_t count = std::exchange(*chosen, std::ssize(indices));
  for (const int64_t index : indices) {
    if (index < 0 || index >= count)
      fail_unnamed(ErrorCode::InvalidArgument, "The index ", index, " is not below ", count, ".");
  }
  const Tensor result = empty(sizes, self.options());
  const int64_t run = std::accumulate(chosen + 1, sizes.end(), self.element_size(), std::multiplies());
  auto* to = static_cast<std::byte*>(result.raw_data());
  const auto* from = static_cast<const std::byte*>(source.raw_data());
  for (const std::byte* end = to + (result.numel() * result.element_size()); to != end; from += count * run) {
    for (const int64_t index : indices) to = std::copy_n(from + (index * run), run, to);
  }
  return self.dim() == 0 ? reshape(result, {}) : result;
}

Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  if (index.dim() > 1 || (index.dtype() != DType::Int64 && index.dtype() != DType::Int32))
    fail_unnamed(ErrorCode::TypeMismatch, "The index must be a vector of int32 or int64, not ", describe(index), ".");
  const Tensor indices = contiguous(to(index, DType::Int64));
  return select_indices(self, dim, {indices.data<int64_t>(), static_cast<size_t>(indices.numel())});
}

Tensor masked_select(const Tensor& self, const Tensor& mask) {
  const Dims sizes = broadcast_sizes("aten::masked_select", self, mask);
  const Tensor flags = contiguous(expand(mask, sizes));
  std::vector<int64_t> indices;
  for (int64_t i = 0; const bool flag : std::span(flags.data<bool>(), static_cast<size_t>(flags.numel()))) {
    if (flag) indices.push_back(i);
    ++i;
  }
  return select_indices(reshape(expand(self, sizes), {flags.numel()}), 0, indices);
}

Tensor flip(const Tensor& self, Ints dims) {
  Tensor result = dims.empty() ? clone(self) : self;
  for (const int64_t dim : dim_indices(self, dims)) {
    std::vector<int64_t> backwards(static_cast<size_t>(self.dim() == 0 ? 1 : self.size(dim)));
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    result = select_indices(result, dim, backwards);
  }
  return result;
}

Tensor rot90(const Tensor& self, int64_t k, Ints dims) {
  if (dim_indices(self, dims).size() != 2)
    fail_unnamed(ErrorCode::InvalidArgument, "It needs two dimensions, not ", dims, ".");
  const int64_t turns = ((k % 4) + 4) % 4;
  if (turns % 2 == 0) return flip(self, turns == 0 ? Ints() : dims);
  return transpose(flip(self, {dims[turns == 1 ? 1 : 0]}), dims[0], dims[1]);
}

Tensor cat(ListRef<Tensor> tensors, int64_t dim) {
  if (tensors.empty()) fail_unnamed(ErrorCode::InvalidArgument, "It needs at least one tensor.");
  const DType dtype = result_type("aten::cat", std::vector<Operand>(tensors.begin(), tensors.end()));
  // PyTorch lets an empty vector stand beside tensors of any shape.
  std::vector<Tensor> parts;
  std::ranges::copy_if(tensors, std::back_inserter(parts), [](const Tensor& each) { return each.sizes() != Ints{0}; });
  if (parts.empty()) return empty({0}, tensors[0].options().dtype(dtype));
  std::vector<int64_t> sizes(parts[0].sizes().begin(), parts[0].sizes().end());
  int64_t total = 0;
  for (const Tensor& part : parts) total += part.size(dim);
  sizes[static_cast<size_t>(dim_index(parts[0], dim))] = total;
  Tensor result = empty(sizes, parts[0].options().dtype(dtype));
  for (int64_t start = 0; const Tensor& part : parts) {
    const Tensor place = narrow(result, dim, std::exchange(start, start + part.size(dim)), part.size(dim));
    if (place.sizes() != part.sizes())
      fail_unnamed(ErrorCode::ShapeMismatch, "It cannot join ", parts[0].sizes(), " and ", part.sizes(), ".");
    copy_(place, part);
  }
  return result;
}

void define_factories(AtenLibrary& aten) {
  aten.for_all(concat("aten::empty.memory_format(SymInt[] size, *, ", kOptionsText,
                      ", MemoryFormat? memory_format=None) -> Tensor"),
               empty_as);
  aten.for_all(
      concat("aten::empty_like(Tensor self, *, ", kOptionsText, ", MemoryFormat? memory_format=None) -> Tensor"),
      [](const Tensor& self, optional<DType> dtype, optional<Layout> layout, optional<Device> device,
         optional<bool> /*pin_memory*/, optional<MemoryFormat> format) {
        return empty_like(self, options_from(self.options(), dtype, layout, device), format);
      });
  aten.for_all(concat("aten::new_empty(Tensor self, SymInt[] size, *, ", kOptionsText, ") -> Tensor"), new_empty);
  aten.for_all(
      concat("aten::new_zeros(Tensor self, SymInt[] size, *, ", kOptionsText, ") -> Tensor"),
      [](const Tensor& self, Ints size, optional<DType> dtype, optional<Layout> layout, optional<Device> device,
         optional<bool> /*pin_memory*/) { return zeros(size, options_from(self.options(), dtype, layout, device)); });
  aten.for_all(concat("aten::full(SymInt[] size, Scalar fill_value, *, ", kOptionsText, ") -> Tensor"),
               [](Ints size, Scalar value, optional<DType> dtype, optional<Layout> layout, optional<Device> device,
                  optional<bool> /*pin_memory*/) {
                 return fill_(empty(size, options_from(result_type("aten::full", {value}), dtype, layout, device)),
                              value);
               });
  aten.for_cpu(concat("aten::from_file(str filename, bool? shared=None, int? size=0, *, ", kOptionsText, ") -> Tensor"),
               from_file);
}

void define_copies(AtenLibrary& aten) {
  aten.for_all(concat("aten::to.dtype_layout(Tensor(a) self, *, ", kOptionsText,
                      ", bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)"),
               converted);
  aten.for_all("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor", clone);
  aten.for_all("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)", contiguous);
  aten.for_all("aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
               [](const Tensor& self, const Tensor& src, bool /*non_blocking*/) { return copy_(self, src); });
  aten.for_all("aten::fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)", fill_);
  aten.for_all("aten::zero_(Tensor(a!) self) -> Tensor(a!)", [](const Tensor& self) { return fill_(self, 0); });
  aten.for_all("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", cat);
  aten.for_cpu("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", index_select);
  aten.for_cpu("aten::masked_select(Tensor self, Tensor mask) -> Tensor", masked_select);
  aten.for_cpu("aten::flip(Tensor self, int[] dims) -> Tensor", flip);
  aten.for_cpu("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", rot90);
}

void define_views(AtenLibrary& aten) {
  aten.for_all("aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)", flatten);
  aten.for_all("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)", narrow);
  aten.for_all("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", permute);
  aten.for_all("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", reshape);
  aten.for_all("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)", select);
  aten.for_all("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)",
               [](const Tensor& self, int64_t dim) { return squeeze(self, dim); });
  aten.for_all("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", transpose);
  aten.for_all("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", unsqueeze);
  aten.for_all("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)",
               [](const Tensor& self, Ints size) { return view(self, size); });
}

}  // namespace

void define_memory_operators(AtenLibrary& aten) {
  define_factories(aten);
  define_copies(aten);
  define_views(aten);
}

}  // namespace keyway::pytorch
