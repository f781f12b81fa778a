// Kernels as their authors write them: references that are not const, checks, and PyTorch's schema types.
#include <keyway/structured.h>
#include <keyway/torch_types.h>

#include <thread>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

Tensor& rebind(Tensor& out, Tensor& x, std::optional<Tensor>& maybe, std::vector<Tensor>& list, Ints& numbers,
               std::string& text) {
  out.data<float>()[0] = static_cast<float>(std::ssize(list) + numbers.at(0) + std::ssize(text) + (maybe ? 100 : 0));
  x = counting({5});
  const Tensor taken = std::move(x);
  maybe.reset();
  list.clear();
  numbers[0] = -1;
  text = "changed";
  return out;
}

constexpr const char* kRebindSchema =
    "g::rebind(Tensor(a!) out, Tensor x, Tensor? maybe, Tensor[] list, int[] numbers, str text) -> Tensor(a!)";

void check_rebind() {
  const Tensor out = on("cpu");
  const Tensor x = on("cpu");
  const kw::TensorImpl* before = &x.impl();
  const std::optional<Tensor> maybe = x;
  const std::vector<Tensor> list = {x, x};
  const Ints numbers = {10};
  const std::string text = "abc";
  const kw::OperatorHandle op = kw::find_op("g::rebind");
  CHECK(op.typed<decltype(rebind)>().call_unboxed(out, x, maybe, list, numbers, text).is_same(out));
  CHECK(std::exchange(out.data<float>()[0], 0) == 115);
  IValue result[1];
  op.call_boxed(kw::BorrowedArgs(out, x, maybe, list, numbers, text), result);
  CHECK(std::exchange(result[0], {}).to<Tensor>().is_same(out));
  CHECK(out.data<float>()[0] == 115);
  CHECK((&x.impl() == before && maybe.has_value() && list.size() == 2 && numbers[0] == 10 && text == "abc"));
  CHECK((x.use_count() == 4 && out.use_count() == 1 && out.storage()->version() == 2));
}

struct OwnError : kw::Error {
  using Error::Error;
};

}  // namespace

TEST_CASE("a kernel may rebind what it takes by reference and the caller sees nothing of it") {
  const auto check_with = [](kw::FunctionRef<void(kw::Library&)> add_kernel) {
    kw::Library lib("test");
    lib.def(kRebindSchema);
    add_kernel(lib);
    check_rebind();
  };
  for (int round = 0; round < 2; ++round) {
    check_with([](kw::Library& lib) { lib.impl<rebind>("g::rebind", kw::kCPU); });
    check_with([](kw::Library& lib) { lib.impl("g::rebind", kw::kCPU, &rebind); });
    check_with([](kw::Library& lib) {
      lib.impl("g::rebind", kw::kComposite,
               [state = Ints(1)](kw::TensorTypeSet, Tensor& out, Tensor&& x, std::optional<Tensor>& maybe,
                                 std::vector<Tensor>& list, Ints& numbers, std::string& text) -> const Tensor& {
                 return rebind(out, x, maybe, list, numbers, text);
               });
    });
    std::thread([] {}).join();  // counts are kept in another way once there has been a second thread
  }
}

TEST_CASE("a kernel may return a tuple of references") {
  kw::Library lib("test");
  const auto swap = [](Tensor& a, Tensor& b) { return std::tuple<Tensor&, const Tensor&>(b, a); };
  lib.def("g::swap(Tensor(a!) a, Tensor(b!) b) -> (Tensor(b!), Tensor(a!))", swap);
  const Tensor a = on("cpu");
  const Tensor b = on("cpu");
  const auto [first, second] = kw::call_unboxed<"g::swap", std::tuple<Tensor, Tensor>>(a, b);
  CHECK((first.is_same(b) && second.is_same(a)));
  CHECK(kw::call("g::swap", {a, b}) == std::vector<IValue>{b, a});
}

TEST_CASE("size and stride count from either end") {
  const Tensor x = kw::transpose(counting({2, 3, 4}, DType::Int16), 0, 2);
  CHECK(Ints{x.size(0), x.size(-1), x.size(-3), x.stride(1), x.stride(-1)} == Ints{4, 2, 4, 4, 12});
  CHECK(x.element_size() == 2);
  for (const int64_t dim : {int64_t{3}, int64_t{-4}, INT64_MIN, INT64_MAX}) {
    KEYWAY_REFUSES(x.size(dim), InvalidArgument, "[4, 3, 2]", kw::concat("dimension ", dim));
    KEYWAY_REFUSES(x.stride(dim), InvalidArgument, "no dimension");
  }
  KEYWAY_REFUSES(counting({}).size(0), InvalidArgument, "no dimension 0");
}

TEST_CASE("a failed check gives its parts and its line") {
  int evaluated = 0;
  KEYWAY_CHECK(evaluated == 0, ++evaluated);
  CHECK(evaluated == 0);
  const int line = __LINE__ + 1;
  const std::string message = message_of([&] { KEYWAY_CHECK(evaluated > 1, "it is ", evaluated, ' ', DType::Int8); });
  CHECK(message == kw::concat("it is 0 int8\nThe check `evaluated > 1` failed at signature_test.cpp:", line, "."));
  CHECK(message_of([&] { KEYWAY_CHECK(evaluated > 1); }).starts_with("The check `evaluated > 1` failed"));
}

TEST_CASE("visit_dtypes visits the chosen types and lists them otherwise") {
  const auto size_of = [](DType dtype) {
    return kw::visit_dtypes<double, kw::Half, kw::Float8E5M2>(dtype,
                                                              []<class T>(std::type_identity<T>) { return sizeof(T); });
  };
  CHECK((size_of(DType::Float64) == 8 && size_of(DType::Float16) == 2 && size_of(DType::Float8E5M2) == 1));
  KEYWAY_REFUSES(size_of(DType::Float32), TypeMismatch, "float32 is not supported", "float64, float16, float8_e5m2.");
}

TEST_CASE("an error from a helper names its operator once on every path") {
  kw::Library lib("test");
  const kw::TensorTypeId multi = lib.backend("multi", hidden::kSeveralDevices);
  const kw::TensorTypeId layer = lib.layer("PassOn");
  lib.fallback(layer, [](const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args, kw::Results results) {
    op.redispatch_boxed(below, args, results);
  });
  lib.def("g::inner.x(Tensor x, int which) -> ()", [](const Tensor& x, int64_t which) {
    KEYWAY_CHECK(which != 0, "zero");
    if (which == 1) x.size(7);
    if (which == 2) x.data<int8_t>();
    if (which == 3) kw::visit_dtypes<bool>(x.dtype(), [](auto /*type*/) {});
    if (which == 4) x.view({.sizes = {100}, .strides = {1}});
    kw::fail(kw::ErrorCode::Io, "my own words");
  });
  lib.def("g::outer(Tensor x, int which) -> ()",
          [](const Tensor& x, int64_t which) { kw::call_unboxed<"g::inner.x", void>(x, which); });
  for (const Tensor& x : {on("cpu"), on(kw::Device(multi, 1))}) {
    for (const kw::TensorTypeSet included : {kw::TensorTypeSet(), kw::TensorTypeSet(layer)}) {
      const kw::IncludeGuard guard(included);
      for (int64_t which = 0; which < 5; ++which) {
        const std::string message = message_of([&] { kw::call_unboxed<"g::inner.x", void>(x, which); });
        CHECK((message.starts_with("g::inner.x: ") && message.rfind("g::") == 0));
        CHECK(message_of([&] { kw::call("g::inner", {x, which}); }) == message);
        CHECK(message_of([&] { kw::call("g::outer", {x, which}); }) == message);
      }
      CHECK(message_of([&] { kw::call("g::outer", {x, 5}); }) == "my own words");
    }
  }
}

namespace {

kw::TensorSpec picky_meta(const Tensor& self, int64_t which) {
  if (which == 0) kw::fail(kw::ErrorCode::ShapeMismatch, "too wide");
  if (which == 1) kw::fail(kw::ErrorCode::ShapeMismatch, "picky: too wide");
  if (which == 2) self.raw_data();
  throw OwnError(kw::ErrorCode::Io, "mine");
}

}  // namespace

TEST_CASE("an error from a meta function names its operator and keeps its class") {
  kw::Library lib("test");
  kw::def_structured<picky_meta>(lib, "g::picky(Tensor self, int which) -> Tensor");
  const Tensor x = on("meta");
  KEYWAY_REFUSES(kw::call("g::picky", {x, 0}), ShapeMismatch, "g::picky: too wide");
  KEYWAY_REFUSES(kw::call("g::picky", {x, 0}, {{"out", x}}), ShapeMismatch, "g::picky.out: too wide");
  CHECK(message_of([&] { kw::call("g::picky_", {x, 1}); }) == "picky: too wide");
  KEYWAY_REFUSES(kw::call("g::picky", {x, 2}), InvalidArgument, "g::picky: ", "has no values");
  CHECK_THROWS_AS(kw::call("g::picky", {x, 3}), OwnError);
}

TEST_CASE("schemas know three of PyTorch's types with no declaration") {
  kw::Library lib("test");
  lib.def(
      "g::f(DeviceIndex index, Generator? generator=None, MemoryFormat? format=None) -> int",
      [](kw::DeviceIndex index, const std::optional<kw::Generator>& generator, std::optional<kw::MemoryFormat> format) {
        return index + (generator ? 100 : 0) + (format ? 10 * static_cast<int64_t>(*format) : 0);
      });
  lib.def("g::plain(MemoryFormat format=channels_last) -> int", [](int64_t format) { return format; });
  CHECK(kw::call("g::f", {3})[0] == IValue(3));
  CHECK(kw::call("g::f", {3}, {{"format", kw::MemoryFormat::ChannelsLast3d}})[0] == IValue(33));
  CHECK(kw::call("g::f", {3}, {{"format", "preserve_format"}})[0] == IValue(13));
  CHECK(kw::call("g::plain", {})[0] == IValue(2));
  KEYWAY_REFUSES(kw::call("g::f", {3}, {{"format", 4}}), InvalidArgument, "g::f: 4 is not a MemoryFormat");
  KEYWAY_REFUSES(kw::call("g::f", {3, 1}), TypeMismatch, "generator");
}
