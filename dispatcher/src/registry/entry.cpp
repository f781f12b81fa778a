#include "registry/entry.h"

#include <algorithm>

#include "call/boxed_call.h"
#include "schema/schema_internal.h"

namespace keyway::detail {
namespace {

QuickCheck quick_check_for(const Type& type) {
  using Kind = IValue::Kind;
  constexpr uint32_t kHoldsIds = kind_bit(Kind::Device) | kind_bit(Kind::TensorOptions) | kind_bit(Kind::List) |
                                 kind_bit(Kind::Tuple) | kind_bit(Kind::Dict);
  const Type& present = type.kind == Type::Kind::Optional ? type.items[0] : type;
  // A list whose item kind is None is not packed.
  const uint32_t items = present.kind == Type::Kind::List ? plain_kinds(present.items[0]) & ~kind_bit(Kind::None) : 0;
  return {static_cast<uint16_t>(plain_kinds(type) & ~kHoldsIds), static_cast<uint16_t>(items)};
}

bool can_be_placed(const Type& type) {
  using Kind = Type::Kind;
  return type.kind == Kind::Tensor || type.kind == Kind::Device || type.kind == Kind::TensorOptions ||
         type.kind == Kind::Any || std::ranges::any_of(type.items, can_be_placed);
}

}  // namespace

Entry::Entry(Schema definition, OperatorOptions options)
    : mixed_devices(options.mixed_devices), schema(std::move(definition)), name(schema.full_name()) {
  argument_count = static_cast<uint32_t>(schema.arguments.size());
  result_count = static_cast<uint32_t>(schema.results.size());
  for (size_t i = 0; i < argument_count; ++i) {
    const Type& type = schema.arguments[i].type;
    quick_checks.push_back(quick_check_for(type));
    if (can_be_placed(type)) placed_arguments.push_back(static_cast<uint8_t>(i));
    if (!type.writes()) continue;
    written_arguments.push_back(static_cast<uint8_t>(i));
    written[i / 64] |= uint64_t{1} << (i % 64);
  }
  writes = !written_arguments.empty();
  for (const Argument& result : schema.results) result_kinds.push_back(plain_kinds(result.type));
  handle = &own_handle;
  choose_boxed_functions(*this);
  for (Slot& slot : kernels) slot.store(&no_kernel(), std::memory_order_relaxed);
}

}  // namespace keyway::detail
