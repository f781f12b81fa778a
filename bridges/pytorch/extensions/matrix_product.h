// The product of two matrices, by Eigen. It is compiled once for each set of instructions.
#pragma once

#include <cstdint>

namespace keyway::pytorch {

// `pitch` is the distance between its rows, or with `by_columns` between its columns.
template <class T>
struct MatrixView {
  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
  bool by_columns;
};

// These set the rows of `out`, which are `pitch` apart. T is float or double.
namespace baseline {
template <class T>
void multiply(const MatrixView<T>& left, const MatrixView<T>& right, T* out, int64_t pitch);
}  // namespace baseline
namespace avx2 {
template <class T>
void multiply(const MatrixView<T>& left, const MatrixView<T>& right, T* out, int64_t pitch);
}  // namespace avx2

}  // namespace keyway::pytorch
