// Dims, an owned list of sizes or strides that stays off the heap for tensors with few dimensions.
#pragma once

#include <keyway/list_ref.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace keyway {

// The most dimensions that a tensor can have.
inline constexpr size_t kMaxRank = 64;

// A list of sizes or strides, one for each dimension of a tensor. It owns its values, and a copy has its own. Up to
// five need no allocation, and more than kMaxRank are an error. It converts to a `ListRef<int64_t>`.
class KEYWAY_API Dims {
 public:
  // An empty list.
  Dims() = default;
  // A list of `rank` zeros. More than kMaxRank is an error.
  explicit Dims(size_t rank) : rank_(rank) {
    if (rank > kInline) items_.heap = allocate(rank);
  }
  // A copy of `values`. More than kMaxRank of them is an error.
  Dims(ListRef<int64_t> values) : Dims(values.size()) {
    int64_t* to = data();
    for (const int64_t value : values) *to++ = value;
  }
  // A list of the given values, as in `Dims{2, 3}`.
  Dims(std::initializer_list<int64_t> values) : Dims(ListRef<int64_t>(values)) {}
  Dims(const Dims& other) : Dims(ListRef<int64_t>(other)) {}
  Dims(Dims&& other) noexcept : rank_(std::exchange(other.rank_, 0)), items_(other.items_) {}
  Dims& operator=(Dims other) noexcept {
    std::swap(rank_, other.rank_);
    std::swap(items_, other.items_);
    return *this;
  }
  ~Dims() {
    if (rank_ > kInline) delete[] items_.heap;
  }

  // The number of values.
  size_t size() const { return rank_; }
  // A pointer to the values. It is valid until the list is assigned to, moved from or destroyed.
  int64_t* data() { return rank_ > kInline ? items_.heap : items_.local; }
  const int64_t* data() const { return rank_ > kInline ? items_.heap : items_.local; }
  // A pointer to the first value.
  int64_t* begin() { return data(); }
  // A pointer just past the last value.
  int64_t* end() { return data() + rank_; }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + rank_; }
  // The value for dimension `dim`, which must be less than size(). That is not checked.
  int64_t& operator[](size_t dim) { return data()[dim]; }
  int64_t operator[](size_t dim) const { return data()[dim]; }

 private:
  static constexpr size_t kInline = 5;
  static int64_t* allocate(size_t rank);

  size_t rank_ = 0;
  union Items {
    int64_t local[kInline];
    int64_t* heap;
  } items_{};
};

// Returns the values as text, such as "[2, 3]".
inline std::string to_string(const Dims& dims) { return to_string(ListRef<int64_t>(dims)); }

// Returns the strides, in elements, of a contiguous (row-major) tensor with these sizes. A size of 0 counts as 1. It is
// an error if the product of the sizes overflows int64.
KEYWAY_API Dims contiguous_strides(ListRef<int64_t> sizes);

}  // namespace keyway
