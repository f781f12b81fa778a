// What a call allocates.
#include "support/heap.h"
#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

int64_t allocations_in(kw::FunctionRef<void()> action) {
  const int64_t before = heap::allocations();
  action();
  return heap::allocations() - before;
}

int64_t total(const Tensor& a, kw::ListRef<Tensor> more, kw::ListRef<int64_t> numbers, std::string_view text,
              const kw::Scalar& /*z*/, int64_t k) {
  return a.use_count() + more[0].use_count() + numbers[0] + static_cast<int64_t>(text.size()) + k;
}

void pass_on(const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args, kw::Results results) {
  op.redispatch_boxed(below, args, results);
}

}  // namespace

TEST_CASE("dispatch allocates nothing and takes no count of a tensor") {
  kw::Library lib("test");
  const kw::TensorTypeId multi = lib.backend("multi", hidden::kSeveralDevices);
  const kw::TensorTypeId layer = lib.layer("PassOn");
  lib.def("a::total(Tensor a, Tensor[] more, int[] numbers, str text, Scalar z, int k=0) -> int");
  lib.impl<total>("a::total", kw::kCPU);
  lib.impl<total>("a::total", multi);
  lib.impl_boxed("a::total", kw::kMeta,
                 [state = int64_t{52}](const kw::OperatorHandle&, kw::TensorTypeSet, kw::Args args,
                                       kw::Results results) { results[0] = state + args[5].to<int64_t>(); });
  lib.fallback(layer, pass_on);
  const kw::OperatorHandle op = kw::find_op("a::total");
  const auto typed = op.typed<decltype(total)>();
  const std::string text(40, 'x');
  CHECK(allocations_in([&] { kw::list({text}); }) > 0);  // the counter sees inside the library

  for (const char* device : {"cpu", "meta", "multi:1"}) {
    for (const kw::TensorTypeSet included : {kw::TensorTypeSet(), kw::TensorTypeSet(layer)}) {
      CAPTURE(device, included.bits());
      const kw::IncludeGuard guard(included);
      const Tensor more[] = {on(device)};
      const Tensor a = on(device);
      int64_t answer = 0;
      CHECK(allocations_in([&] { answer = typed.call_unboxed(a, more, {10}, text, std::complex<double>(1, 2), 0); }) ==
            0);
      CHECK(answer == 52);
      const IValue args[] = {on(device), kw::list({on(device)}), kw::list({10}), text, 1.5};
      IValue result[1];
      CHECK(allocations_in([&] { op.call_boxed(args, result); }) == 0);
      CHECK(result[0] == IValue(52));
      CHECK(allocations_in([&] {
              op.call_boxed(kw::BorrowedArgs(a, kw::ListRef<Tensor>(more), args[2], text, 1.5, 1), result);
            }) == 0);
      CHECK(result[0] == IValue(53));
    }
  }
}

TEST_CASE("a boxed call lends an optional tensor to its kernel") {
  kw::Library lib("test");
  const auto owners = [](const std::optional<Tensor>& x) { return x ? int64_t{x->use_count()} : 0; };
  lib.def("a::lent(Tensor? x) -> int", owners);
  lib.def("a::taken(Tensor? x) -> int", [=](std::optional<Tensor> x) { return owners(std::exchange(x, {})); });
  const IValue args[] = {on("cpu")};
  CHECK(kw::call("a::lent", args)[0] == IValue(1));
  CHECK(kw::call("a::taken", args)[0] == IValue(2));
  CHECK(kw::call("a::lent", {IValue()})[0] == IValue(0));
  CHECK(args[0].to<Tensor>().use_count() == 1);
}

TEST_CASE("a kernel with an out tensor allocates nothing for mixed or strided operands") {
  load_cpu();
  const Tensor x = kw::transpose(counting({40, 50}, DType::Int16), 0, 1);
  const Tensor y = counting({40}, DType::Float16);
  const Tensor out = kw::empty({50, 40}, DType::Float64);
  kw::pow_out(x, y, out);
  CHECK(allocations_in([&] { kw::pow_out(x, y, out); }) == 0);
}
