#include "cpu/stand_ins.h"

#include <algorithm>

namespace keyway::detail {

void StandIns::add(const Tensor& original, bool to_the_end) {
  // A range begins at a multiple of every element size.
  constexpr int64_t kAlignment = 16;
  const Ref<Storage>& storage = original.storage();
  const int64_t first = std::min(original.storage_offset() * element_size(original.dtype()), storage->bytes());
  const int64_t begin = first / kAlignment * kAlignment;
  const int64_t end =
      to_the_end ? storage->bytes() : std::max(begin, storage_bytes(original.geometry(), original.dtype()));
  Range& range = ranges_.try_emplace(storage.get(), Range{.source = storage, .begin = begin, .end = end}).first->second;
  range.begin = std::min(range.begin, begin);
  range.end = std::max(range.end, end);
  pairs_.try_emplace(&original.impl(), Pair{.original = original});
}

int64_t StandIns::make() {
  int64_t copied = 0;
  for (auto& [source, range] : ranges_) {
    const int64_t bytes = range.end - range.begin;
    range.copy = make_ref<Storage>(bytes, device_);
    if (device_.is_meta()) continue;
    copy_bytes(range.copy->data(), range.copy->device(), static_cast<const std::byte*>(source->data()) + range.begin,
               source->device(), static_cast<size_t>(bytes));
    copied += bytes;
  }
  for (auto& [impl, pair] : pairs_) {
    const Range& range = ranges_.at(pair.original.storage().get());
    Geometry geometry = pair.original.geometry();
    pair.shift = range.begin / element_size(pair.original.dtype());
    geometry.offset -= pair.shift;
    pair.stand_in = Tensor(make_ref<TensorImpl>(range.copy, std::move(geometry), pair.original.dtype()));
    originals_.emplace(&pair.stand_in.impl(), &pair.original);
    copies_.insert(range.copy.get());
  }
  return copied;
}

Tensor StandIns::of(const Tensor& tensor) const {
  const auto found = pairs_.find(&tensor.impl());
  return found != pairs_.end() ? found->second.stand_in : tensor;
}

const Tensor* StandIns::original_of(const Tensor& stand_in) const {
  const auto found = originals_.find(&stand_in.impl());
  return found != originals_.end() ? found->second : nullptr;
}

bool StandIns::shares_storage_with(const Tensor& tensor) const {
  return tensor.has_storage() && copies_.contains(tensor.storage().get());
}

bool StandIns::can_go_back(const Tensor& original) const {
  const Tensor& stand_in = pairs_.at(&original.impl()).stand_in;
  const Range& range = ranges_.at(original.storage().get());
  return stand_in.dtype() == original.dtype() && stand_in.storage() == range.copy &&
         (range.end == range.source->bytes() ||
          storage_bytes(stand_in.geometry(), stand_in.dtype()) <= range.end - range.begin);
}

Geometry StandIns::geometry_for(const Tensor& original) const {
  const Pair& pair = pairs_.at(&original.impl());
  Geometry geometry = pair.stand_in.geometry();
  geometry.offset += pair.shift;
  return geometry;
}

IValue StandIns::substitute(const IValue& value, FunctionRef<bool(Device)> is_replaced) const {
  if (value.type_set().empty()) return value;
  return map_leaves(value, [&](const IValue& leaf) -> IValue {
    if (leaf.is_tensor()) return of(leaf.to<Tensor>());
    if (leaf.kind() == IValue::Kind::Device && is_replaced(leaf.to<Device>())) return device_;
    if (leaf.kind() != IValue::Kind::TensorOptions) return leaf;
    const auto options = leaf.to<TensorOptions>();
    return options.has_device() && is_replaced(options.device()) ? options.device(device_) : options;
  });
}

}  // namespace keyway::detail
