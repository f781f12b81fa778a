#include "registry/entry.h"

#include <algorithm>

#include "call/general_path.h"
#include "schema/schema_internal.h"

namespace keyway {
namespace detail {
namespace {

using Kind = IValue::Kind;
constexpr uint32_t kHoldsIds = kind_bit(Kind::Device) | kind_bit(Kind::TensorOptions) | kind_bit(Kind::List) |
                               kind_bit(Kind::Tuple) | kind_bit(Kind::Dict);

std::vector<uint32_t> plain_kinds_of(const std::vector<Argument>& values, uint32_t except) {
  std::vector<uint32_t> kinds;
  kinds.reserve(values.size());
  for (const Argument& value : values) kinds.push_back(plain_kinds(value.type) & ~except);
  return kinds;
}

}  // namespace

Entry::Entry(Schema definition, OperatorOptions options)
    : DispatchTable{.argument_count = static_cast<uint32_t>(definition.arguments.size()),
                    .result_count = static_cast<uint32_t>(definition.results.size())},
      quick_kinds(plain_kinds_of(definition.arguments, kHoldsIds)),
      result_kinds(plain_kinds_of(definition.results, 0)),
      writes(std::ranges::any_of(definition.arguments, &Type::writes, &Argument::type)),
      mixed_devices(options.mixed_devices),
      schema(std::move(definition)),
      name(schema.full_name()) {
  call = shortcut_for(quick_kinds);
  for (Slot& slot : kernels) slot.store(&no_kernel(), std::memory_order_relaxed);
}

}  // namespace detail

const std::string& OperatorHandle::name() const { return detail::entry_of(*table_).name; }

const Schema& OperatorHandle::schema() const { return detail::entry_of(*table_).schema; }

bool OperatorHandle::has_composite() const {
  return detail::load(detail::entry_of(*table_).composite) != &detail::no_kernel();
}

}  // namespace keyway
