#include "conformance/check_compare.h"

#include <keyway/ops.h>
#include <keyway/sparse.h>

#include <cmath>

#include "cpu/stand_ins.h"

namespace keyway::detail {
namespace {

using Number = std::complex<double>;

// The gap between neighbouring numbers of that size.
double ulp_of(double size, DType dtype) {
  const auto gap = [&](int digits, int least) {
    return std::ldexp(1.0, std::max(std::ilogb(size), least) - digits + 1);
  };
  if (dtype == DType::Float8E4M3FN || dtype == DType::Float8E4M3FNUZ)
    return gap(4, dtype == DType::Float8E4M3FN ? -6 : -7);
  if (is_storage_dtype(dtype)) return gap(3, dtype == DType::Float8E5M2 ? -14 : -15);
  if (dtype == DType::Float16) return gap(11, -14);
  if (dtype == DType::BFloat16) return gap(8, -126);
  return dtype == DType::Float32 || dtype == DType::Complex64 ? gap(24, -126) : gap(53, -1022);
}

bool is_nan(Number number) { return std::isnan(number.real()) || std::isnan(number.imag()); }

bool is_close(Number got, Number wanted, DType dtype, double ulps) {
  if (is_nan(got) || is_nan(wanted)) return is_nan(got) && is_nan(wanted);
  if (kind_of(dtype) == DTypeKind::Floating && std::signbit(got.real()) != std::signbit(wanted.real())) return false;
  const double size = std::abs(wanted);
  return got == wanted || (std::isfinite(size) && size != 0 && std::abs(got - wanted) <= ulps * ulp_of(size, dtype));
}

Tensor row_major_on_host(const Tensor& tensor) {
  const Tensor dense = tensor.layout() == Layout::Sparse ? to_dense(tensor) : tensor;
  StandIns host{Device()};
  host.add(dense);
  host.make();
  return copy_(empty(dense.sizes(), dense.dtype()), host.of(dense));
}

std::optional<std::string> compare_tensors(const Tensor& got, const Tensor& wanted, Device device, double ulps) {
  if (got.dtype() != wanted.dtype() || got.sizes() != wanted.sizes() || got.device().type() != device.type()) {
    return concat("it is ", describe(got), ", but should be ", wanted.dtype(), wanted.sizes(), " on ", device);
  }
  const Tensor ours = row_major_on_host(got);
  const Tensor theirs = row_major_on_host(wanted);
  return visit_any_dtype(got.dtype(), [&]<class T>(std::type_identity<T>) -> std::optional<std::string> {
    const T* a = ours.data<T>();
    const T* b = theirs.data<T>();
    for (int64_t i = 0; i < ours.numel(); ++i) {
      if (std::memcmp(a + i, b + i, sizeof(T)) == 0) continue;  // NOLINT(bugprone-suspicious-memory-comparison): bits
      if constexpr (std::integral<T>) {
        return concat("element ", i, " is ", +a[i], ", but the CPU gives ", +b[i]);
      } else if constexpr (Inconvertible<T>) {
        return concat("element ", i, " has the bits ", +a[i].bits, ", but the CPU gives ", +b[i].bits);
      } else if (const Scalar x = Scalar::load(a + i, got.dtype()), y = Scalar::load(b + i, got.dtype());
                 !is_close(x.to<Number>(), y.to<Number>(), got.dtype(), ulps)) {
        return concat("element ", i, " is ", x, ", but the CPU gives ", y);
      }
    }
    return std::nullopt;
  });
}

}  // namespace

std::optional<std::string> find_difference(const IValue& got, const IValue& wanted, Device device, double ulps) {
  using Kind = IValue::Kind;
  const Kind kind = got.kind() == wanted.kind() ? got.kind() : Kind::None;
  if (kind == Kind::Tensor) return compare_tensors(got.to<Tensor>(), wanted.to<Tensor>(), device, ulps);
  if ((kind == Kind::List || kind == Kind::Tuple || kind == Kind::Dict) && got.size() == wanted.size()) {
    for (size_t i = 0; i < got.size(); ++i) {
      const IValue* same_key = kind == Kind::Dict ? got.find(wanted.key_at(i)) : nullptr;
      if (kind == Kind::Dict && same_key == nullptr) return concat("it has no key ", wanted.key_at(i));
      if (auto found = find_difference(same_key != nullptr ? *same_key : got.at(i), wanted.at(i), device, ulps))
        return concat("in item ", i, ", ", *found);
    }
    return std::nullopt;
  }
  const bool number = kind == Kind::Float || kind == Kind::Complex;
  const bool differs_by_nature = kind == Kind::Opaque || kind == Kind::Device || kind == Kind::TensorOptions;
  if (number ? is_close(got.to<Scalar>().to<Number>(), wanted.to<Scalar>().to<Number>(), got.to<Scalar>().dtype(), ulps)
             : differs_by_nature || got == wanted) {
    return std::nullopt;
  }
  return concat("it is ", got, ", but the CPU gives ", wanted);
}

}  // namespace keyway::detail
