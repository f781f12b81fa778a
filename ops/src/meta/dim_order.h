// The order in which strided operands keep their dimensions in memory.
#pragma once

#include <keyway/meta.h>

#include <array>

namespace keyway::detail {

// The stride in elements of `operand` along `dim` of the `rank` dimensions to which it is broadcast; 0 if it repeats.
inline int64_t broadcast_stride(const Operand& operand, size_t dim, size_t rank) {
  const ListRef<int64_t> sizes = operand.sizes();
  if (dim + sizes.size() < rank) return 0;
  const size_t own = dim + sizes.size() - rank;
  return sizes[own] == 1 ? 0 : operand.tensor()->strides()[own];
}

// Dimensions, innermost first. The first operand that tells two apart decides between them; failing that, row-major.
class DimOrder {
 public:
  DimOrder(ListRef<Operand> operands, size_t rank) : rank_(rank) {
    for (size_t next = 0; next < rank; ++next) {
      const size_t dim = rank - 1 - next;
      size_t place = next;
      for (size_t earlier = next; earlier-- > 0;) {
        const int64_t comparison = compare(operands, dim, dims_[earlier]);
        if (comparison > 0) break;
        if (comparison < 0) place = earlier;
      }
      for (size_t moved = next; moved > place; --moved) dims_[moved] = dims_[moved - 1];
      dims_[place] = static_cast<uint8_t>(dim);
    }
  }

  const uint8_t* begin() const { return dims_.data(); }
  const uint8_t* end() const { return dims_.data() + rank_; }

 private:
  int64_t compare(ListRef<Operand> operands, size_t a, size_t b) const {
    for (const Operand& operand : operands) {
      const int64_t stride_a = broadcast_stride(operand, a, rank_);
      const int64_t stride_b = broadcast_stride(operand, b, rank_);
      if (stride_a != 0 && stride_b != 0 && stride_a != stride_b) return stride_a - stride_b;
    }
    return 0;
  }

  size_t rank_;
  std::array<uint8_t, kMaxRank> dims_;
};

}  // namespace keyway::detail
