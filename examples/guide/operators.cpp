// A structured operator and an opaque object, for docs/custom-operators.md.
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/structured.h>

#include <iostream>

namespace kw = keyway;

namespace {

kw::TensorSpec row_sums_meta(const kw::Tensor& self) {
  KEYWAY_CHECK(self.dim() == 2 && self.dtype() == kw::DType::Float32, "it needs a float32 matrix");
  return {{self.size(0)}, self.dtype(), self.device()};
}

void row_sums_cpu(const kw::TensorSpec& /*spec*/, const kw::Tensor& self, const kw::Tensor& out) {
  const float* in = self.data<float>();
  for (int64_t row = 0; row < self.size(0); ++row) {
    float sum = 0;
    for (int64_t i = 0; i < self.size(1); ++i) sum += in[(row * self.stride(0)) + (i * self.stride(1))];
    out.data<float>()[row] = sum;
  }
}

void first_column_cpu(const kw::TensorSpec& /*spec*/, const kw::Tensor& self, const kw::Tensor& out) {
  kw::copy_values(out, kw::as_strided(self, out.sizes(), self.strides().first(1)));
}

struct Counter {
  static constexpr std::string_view kTypeName = "demo.Counter";
  int64_t calls = 0;
};

}  // namespace

int main() try {
  for (const kw::Error& failure : kw::load_default_plugins()) std::cerr << failure.what() << '\n';
  const kw::Tensor x = kw::tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  const kw::Tensor shape_only = kw::empty({2, 3}, kw::TensorOptions().dtype(kw::DType::Float32).device("meta"));

  kw::Library lib("guide");
  const kw::Forms forms = kw::Forms("demo::row_sums").without_in_place();
  kw::def_structured<row_sums_meta>(lib, "demo::row_sums(Tensor self) -> Tensor", forms);
  kw::impl_structured<row_sums_meta, row_sums_cpu>(lib, forms, kw::kCPU);
  const auto is_one_column = [](kw::Args args) {
    const kw::Tensor& self = args[0].to<kw::Tensor>();
    return self.dim() == 2 && self.size(1) == 1;
  };
  kw::impl_structured<row_sums_meta, first_column_cpu>(lib, forms, kw::kCPU, {.rank = 1, .when = is_one_column});
  std::cout << kw::call_unboxed<"demo::row_sums">(x) << '\n' << kw::call_unboxed<"demo::row_sums">(shape_only) << '\n';

  lib.opaque<Counter>();
  lib.def("demo::tick(demo.Counter counter) -> ()", [](const kw::Opaque<Counter>& counter) { ++counter->calls; });
  const auto counter = kw::Opaque<Counter>::make();
  kw::call("demo::tick", {counter});
  kw::call("demo::tick", {counter});
  std::cout << counter->calls << " calls\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
