#include "registry/name_index.h"

#include <bit>
#include <functional>

namespace keyway::detail {

size_t NameIndex::place_of(const Buckets& buckets, std::string_view name) noexcept {
  for (size_t place = std::hash<std::string_view>()(name);; ++place) {
    place &= buckets.size() - 1;
    const Entry* entry = buckets[place].load();
    if (entry == nullptr || entry->schema.name == name) return place;
  }
}

const Entry* NameIndex::first_overload(std::string_view name) const noexcept {
  const Buckets& buckets = *current_.load();
  const Entry* entry = buckets[place_of(buckets, name)].load();
  // Another name may have taken the bucket since it was found empty.
  return entry != nullptr && entry->schema.name == name ? entry : nullptr;
}

void NameIndex::reserve(size_t more) {
  const Buckets* old = current_.load();
  if (old != nullptr && 2 * (names_ + more) < old->size()) return;
  Buckets& larger = *tables_.emplace_back(std::make_unique<Buckets>(std::bit_ceil(4 * (names_ + more + 1))));
  for (size_t i = 0; old != nullptr && i < old->size(); ++i) {
    if (const Entry* entry = (*old)[i].load()) larger[place_of(larger, entry->schema.name)] = entry;
  }
  current_ = &larger;
}

void NameIndex::add(Entry& entry) noexcept {
  Buckets& buckets = *tables_.back();
  std::atomic<const Entry*>& first = buckets[place_of(buckets, entry.schema.name)];
  if (first == nullptr) ++names_;
  entry.next_overload = first.load();
  first = &entry;
}

void NameIndex::set_defined(Entry& entry, bool defined) noexcept {
  entry.last_change = (2 * (published_ + 1)) + (defined ? 1 : 0);
}

}  // namespace keyway::detail
