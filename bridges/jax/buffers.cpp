#include "buffers.h"

#include <keyway/container_traits.h>
#include <keyway/ops.h>

#include <algorithm>
#include <numeric>

namespace keyway::jax {
namespace {

// XLA's number for each DType but the last, which it lacks.
constexpr int kXlaTypes[] = {1, 6, 7, 8, 9, 2, 3, 4, 5, 10, 16, 11, 12, 15, 18, 20, 19, 25, 24, 33};

DType dtype_of(const xla::Buffer& buffer) {
  const int* found = std::ranges::find(kXlaTypes, buffer.dtype);
  if (found == std::end(kXlaTypes))
    fail_unnamed(ErrorCode::TypeMismatch, "Keyway lacks XLA's type ", buffer.dtype, ".");
  return static_cast<DType>(found - kXlaTypes);
}

ListRef<int64_t> sizes_of(const xla::Buffer& buffer) { return {buffer.sizes, static_cast<size_t>(buffer.rank)}; }

int64_t count_of(ListRef<int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Geometry geometry_of(const xla::Buffer& buffer) {
  return {.sizes = sizes_of(buffer), .strides = contiguous_strides(sizes_of(buffer))};
}

// A number that an operator returns goes as a 0-d array.
Tensor as_tensor(const IValue& number, DType dtype) {
  const auto value = number.to<Scalar>();
  if (dtype == DType::Int32 && !std::in_range<int32_t>(value.to<int64_t>())) {
    fail_unnamed(ErrorCode::Limit, "Its result ", number,
                 " needs int64, which JAX has turned off. Set jax_enable_x64.");
  }
  return fill_(empty({}, dtype), value);
}

}  // namespace

void fail_kept_view() {
  fail_unnamed(ErrorCode::BadKernel, "Another library's view of a tensor that it writes has outlived its kernel. ",
               "That memory is XLA's, so the view is no longer valid. Keep a copy instead.");
}

uint64_t hash_of_shapes(const xla::Frame& frame) {
  uint64_t hash = 0;
  for (const xla::Buffers* buffers : {&frame.operands, &frame.results}) {
    for (const xla::Buffer* buffer : std::span(buffers->items, static_cast<size_t>(buffers->count))) {
      hash = (hash * 31) + static_cast<uint64_t>(buffer->dtype);
      for (const int64_t size : sizes_of(*buffer)) hash = (hash + static_cast<uint64_t>(size)) * 0x9e3779b97f4a7c15;
    }
  }
  return hash | 1U;
}

CallBuffers::CallBuffers(const xla::Frame& frame, Device device, bool lends_outputs)
    : frame_(frame),
      device_(device),
      lends_outputs_(lends_outputs),
      holders_(static_cast<size_t>(frame.results.count)) {
  lends_briefly = true;
}

bool CallBuffers::take_back() {
  written_.clear();
  bool is_safe = true;
  for (const ListRef<Ref<Storage>> storages : {ListRef<Ref<Storage>>(lent_), ListRef<Ref<Storage>>(holders_)}) {
    for (const Ref<Storage>& storage : storages) {
      if (storage && storage->use_count() > 1) is_safe = detail::end_short_loan(*storage) && is_safe;
    }
  }
  return is_safe;
}

bool CallBuffers::has_kept_output() const {
  return std::ranges::any_of(holders_, [](const Ref<Storage>& holder) { return holder && holder->use_count() > 1; });
}

const xla::Buffer& CallBuffers::next_operand() {
  if (operands_taken_ == frame_.operands.count) fail_unnamed(ErrorCode::InvalidArgument, "XLA gave too few operands.");
  return *frame_.operands.items[operands_taken_++];
}

Tensor CallBuffers::lend(const xla::Buffer& buffer, bool is_read_only) {
  const Memory memory = detail::short_loan(buffer.data);
  Tensor tensor = is_read_only ? Tensor::wrap_read_only(memory, geometry_of(buffer), dtype_of(buffer), device_)
                               : Tensor::wrap(memory, geometry_of(buffer), dtype_of(buffer), device_);
  lent_.push_back(tensor.storage());
  return tensor;
}

Tensor CallBuffers::next_to_read() { return lend(next_operand(), true); }

Tensor CallBuffers::next_to_write() {
  const xla::Buffer& operand = next_operand();
  if (std::ssize(written_) == frame_.results.count || frame_.results.items[written_.size()]->data != operand.data)
    fail_unnamed(ErrorCode::InvalidArgument, "XLA gave no output in the memory of a written operand.");
  return written_.emplace_back(lend(operand, false));
}

int64_t CallBuffers::next_size() { return next_to_read().size(-1); }

IValue CallBuffers::next_number() {
  const Tensor given = next_to_read();
  const auto read = [&]<class T>(std::type_identity<T>) -> IValue {
    return *to(given, TensorOptions(kDTypeOf<T>).device(Device())).template data<T>();
  };
  switch (kind_of(given.dtype())) {
    case DTypeKind::Bool: return read(std::type_identity<bool>());
    case DTypeKind::Integer: return read(std::type_identity<int64_t>());
    case DTypeKind::Floating: return read(std::type_identity<double>());
    default: return read(std::type_identity<std::complex<double>>());
  }
}

Memory CallBuffers::allocate(Storage& storage, const Geometry& geometry, DType dtype) {
  const int64_t count = count_of(geometry.sizes);
  if (storage.device() != device_ || storage.bytes() != 0 ||
      storage_bytes(geometry, dtype) != count * element_size(dtype))
    return {};
  for (size_t i = written_.size(); i < holders_.size(); ++i) {
    const xla::Buffer& output = *frame_.results.items[i];
    const bool is_free = !holders_[i] || holders_[i]->use_count() == 1;
    if (!is_free || dtype_of(output) != dtype || count_of(sizes_of(output)) != count) continue;
    storage.retain();
    holders_[i] = Ref<Storage>::adopt(&storage);
    return lends_outputs_ ? detail::short_loan(output.data) : Memory();
  }
  return {};
}

void CallBuffers::deliver(ListRef<IValue> results) {
  absl::InlinedVector<Tensor, 4> tensors(written_.begin(), written_.end());
  const auto add = [&](const IValue& leaf) {
    if (leaf.is_none()) return IValue();
    if (tensors.size() == holders_.size()) fail_unnamed(ErrorCode::BadKernel, "It gave more results than on Meta.");
    const xla::Buffer& output = *frame_.results.items[tensors.size()];
    tensors.push_back(leaf.is_tensor() ? leaf.to<Tensor>() : as_tensor(leaf, dtype_of(output)));
    return IValue();
  };
  for (const IValue& result : results) result.is_tensor() ? add(result) : map_leaves(result, add);
  if (tensors.size() != holders_.size()) fail_unnamed(ErrorCode::BadKernel, "It gave fewer results than on Meta.");

  // An output whose memory holds anything but its own result is cleared first, since that may be another result.
  bool is_done = true;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const xla::Buffer& output = *frame_.results.items[i];
    const Tensor& tensor = tensors[i];
    if (tensor.sizes() != sizes_of(output) || tensor.dtype() != dtype_of(output)) {
      fail_unnamed(ErrorCode::BadKernel, "Its kernel gave ", describe(tensor),
                   ", but its shape rule or Meta kernel said ", dtype_of(output), sizes_of(output), ".");
    }
    if (tensor.numel() == 0 || (tensor.is_contiguous() && tensor.raw_data() == output.data)) {
      tensors[i] = {};
      continue;
    }
    is_done = false;
    if (holders_[i] && holders_[i]->use_count() > 1 && !detail::end_short_loan(*holders_[i])) fail_kept_view();
  }
  for (size_t i = 0; !is_done && i < tensors.size(); ++i) {
    if (tensors[i].defined()) copy_values(lend(*frame_.results.items[i], false), tensors[i]);
  }
}

}  // namespace keyway::jax
