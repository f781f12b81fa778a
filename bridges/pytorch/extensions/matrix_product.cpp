#include "matrix_product.h"

#include <Eigen/Core>

namespace keyway::pytorch::KEYWAY_SET {
namespace {

template <class T, int Order>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>;

template <class T, class Use>
void with_map(const MatrixView<T>& view, const Use& use) {
  using Pitch = Eigen::OuterStride<>;
  if (view.by_columns)
    return use(Eigen::Map<const Matrix<T, Eigen::ColMajor>, 0, Pitch>(view.data, view.rows, view.columns, view.pitch));
  use(Eigen::Map<const Matrix<T, Eigen::RowMajor>, 0, Pitch>(view.data, view.rows, view.columns, view.pitch));
}

}  // namespace

template <class T>
void multiply(const MatrixView<T>& left, const MatrixView<T>& right, T* out, int64_t pitch) {
  Eigen::Map<Matrix<T, Eigen::RowMajor>, 0, Eigen::OuterStride<>> result(out, left.rows, right.columns, pitch);
  with_map(left, [&](const auto& a) { with_map(right, [&](const auto& b) { result.noalias() = a * b; }); });
}

template void multiply(const MatrixView<float>&, const MatrixView<float>&, float*, int64_t);
template void multiply(const MatrixView<double>&, const MatrixView<double>&, double*, int64_t);

}  // namespace keyway::pytorch::KEYWAY_SET
