// Jobs that are large enough that a quadratic or exponential way of doing them would never end.
#include <keyway/autograd.h>

#include "support/test.h"

namespace {

IValue doubled(IValue value, int times) {
  for (int i = 0; i < times; ++i) value = kw::list({value, value});
  return value;
}

}  // namespace

TEST_CASE("a value that repeats its parts is called with at once or refused at once") {
  kw::Library lib("test");
  lib.def("g::any(Any(a!) x, Tensor t) -> int", [](const IValue&, const Tensor& t) { return t.numel(); });
  lib.def("g::int(int x) -> ()", [](int64_t) {});
  const IValue huge = doubled("text", 60);
  const kw::IncludeGuard verifying(kw::find_type_id("Verify"));
  CHECK(kw::call("g::any", {kw::tuple({huge, on("cpu")}), on("cpu", {3})})[0] == IValue(3));
  KEYWAY_REFUSES(kw::call("g::int", {huge}), TypeMismatch, "very large");
  KEYWAY_REFUSES(doubled(on("cpu"), 60), Limit, "16777216");
}

TEST_CASE("grad visits only the graph between its output and its inputs") {
  load_cpu();
  Tensor y = kw::requires_grad(kw::tensor<float>({1}));
  int64_t wrong = 0;
  for (int step = 0; step < 100'000; ++step) {
    const Tensor next = kw::mul(y, -1);
    wrong += kw::grad(next, {y})[0].data<float>()[0] == -1 ? 0 : 1;
    y = next;
  }
  CHECK(wrong == 0);
}

TEST_CASE("large dicts are matched by key whatever their order") {
  constexpr int64_t kCount = 300'000;
  std::vector<std::pair<IValue, IValue>> entries;
  entries.reserve(kCount);
  for (int64_t i = 0; i < kCount; ++i) entries.emplace_back(i, i);
  const IValue forwards = kw::dict(entries);
  std::ranges::reverse(entries);
  CHECK((forwards == kw::dict(entries)));
  entries.back().second = -1;
  CHECK((forwards != kw::dict(entries)));
}

TEST_CASE("Verify finds one alias among very many tensors") {
  constexpr size_t kCount = 100'000;
  kw::Library lib("test");
  lib.def("g::copies(Tensor[] x, bool cheat) -> Tensor[]", [](kw::ListRef<Tensor> x, bool cheat) {
    std::vector<Tensor> copies;
    for (const Tensor& each : x) copies.push_back(Tensor::allocate(each.geometry(), each.dtype()));
    if (cheat) copies[7] = x.back().alias();
    return copies;
  });
  std::vector<Tensor> tensors(kCount);
  for (Tensor& each : tensors) each = on("cpu");
  const kw::IncludeGuard verifying(kw::find_type_id("Verify"));
  CHECK(kw::call("g::copies", {tensors, false})[0].size() == kCount);
  KEYWAY_REFUSES(kw::call("g::copies", {tensors, true}), BadKernel, "alias of argument 'x'");
}

TEST_CASE("a name can be defined with very many schemas in turn") {
  std::optional<kw::OperatorHandle> first;
  const auto define = [&](int64_t number) {
    kw::Library lib("test");
    lib.def(kw::concat("g::again(int x", number, ") -> int"), [](int64_t x) { return x; });
    first = first.value_or(kw::find_op("g::again"));
    return kw::call("g::again", {number})[0] == IValue(number) && (kw::find_op("g::again") == first) == (number == 0);
  };
  int64_t wrong = 0;
  for (int64_t number = 0; number < 30'000; ++number) wrong += define(number) ? 0 : 1;
  CHECK(wrong == 0);
  CHECK(define(0));
}

TEST_CASE("an error quotes so little of a huge input that its message stays whole") {
  kw::Library lib("test");
  lib.def("g::int(int x) -> ()", [](int64_t) {});
  const std::string name(60'000, 'X');
  for (const std::string& message :
       {message_of([&] { kw::find_op(name); }), message_of([&] { kw::find_type_id(name); }),
        message_of([&] { kw::parse_schema("f(" + name + " a) -> ()"); }),
        message_of([&] { kw::parse_schema(name + name); }), message_of([&] { kw::call("g::int", {name}); }),
        message_of([&] { kw::call("g::int", {doubled("text", 60)}); })}) {
    INFO(message);
    CHECK(message.size() + 8 <= kw::kMaxMessageBytes);  // one that lost its middle is within a few bytes of the limit
  }
}
