// TensorTypeId and TensorTypeSet: the keys that choose a kernel.
#pragma once

#include <keyway/macros.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace keyway {

inline constexpr size_t kMaxTypeIds = 64;

// A backend (one device type with one layout) or a layer. A Library makes them by name, and they last for the
// process. The index is an identity and says nothing about precedence.
class KEYWAY_API TensorTypeId {
 public:
  // The host, kCPU.
  constexpr TensorTypeId() = default;
  constexpr explicit TensorTypeId(size_t index) : index_(static_cast<uint8_t>(index % kMaxTypeIds)) {}

  constexpr size_t index() const { return index_; }
  std::string_view name() const;
  bool is_backend() const;
  bool is_layer() const;

  friend constexpr bool operator==(TensorTypeId, TensorTypeId) = default;

 private:
  uint8_t index_ = 0;
};

inline constexpr TensorTypeId kCPU{0};
// Tensors with a shape and a dtype but no values.
inline constexpr TensorTypeId kMeta{1};

class KEYWAY_API TensorTypeSet {
 public:
  // Visits the ids by index.
  class Iterator {
   public:
    constexpr explicit Iterator(uint64_t bits) : bits_(bits) {}
    constexpr TensorTypeId operator*() const { return TensorTypeId(static_cast<size_t>(std::countr_zero(bits_))); }
    constexpr void operator++() { bits_ &= bits_ - 1; }
    friend constexpr bool operator==(Iterator, Iterator) = default;

   private:
    uint64_t bits_;
  };

  constexpr TensorTypeSet() = default;
  constexpr TensorTypeSet(TensorTypeId id) : bits_(uint64_t{1} << id.index()) {}
  constexpr TensorTypeSet(std::initializer_list<TensorTypeId> ids) {
    for (const TensorTypeId id : ids) bits_ |= uint64_t{1} << id.index();
  }
  static constexpr TensorTypeSet from_bits(uint64_t bits) {
    TensorTypeSet set;
    set.bits_ = bits;
    return set;
  }

  constexpr uint64_t bits() const { return bits_; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr size_t size() const { return static_cast<size_t>(std::popcount(bits_)); }
  constexpr bool has(TensorTypeId id) const { return ((bits_ >> id.index()) & 1U) != 0; }
  constexpr Iterator begin() const { return Iterator(bits_); }
  static constexpr Iterator end() { return Iterator(0); }

  // The id that takes precedence. An error if there is none.
  TensorTypeId highest() const;

  constexpr TensorTypeSet& operator|=(TensorTypeSet other) {
    bits_ |= other.bits_;
    return *this;
  }
  friend constexpr bool operator==(TensorTypeSet, TensorTypeSet) = default;

 private:
  uint64_t bits_ = 0;
};

constexpr TensorTypeSet operator|(TensorTypeSet a, TensorTypeSet b) { return a |= b; }
constexpr TensorTypeSet operator&(TensorTypeSet a, TensorTypeSet b) {
  return TensorTypeSet::from_bits(a.bits() & b.bits());
}
constexpr TensorTypeSet operator-(TensorTypeSet a, TensorTypeSet b) {
  return TensorTypeSet::from_bits(a.bits() & ~b.bits());
}

namespace detail {

// The flags: two ids that have no kernels, and that Tensor::type_set() leaves out. A tensor has them so that a call,
// which unites its arguments' ids anyway, learns for free whether it has more to check.
inline constexpr TensorTypeId kReadOnlyFlag{62};
inline constexpr TensorTypeId kStorageDTypeFlag{63};
inline constexpr TensorTypeSet kFlags{kReadOnlyFlag, kStorageDTypeFlag};

}  // namespace detail

inline std::string_view to_string(TensorTypeId id) { return id.name(); }
// "Log, Meta, CPU": highest first.
KEYWAY_API std::string to_string(TensorTypeSet set);

}  // namespace keyway
