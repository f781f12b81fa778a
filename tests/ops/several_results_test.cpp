// Structured operators with several results.
#include <keyway/overlap.h>
#include <keyway/shapes.h>
#include <keyway/structured.h>

#include <set>

#include "support/random_view.h"

namespace {

using Specs = std::tuple<kw::TensorSpec, kw::TensorSpec>;

Specs split_meta(const Tensor& self, double by) {
  KEYWAY_CHECK(self.dim() == 1 && by != 0);
  return {kw::TensorSpec::elementwise("split", {self}), {{1}, DType::Float32, self.device()}};
}

// It reads `self` again after it has written to `scaled`, and follows no strides in its outputs.
void split_loop(const Specs& /*specs*/, const Tensor& self, double by, const Tensor& scaled, const Tensor& total) {
  const auto at = [&](int64_t i) { return self.data<float>()[i * self.stride(0)]; };
  for (int64_t i = 0; i < self.numel(); ++i) scaled.data<float>()[i] = at(i) * static_cast<float>(by);
  *total.data<float>() = 0;
  for (int64_t i = 0; i < self.numel(); ++i) *total.data<float>() += at(i);
}

void define(kw::Library& lib, const char* results = "(Tensor, Tensor)") {
  kw::def_structured<split_meta>(lib, kw::concat("s::split(Tensor self, float by=2) -> ", results));
  kw::impl_structured<split_meta, split_loop>(lib, "s::split", kw::kCPU);
}

void split_into(const Tensor& x, const Tensor& scaled, const Tensor& total) {
  const std::vector<IValue> results = kw::call("s::split", {x}, {{"out0", scaled}, {"out1", total}});
  CHECK(results == std::vector<IValue>{scaled, total});
}

kw::TensorSpec same_meta(const Tensor& self) { return kw::TensorSpec({1}, self.dtype(), self.device()); }

}  // namespace

TEST_CASE("several results have a functional form and an out form and Meta kernels") {
  kw::Library lib("test");
  define(lib);
  CHECK(kw::to_string(kw::find_op("s::split.out").schema()) ==
        "s::split.out(Tensor self, float by=2, *, Tensor(a!) out0, Tensor(b!) out1) -> (Tensor(a!), Tensor(b!))");
  KEYWAY_REFUSES(kw::find_op("s::split_"), NotFound, "s::split_");
  const kw::IncludeGuard verified(kw::find_type_id("Verify"));
  const std::vector<IValue> results = kw::call("s::split", {counting({3})});
  CHECK((values_of(results[0].to<Tensor>()) == Doubles{0, 2, 4} && values_of(results[1].to<Tensor>()) == Doubles{3}));
  CHECK(values_of(kw::call("s::split", {counting({0})})[1].to<Tensor>()) == Doubles{0});
  const Tensor scaled = on("meta", {0});
  split_into(on("meta", {7}), scaled, on("meta", {1}));
  CHECK(scaled.size(0) == 7);
  KEYWAY_REFUSES(kw::call("s::split", {counting({1, 1})}), InvalidArgument, "s::split: The check");
}

TEST_CASE("outputs take the names of the results where those are free") {
  kw::Library lib("test");
  define(lib, "(Tensor scaled, Tensor by)");
  CHECK(kw::to_string(kw::find_op("s::split.out").schema())
            .ends_with("*, Tensor(a!) scaled, Tensor(b!) out1) -> (Tensor(a!) scaled, Tensor(b!) by)"));
}

TEST_CASE("several outputs may be empty or strided or of another dtype or an argument") {
  kw::Library lib("test");
  define(lib);
  const Tensor x = counting({3});
  const Tensor scaled = kw::empty({0});
  const Tensor total = kw::empty({1}, DType::Float64);
  split_into(x, scaled, total);
  CHECK((values_of(scaled) == Doubles{0, 2, 4} && values_of(total) == Doubles{3} && total.storage()->version() == 1));
  const Tensor both = kw::zeros({6});
  split_into(x, kw::slice(both, 0, 0, {}, 2), kw::slice(both, 0, 1, 2));
  CHECK(values_of(both) == Doubles{0, 3, 2, 0, 4, 0});
  split_into(x, x, total);
  CHECK((values_of(x) == Doubles{0, 2, 4} && values_of(total) == Doubles{3}));
  split_into(x, scaled, kw::slice(x, 0, 2));
  CHECK((values_of(x) == Doubles{0, 2, 6} && values_of(scaled) == Doubles{0, 4, 8}));
}

TEST_CASE("a bad output is refused before any is changed") {
  kw::Library lib("test");
  define(lib);
  const Tensor x = counting({3});
  const Tensor empty = kw::empty({0});
  const Tensor three = kw::zeros({3});
  KEYWAY_REFUSES(split_into(x, empty, kw::empty({2})), ShapeMismatch, "s::split.out: ", "output 1");
  KEYWAY_REFUSES(split_into(x, three, kw::empty({1}, DType::Int32)), TypeMismatch, "output 1");
  KEYWAY_REFUSES(split_into(x, three, kw::slice(three, 0, 2)), InvalidArgument, "output 0 and output 1 overlap");
  KEYWAY_REFUSES(split_into(x, empty, empty), InvalidArgument, "share a storage");
  CHECK((empty.numel() == 0 && values_of(three) == Doubles{0, 0, 0}));
}

TEST_CASE("a form can be left out") {
  kw::Library lib("test");
  kw::def_structured<same_meta>(lib, "s::a(Tensor self) -> Tensor", kw::Forms("s::a").without_in_place());
  kw::def_structured<same_meta>(lib, "s::b(Tensor self) -> Tensor", kw::Forms("s::b").without_out());
  std::vector<std::string> names;
  for (const kw::OperatorHandle& op : kw::list_ops()) {
    if (op.name().starts_with("s::")) names.push_back(op.name());
  }
  CHECK(names == std::vector<std::string>{"s::a", "s::a.out", "s::b", "s::b_"});
}

TEST_CASE("overlaps agrees with a comparison of every byte") {
  std::mt19937 random(3);
  const Tensor bytes = kw::empty({512}, DType::UInt8);
  const auto pick = [&] {
    const auto below = [&](unsigned limit) { return static_cast<int64_t>(random() % limit); };
    const Tensor whole = kw::view(bytes, std::array{DType::UInt8, DType::Int16, DType::Float32}[random() % 3]);
    return kw::as_strided(whole, {below(4), 1 + below(3)}, {below(9), below(5)}, below(8));
  };
  const auto bytes_of = [](const Tensor& x) {
    std::set<int64_t> found;
    for (int64_t i = 0; i < x.numel() * x.element_size(); ++i) {
      const int64_t element = x.storage_offset() + offset_of(x, x.sizes().to_vector(), i / x.element_size());
      found.insert((element * x.element_size()) + (i % x.element_size()));
    }
    return found;
  };
  for (int round = 0; round < 3000; ++round) {
    const Tensor a = pick();
    const Tensor b = pick();
    const std::set<int64_t> in_a = bytes_of(a);
    REQUIRE(kw::overlaps(a, b) == std::ranges::any_of(bytes_of(b), [&](int64_t at) { return in_a.contains(at); }));
  }
}
