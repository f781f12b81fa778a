#include "registry/name_index.h"

#include <bit>
#include <functional>

namespace keyway::detail {

size_t NameIndex::place_of(const Buckets& buckets, std::string_view name) noexcept {
  for (size_t place = std::hash<std::string_view>()(name);; ++place) {
    place &= buckets.size() - 1;
    const IndexedName* first = buckets[place].load();
    if (first == nullptr || first->stem() == name) return place;
  }
}

const IndexedName* NameIndex::first_overload(std::string_view name) const noexcept {
  const Buckets& buckets = *current_.load();
  const IndexedName* first = buckets[place_of(buckets, name)].load();
  // Another name may have taken the bucket since it was found empty.
  return first != nullptr && first->stem() == name ? first : nullptr;
}

void NameIndex::reserve(size_t more) {
  const Buckets* old = current_.load();
  if (old != nullptr && 2 * (names_ + more) < old->size()) return;
  Buckets& larger = *tables_.emplace_back(std::make_unique<Buckets>(std::bit_ceil(4 * (names_ + more + 1))));
  for (size_t i = 0; old != nullptr && i < old->size(); ++i) {
    if (const IndexedName* first = (*old)[i].load()) larger[place_of(larger, first->stem())] = first;
  }
  current_ = &larger;
}

void NameIndex::define(IndexedName& name, const Entry& entry) noexcept {
  name.last_change = (2 * (published_ + 1)) + 1;
  if (name.entry.exchange(&entry) != nullptr) return;
  Buckets& buckets = *tables_.back();
  std::atomic<const IndexedName*>& first = buckets[place_of(buckets, name.stem())];
  if (first == nullptr) ++names_;
  name.next_overload = first.load();
  first = &name;
}

}  // namespace keyway::detail
