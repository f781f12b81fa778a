#include <keyway/cpu_fallback.h>
#include <keyway/named.h>
#include <keyway/sparse.h>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

// A backend with two devices, which has only the fallback.
struct Chip {
  Chip() {
    load_cpu();
    kw::register_cpu_fallback(lib, id);
    kw::reset_fallback(id);
  }
  template <class F>
  void on_cpu(std::string_view schema, F kernel) {
    lib.def(schema);
    lib.impl(schema.substr(0, schema.find('(')), kw::kCPU, kernel);
  }
  static Tensor put(const Tensor& host) { return kw::to(host, kw::Device("chip:1")); }

  kw::Library lib{"test"};
  kw::TensorTypeId id = lib.backend("chip", hidden::kSeveralDevices);
};

}  // namespace

TEST_CASE("the fallback returns results on the caller's device") {
  Chip chip;
  const Tensor x = kw::transpose(Chip::put(counting({2, 2})), 0, 1);
  const Tensor y = kw::pow(x, kw::tensor<float>({2}, {}));
  CHECK(kw::describe(y) == "float32[2, 2] on chip:1");
  CHECK(values_of(y) == Doubles{0, 4, 1, 9});
  CHECK(y.strides() == x.strides());
  CHECK(kw::equal(y, kw::square(x)));

  chip.on_cpu("f::make(TensorOptions options, Device? device) -> (Tensor, Tensor[])",
              [](kw::TensorOptions options, std::optional<kw::Device> device) {
                CHECK((options.device().is_cpu() && device == kw::Device()));
                const Tensor made = counting({4});
                return std::tuple(made, std::vector{made, kw::as_strided(made, {1}, {1}, 3)});
              });
  const std::vector<IValue> made = kw::call("f::make", {"chip", "chip:1"});
  const auto more = made[1].to<std::vector<Tensor>>();
  CHECK(made[0].to<Tensor>().is_same(more[0]));
  CHECK(more[1].storage() == more[0].storage());
  CHECK(kw::to_string(more[1]) == "float32[1] on chip:1\n[3.0]");
}

TEST_CASE("the fallback writes back marked tensors at any depth and no others") {
  Chip chip;
  using Nested = std::map<std::string, std::tuple<Tensor, Tensor>>;
  chip.on_cpu("f::fill(Tensor(a!)[] list, Tensor?[] maybe, Dict(str, (Tensor(b!), Tensor)) deep) -> ()",
              [](kw::ListRef<Tensor> list, const std::vector<std::optional<Tensor>>& maybe, const Nested& deep) {
                for (const Tensor& each : list) kw::copy_(each, maybe.at(1).value_or(Tensor()));
                kw::fill_(std::get<0>(deep.at("k")), 8);
                kw::fill_(std::get<1>(deep.at("k")), 9);
              });
  const Tensor wide = Chip::put(counting({40}));
  const Tensor a = Chip::put(counting({2})), b = Chip::put(counting({2})), c = Chip::put(counting({2}));
  kw::call("f::fill", {kw::list({a, kw::as_strided(wide, {2}, {2}, 37)}),
                       kw::list({IValue(), kw::fill_(on("chip:1"), 7)}), kw::dict({{"k", kw::tuple({b, c})}})});
  CHECK(values_of(a) == Doubles{7, 7});
  CHECK(values_of(kw::as_strided(wide, {4}, {1}, 36)) == Doubles{36, 7, 38, 7});
  CHECK(values_of(b) == Doubles{8, 8});
  CHECK(values_of(c) == Doubles{0, 1});
}

TEST_CASE("the fallback resizes out and returns the caller's own tensor") {
  Chip chip;
  const Tensor out = on("chip:1", {0});
  CHECK(kw::square_out(Chip::put(counting({2, 2})), out).is_same(out));
  CHECK(kw::to_string(out) == "float32[2, 2] on chip:1\n[[0.0, 1.0],\n [4.0, 9.0]]");
  CHECK(kw::pow_(out, 2).is_same(out));
  CHECK(values_of(out) == Doubles{0, 1, 16, 81});
  KEYWAY_REFUSES(kw::square_out(on("chip:1", {3}), out), ShapeMismatch, "[3]");
  CHECK(values_of(out) == Doubles{0, 1, 16, 81});

  const Tensor line = Chip::put(counting({20}));
  const Tensor tail = kw::square_out(kw::as_strided(line, {3}, {1}, 17), kw::as_strided(line, {0}, {1}, 19));
  CHECK(values_of(tail) == Doubles{289, 324, 361});
  CHECK(values_of(line).at(18) == 18);
}

TEST_CASE("the fallback keeps the aliasing between arguments") {
  Chip chip;
  chip.on_cpu("f::peek(Tensor(a!) written, Tensor same, Tensor view) -> (bool, float)",
              [](const Tensor& written, const Tensor& same, const Tensor& view) {
                kw::fill_(written, 50);
                return std::tuple(written.is_same(same), values_of(view)[0]);
              });
  const Tensor line = Chip::put(counting({30}));
  const Tensor part = kw::as_strided(line, {3}, {1}, 20);
  CHECK(kw::call("f::peek", {part, part, kw::as_strided(line, {2}, {5}, 22)}) == std::vector<IValue>{true, 50.0});
}

TEST_CASE("built-in views work on a fallback backend and other views are refused") {
  Chip chip;
  const Tensor x = Chip::put(counting({2, 2}));
  kw::fill_(kw::as_strided(kw::transpose(kw::expand(x, {1, 2, 2}), 1, 2), {2}, {2}), 5);
  CHECK(values_of(x) == Doubles{5, 1, 5, 3});
  const auto head = [](const Tensor& self) { return kw::as_strided(kw::fill_(self, 0), {1}, {1}); };
  chip.on_cpu("f::head(Tensor(a) self) -> Tensor(a)", head);
  chip.on_cpu("f::undeclared(Tensor(a!) self) -> Tensor", head);
  KEYWAY_REFUSES(kw::call("f::head", {x}), NoKernel, "f::head", "view", "chip");
  KEYWAY_REFUSES(kw::call("f::undeclared", {x}), NoKernel, "view");
  CHECK(values_of(x) == Doubles{5, 1, 5, 3});
}

TEST_CASE("the narrowest fallback policy wins") {
  Chip chip;
  const Tensor x = Chip::put(counting({2}));
  kw::set_fallback_policy(chip.id, kw::FallbackPolicy::Deny);
  KEYWAY_REFUSES(kw::equal(x, x), NoKernel, "core::equal", "denied");
  kw::set_fallback_policy(chip.id, kw::FallbackPolicy::Allow, "core::pow");
  kw::set_fallback_policy(chip.id, kw::FallbackPolicy::Deny, "core::pow.Scalar");
  CHECK(values_of(kw::pow(x, x)) == Doubles{1, 1});
  KEYWAY_REFUSES(kw::pow(2, x), NoKernel, "denied");
  KEYWAY_REFUSES(kw::set_fallback_policy(chip.id, kw::FallbackPolicy::Deny, "core::pwo"), NotFound, "core::pow");
}

TEST_CASE("the fallback warns once for each operator") {
  Chip chip;
  kw::set_fallback_policy(chip.id, kw::FallbackPolicy::WarnOnce);
  const Tensor x = Chip::put(counting({2}));
  CHECK(standard_error_of([&] { kw::equal(x, x), kw::equal(x, x); }) ==
        "keyway: warning: core::equal has no kernel for chip, so it runs on the CPU.\n");
  CHECK(standard_error_of([&] { kw::pow(x, x); }).find("core::pow") != std::string::npos);
}

TEST_CASE("the fallback counts calls and bytes with the costliest first") {
  Chip chip;
  const Tensor small = Chip::put(counting({2}));
  kw::equal(small, small);
  kw::equal(small, small);
  kw::pow(Chip::put(counting({100})), 3);
  const std::vector<kw::FallbackCount> counts = kw::fallback_counts(chip.id);
  REQUIRE(counts.size() == 2);
  CHECK(kw::concat(counts[0].op, " ", counts[0].calls, " ", counts[0].bytes_to_cpu, " ", counts[0].bytes_from_cpu) ==
        "core::pow.Tensor_Scalar 1 400 400");
  CHECK(kw::concat(counts[1].op, " ", counts[1].calls, " ", counts[1].bytes_to_cpu, " ", counts[1].bytes_from_cpu) ==
        "core::equal 2 16 0");
}

TEST_CASE("a fallback that recurses or has nowhere to go is an error") {
  Chip chip;
  chip.on_cpu("f::loop(Tensor x) -> Tensor",
              [](const Tensor& x) { return kw::call("f::loop", {Chip::put(x)})[0].to<Tensor>(); });
  KEYWAY_REFUSES(kw::call("f::loop", {counting({2})}), NoKernel, "recurses");
  chip.lib.def("f::nowhere(Tensor x) -> ()");
  KEYWAY_REFUSES(kw::call("f::nowhere", {on("chip")}), NoKernel, "none for the CPU");
  KEYWAY_REFUSES(kw::register_cpu_fallback(chip.lib, kw::kCPU), Registration, "CPU");

  chip.on_cpu("f::twice(Tensor x) -> Tensor", [](const Tensor& x) { return kw::pow(kw::pow(x, 2), 2); });
  const kw::IncludeGuard forced(chip.id);
  CHECK(values_of(kw::call("f::twice", {Chip::put(kw::tensor<float>({2}))})[0].to<Tensor>()) == Doubles{16});
}

TEST_CASE("the fallback loses no bytes and no shape of a written tensor") {
  Chip chip;
  const Tensor deep = Chip::put(counting(Ints(10, 1)));
  const int64_t* sizes = deep.sizes().data();
  CHECK(kw::pow_(deep, 3).sizes().data() == sizes);

  chip.on_cpu("f::grow(Tensor(a!) x) -> ()", [](const Tensor& x) { kw::resize_(x, {40}); });
  chip.on_cpu("f::swap(Tensor(a!) x) -> ()", [](const Tensor& x) { kw::set_data(x, counting({2})); });
  const Tensor line = Chip::put(counting({44}));
  KEYWAY_REFUSES(kw::call("f::grow", {kw::as_strided(line, {2}, {1})}), NoKernel, "f::grow", "grows a view");
  KEYWAY_REFUSES(kw::call("f::swap", {kw::as_strided(line, {2}, {1}, 2)}), NoKernel, "replaces");
  kw::call("f::grow", {kw::as_strided(line, {0}, {1}, 1)});
  CHECK(values_of(line) == values_of(counting({44})));
}

TEST_CASE("the fallback's results keep their names and their layout") {
  Chip chip;
  kw::register_sparse_backend(chip.lib, "SparseChip", chip.id);
  chip.on_cpu("f::kinds(Tensor x) -> (Tensor, Tensor)",
              [](const Tensor& x) { return std::tuple(kw::with_names(kw::square(x), {"N"}), kw::to_sparse(x)); });
  const std::vector<IValue> both = kw::call("f::kinds", {Chip::put(counting({3}))});
  CHECK(kw::names_of(both[0].to<Tensor>()).at(0) == "N");
  CHECK(kw::describe(both[1].to<Tensor>()) == "sparse float32[3] on chip:1");
}

TEST_CASE("an optional out that is left out gives a result on the device and passes Verify") {
  Chip chip;
  chip.on_cpu(
      "f::square(Tensor x, Tensor(a!)? out=None) -> Tensor(a!)",
      [](const Tensor& x, const std::optional<Tensor>& out) { return out ? kw::square_out(x, *out) : kw::square(x); });
  const kw::IncludeGuard verifying(kw::find_type_id("Verify"));
  CHECK(kw::to_string(kw::call("f::square", {Chip::put(counting({3}))})[0].to<Tensor>()) ==
        "float32[3] on chip:1\n[0.0, 1.0, 4.0]");
}

TEST_CASE("an error does not call a fallback a kernel") {
  Chip chip;
  chip.on_cpu("f::only(Tensor x) -> ()", [](const Tensor&) {});
  KEYWAY_REFUSES(kw::call("f::only", {on("meta")}), NoKernel, "It has kernels for: CPU.", "only a fallback: ", "chip");
}
