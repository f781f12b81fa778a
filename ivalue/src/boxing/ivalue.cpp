// How IValues own, build and compare what they hold.
#include <absl/hash/hash.h>
#include <keyway/container_traits.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <unordered_set>

#include "boxing/ivalue_text.h"

namespace keyway {
namespace {

using detail::Boxes;
using Kind = IValue::Kind;

// What is inside a container. A part that it holds several times is counted each time, as a walk would meet it.
struct Census {
  uint64_t depth : 8 = 0;
  uint64_t values : 28 = 0;  // this stops just past kMaxPlacedValues
  uint64_t placed : 28 = 0;  // the tensors, Devices and TensorOptions
};

// Precedes the items of an owned string, complex number, list, tuple or dict. The payload points at the items
// themselves, so reading is the same whether they are owned or borrowed.
struct alignas(16) Header {
  std::atomic<size_t> count{1};
  Census census;
};

Header& header_of(const IValue& value) { return *(Boxes::payload<Header*>(value) - 1); }

bool is_container(const IValue& value) {
  return value.kind() == Kind::List || value.kind() == Kind::Tuple || value.kind() == Kind::Dict;
}

// Calls `visitor` with the stored items, as a ListRef of their real type.
template <class Visitor>
decltype(auto) visit_items(const IValue& value, const Visitor& visitor) {
  if (value.kind() == Kind::String) return visitor(Boxes::items<char>(value));
  switch (Boxes::item_kind(value)) {
    case Kind::Tensor: return visitor(Boxes::items<Tensor>(value));
    case Kind::Int: return visitor(Boxes::items<int64_t>(value));
    case Kind::Float: return visitor(Boxes::items<double>(value));
    case Kind::Bool: return visitor(Boxes::items<bool>(value));
    default: return visitor(Boxes::items<IValue>(value));
  }
}

// Items that are IValues always live behind a Header, even when the IValue that points at them is borrowed.
bool holds_ivalues(const IValue& value) { return is_container(value) && Boxes::item_kind(value) == Kind::None; }

bool is_placed(Kind kind) { return kind == Kind::Tensor || kind == Kind::Device || kind == Kind::TensorOptions; }

struct Totals {
  size_t depth;
  size_t values;
  size_t placed;
};

Totals totals_of(const IValue& value) {
  if (holds_ivalues(value)) {
    const Census census = header_of(value).census;
    return {census.depth, census.values, census.placed};
  }
  if (!is_container(value)) return {0, 1, is_placed(value.kind()) ? 1U : 0U};
  return {1, value.size() + 1, is_placed(Boxes::item_kind(value)) ? value.size() : 0};
}

// Whether a walk for tensors and devices must go into its items.
bool holds_placed_ivalues(const IValue& value) { return holds_ivalues(value) && header_of(value).census.placed != 0; }

// Allocates a Header and `length` items made by `item(index)`. Returns the items.
template <class T, class Maker>
T* make_block(size_t length, Census census, const Maker& item) {
  // Only the items' address is kept. If that were past the block's end, a leak checker would take the block for lost.
  const size_t bytes = sizeof(Header) + std::max<size_t>(length * sizeof(T), 1);
  auto* header = new (::operator new(bytes)) Header{.census = census};
  T* items = reinterpret_cast<T*>(header + 1);
  size_t made = 0;
  try {
    for (; made < length; ++made) new (items + made) T(item(made));
  } catch (...) {
    std::destroy_n(items, made);
    ::operator delete(header);
    throw;
  }
  return items;
}

template <class T>
IValue packed_list(ListRef<IValue> items) {
  T* block = make_block<T>(items.size(), {}, [&](size_t i) { return items[i].to<T>(); });
  return Boxes::adopt_items(Kind::List, detail::kPackedKind<T>, block, items.size());
}

template <class Getter>
IValue boxed_items(Kind kind, size_t length, const Getter& item) {
  Totals totals{1, 1, 0};
  for (size_t i = 0; i < length; ++i) {
    const Totals part = totals_of(item(i));
    totals = {std::max(totals.depth, part.depth + 1), totals.values + part.values, totals.placed + part.placed};
  }
  if (totals.depth > kMaxNesting)
    fail_unnamed(ErrorCode::Limit, "The value is nested too deeply: the limit is ", kMaxNesting, " levels.");
  if (totals.placed > kMaxPlacedValues) {
    fail_unnamed(ErrorCode::Limit, "The value holds too many tensors and devices, counting each repeat: the limit is ",
                 kMaxPlacedValues, ".");
  }
  const Census census{totals.depth, std::min(totals.values, kMaxPlacedValues + 1), totals.placed};
  return Boxes::adopt_items(kind, Kind::None, make_block<IValue>(length, census, item), length);
}

struct KeyHash {
  size_t operator()(const IValue* key) const {
    switch (key->kind()) {
      case Kind::String: return absl::HashOf(key->to<std::string_view>());
      case Kind::Float: return absl::HashOf(key->to<double>());
      case Kind::Complex:
        return absl::HashOf(key->to<std::complex<double>>().real(), key->to<std::complex<double>>().imag());
      case Kind::Int:
      case Kind::Tensor:
      case Kind::Opaque: return absl::HashOf(Boxes::payload<uint64_t>(*key));
      default: return absl::HashOf(to_string(*key));
    }
  }
};

struct KeyEqual {
  bool operator()(const IValue* a, const IValue* b) const { return *a == *b; }
};

// Objects may hold IValues that hold objects, to any depth. Past a few levels they wait in a list for the outermost
// release, linked through their type codes, which nobody else can read any more.
void release_opaque(detail::OpaqueBase* object) noexcept {
  constexpr int kDeepest = 16;
  static thread_local constinit int depth = 0;
  static thread_local constinit detail::OpaqueBase* waiting = nullptr;
  if (depth >= kDeepest && object->use_count() == 1) {
    object->code = std::bit_cast<uint64_t>(std::exchange(waiting, object));
    return;
  }
  ++depth;
  object->release();
  while (depth == 1 && waiting != nullptr)
    std::exchange(waiting, std::bit_cast<detail::OpaqueBase*>(waiting->code))->release();
  --depth;
}

// The same kind of container, with `change` applied to each item, and to each key of a dict.
IValue map_items(const IValue& value, FunctionRef<IValue(const IValue&)> change) {
  if (value.kind() == Kind::Dict) {
    std::vector<std::pair<IValue, IValue>> entries(value.size());
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = {change(value.key_at(i)), change(value.at(i))};
    return dict(entries);
  }
  std::vector<IValue> items(value.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = change(value.at(i));
  return value.kind() == Kind::List ? list(items) : tuple(items);
}

size_t checked_index(const IValue& value, size_t index) {
  if (index >= value.size())
    fail_unnamed(ErrorCode::InvalidArgument, "Index ", index, " is past the ", value.size(), " items.");
  return index;
}

}  // namespace

void IValue::acquire() {
  if (kind() == Kind::Tensor) {
    if (Boxes::tensor(*this).defined()) Boxes::tensor(*this).impl().retain();
  } else if (kind() == Kind::Opaque) {
    Boxes::payload<detail::OpaqueBase*>(*this)->retain();
  } else if ((word_ & kHasHeader) != 0) {
    header_of(*this).count.fetch_add(1, std::memory_order_relaxed);
  } else {
    const void* block = visit_items(*this, []<class T>(ListRef<T> items) -> const void* {
      return make_block<T>(items.size(), {}, [&](size_t i) { return items[i]; });
    });
    std::memcpy(payload_, static_cast<const void*>(&block), sizeof payload_);
    word_ |= kHasHeader;
  }
  word_ = (word_ & ~kBorrowed) | kOwned;
}

void IValue::release() noexcept {
  if (kind() == Kind::Tensor) {
    std::destroy_at(&Boxes::tensor(*this));
  } else if (kind() == Kind::Opaque) {
    release_opaque(Boxes::payload<detail::OpaqueBase*>(*this));
  } else if (header_of(*this).count.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    visit_items(*this, [](auto items) { std::destroy_n(items.data(), items.size()); });
    ::operator delete(&header_of(*this));
  }
}

size_t IValue::size() const {
  if (!is_container(*this)) Boxes::fail_type(*this, "a list, tuple or dict");
  return (word_ >> kLengthShift) / (kind() == Kind::Dict ? 2 : 1);
}

IValue IValue::at(size_t index) const {
  checked_index(*this, index);
  if (kind() == Kind::Dict) return Boxes::items<IValue>(*this)[(2 * index) + 1];
  return visit_items(*this, [&]<class T>(ListRef<T> items) -> IValue {
    if constexpr (Boxable<T>) return items[index];
    return {};
  });
}

IValue IValue::key_at(size_t index) const {
  Boxes::expect(*this, Kind::Dict);
  return Boxes::items<IValue>(*this)[2 * checked_index(*this, index)];
}

const IValue* IValue::find(const IValue& key) const {
  Boxes::expect(*this, Kind::Dict);
  const ListRef<IValue> items = Boxes::items<IValue>(*this);
  for (size_t i = 0; i < items.size(); i += 2) {
    if (items[i] == key) return &items[i + 1];
  }
  return nullptr;
}

TensorTypeSet Boxes::keys(const IValue& value) {
  if (value.kind() == Kind::Tensor) return Traits<Tensor>::keys(value.to<Tensor>());
  if (value.kind() == Kind::Device) return value.to<Device>().type();
  if (value.kind() == Kind::TensorOptions) return value.to<TensorOptions>().type_set();
  if (holds_placed_ivalues(value)) return Traits<ListRef<IValue>>::keys(items<IValue>(value));
  if (item_kind(value) == Kind::Tensor) return Traits<ListRef<Tensor>>::keys(items<Tensor>(value));
  return {};
}

TensorTypeSet IValue::type_set() const {
  const TensorTypeSet keys = Boxes::keys(*this);
  return keys.size() == kMaxTypeIds ? keys : keys - detail::kFlags;  // an undefined tensor keeps every id
}

std::string IValue::type_name() const {
  if (holds_ivalues(*this) && totals_of(*this).values > kMaxPlacedValues) return "a very large list, tuple or dict";
  return detail::type_name_of(*this);
}

void for_each_tensor(const IValue& value, FunctionRef<void(const Tensor&)> visitor) {
  if (value.is_tensor()) {
    visitor(value.to<Tensor>());
  } else if (holds_placed_ivalues(value)) {
    for (const IValue& item : Boxes::items<IValue>(value)) for_each_tensor(item, visitor);
  } else if (Boxes::item_kind(value) == Kind::Tensor) {
    for (const Tensor& tensor : Boxes::items<Tensor>(value)) visitor(tensor);
  }
}

IValue map_leaves(const IValue& value, FunctionRef<IValue(const IValue&)> change) {
  if (!is_container(value)) return change(value);
  return map_items(value, [&](const IValue& item) { return map_leaves(item, change); });
}

IValue detail::map_placed(const IValue& value, FunctionRef<IValue(const IValue&)> change) {
  if (totals_of(value).placed == 0) return value;
  if (!is_container(value)) return change(value);
  return map_items(value, [&](const IValue& item) { return map_placed(item, change); });
}

bool detail::holds_placed(const IValue& value) { return totals_of(value).placed != 0; }

IValue map_tensors(const IValue& value, FunctionRef<Tensor(const Tensor&)> change) {
  return detail::map_placed(
      value, [&](const IValue& leaf) { return leaf.is_tensor() ? IValue(change(leaf.to<Tensor>())) : leaf; });
}

std::vector<const IValue*> detail::find_keys(const IValue& dict, const IValue& keys) {
  Boxes::expect(dict, Kind::Dict);
  Boxes::expect(keys, Kind::Dict);
  const ListRef<IValue> items = Boxes::items<IValue>(dict);
  std::unordered_set<const IValue*, KeyHash, KeyEqual> index;
  for (size_t i = 0; i < items.size(); i += 2) index.insert(&items[i]);
  std::vector<const IValue*> values;
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto found = index.find(&Boxes::items<IValue>(keys)[2 * i]);
    values.push_back(found != index.end() ? *found + 1 : nullptr);
  }
  return values;
}

bool operator==(const IValue& a, const IValue& b) {
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Kind::None: return true;
    case Kind::Float: return a.to<double>() == b.to<double>();
    case Kind::Complex: return a.to<std::complex<double>>() == b.to<std::complex<double>>();
    case Kind::String: return a.to<std::string_view>() == b.to<std::string_view>();
    case Kind::Device: return a.to<Device>() == b.to<Device>();
    case Kind::TensorOptions: return a.to<TensorOptions>() == b.to<TensorOptions>();
    case Kind::List:
    case Kind::Tuple:
    case Kind::Dict: break;
    default: return Boxes::payload<uint64_t>(a) == Boxes::payload<uint64_t>(b);
  }
  if (a.size() != b.size()) return false;
  const std::vector<const IValue*> others =
      a.kind() == Kind::Dict ? detail::find_keys(b, a) : std::vector<const IValue*>();
  for (size_t i = 0; i < a.size(); ++i) {
    if (a.kind() == Kind::Dict ? others[i] == nullptr || *others[i] != a.at(i) : a.at(i) != b.at(i)) return false;
  }
  return true;
}

IValue list(ListRef<IValue> items) {
  const Kind first = items.empty() ? Kind::None : items[0].kind();
  if (std::ranges::all_of(items, [&](const IValue& item) { return item.kind() == first; })) {
    if (first == Kind::Tensor) return packed_list<Tensor>(items);
    if (first == Kind::Int) return packed_list<int64_t>(items);
    if (first == Kind::Float) return packed_list<double>(items);
    if (first == Kind::Bool) return packed_list<bool>(items);
  }
  return boxed_items(Kind::List, items.size(), [&](size_t i) -> const IValue& { return items[i]; });
}

IValue tuple(ListRef<IValue> items) {
  return boxed_items(Kind::Tuple, items.size(), [&](size_t i) -> const IValue& { return items[i]; });
}

IValue dict(ListRef<std::pair<IValue, IValue>> entries) {
  std::unordered_set<const IValue*, KeyHash, KeyEqual> seen;
  for (const auto& [key, value] : entries) {
    if (is_container(key)) fail_unnamed(ErrorCode::InvalidArgument, "A dict's key cannot be a ", key.type_name(), ".");
    // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
    if (key != key) fail_unnamed(ErrorCode::InvalidArgument, "A dict's key cannot be NaN.");
    if (!seen.insert(&key).second) fail_unnamed(ErrorCode::InvalidArgument, "The dict has the key ", key, " twice.");
  }
  return boxed_items(Kind::Dict, 2 * entries.size(), [&](size_t i) -> const IValue& {
    return i % 2 == 0 ? entries[i / 2].first : entries[i / 2].second;
  });
}

}  // namespace keyway
