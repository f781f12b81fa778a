#include "builtin/register.h"

#include <keyway/arithmetic.h>
#include <keyway/core_kernels.h>
#include <keyway/elementwise.h>
#include <keyway/ops.h>

namespace keyway::detail {
namespace {

void register_arithmetic(Library& library) {
  def_structured<kPowMeta<Tensor, Tensor>>(library, "core::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
                                           tensor_pow_forms());
  def_structured<kPowMeta<Tensor, Scalar>>(library, "core::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
                                           scalar_pow_forms());
  def_structured<kPowMeta<Scalar, Tensor>>(library, "core::pow.Scalar(Scalar self, Tensor exponent) -> Tensor");

  library.def("core::square(Tensor self) -> Tensor", [](const Tensor& self) { return pow(self, 2); });
  library.def("core::square.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)",
              [](const Tensor& self, const Tensor& out) { return pow_out(self, 2, out); });
  library.def("core::square_(Tensor(a!) self) -> Tensor(a!)", [](const Tensor& self) { return pow_(self, 2); });

  arithmetic::for_each_operator([&]<class F>(F /*op*/) { declare_elementwise<F>(library); });
  library.def<generic::sum_to_size>("core::sum_to_size(Tensor self, int[] size) -> Tensor");

  library.def("core::equal(Tensor self, Tensor other) -> bool");
  library.impl("core::equal", kMeta, [](const Tensor& /*self*/, const Tensor& /*other*/) -> bool {
    fail(ErrorCode::InvalidArgument, "equal: Meta tensors have no values to compare. Compare their sizes() instead.");
  });
}

void register_supporting(Library& library) {
  library.def<generic::empty>("core::empty(int[] size, TensorOptions options={}) -> Tensor");
  library.def<generic::copy_>("core::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)", {.mixed_devices = true});
  library.def<generic::to>("core::to(Tensor(a) self, TensorOptions options) -> Tensor(a)", {.mixed_devices = true});
  library.def<generic::fill_>("core::fill_(Tensor(a!) self, Scalar value) -> Tensor(a!)");
  library.def<generic::resize_>("core::resize_(Tensor(a!) self, int[] size) -> Tensor(a!)");
  library.def("core::resize_as_(Tensor(a!) self, Tensor the_template) -> Tensor(a!)",
              [](const Tensor& self, const Tensor& the_template) { return resize_(self, the_template.sizes()); });
  library.def<generic::as_strided>(
      "core::as_strided(Tensor(a) self, int[] size, int[] stride, int? storage_offset=None) -> Tensor(a)");
  library.def<generic::transpose>("core::transpose(Tensor(a) self, int dim0, int dim1) -> Tensor(a)");
  library.def<generic::expand>("core::expand(Tensor(a) self, int[] size) -> Tensor(a)");
}

}  // namespace

void register_operators(Library& library) {
  register_arithmetic(library);
  register_supporting(library);
  register_sparse(library);
}

}  // namespace keyway::detail
