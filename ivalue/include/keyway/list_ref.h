// ListRef, the non-owning list argument.
#pragma once

#include <keyway/macros.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

namespace keyway {

// A read-only span that braces also convert to. Like any span it must not outlive what it views;
// a braced list lasts until the end of the statement.
template <class T>
class ListRef : public std::span<const T> {
 public:
  using std::span<const T>::span;
  // An empty list.
  constexpr ListRef() = default;
  // Views `items`, with no copy.
  constexpr ListRef(std::span<const T> items) : std::span<const T>(items) {}
  // Views a braced list, which lasts only until the end of the statement.
  constexpr ListRef(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}

  // Returns a vector that owns copies of the items.
  std::vector<T> to_vector() const { return {this->begin(), this->end()}; }

  friend constexpr bool operator==(ListRef a, ListRef b) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }
};

// Returns the values as text, such as "[2, 3]".
KEYWAY_API std::string to_string(ListRef<int64_t> values);

}  // namespace keyway
