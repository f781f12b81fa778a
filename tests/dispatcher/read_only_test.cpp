// Tensors over memory that the processor itself refuses to write.
#include <keyway/autograd.h>
#include <keyway/c_api.h>
#include <keyway/cpu_fallback.h>
#include <keyway/explain.h>
#include <keyway/shapes.h>
#include <sys/mman.h>

#include <numeric>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

// 0 to 5, as [2, 3].
Tensor mapped(kw::Device device = {}) {
  constexpr size_t kPage = 4096;
  void* page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::iota(static_cast<float*>(page), static_cast<float*>(page) + 6, 0);
  mprotect(page, kPage, PROT_READ);
  const kw::Memory memory{.data = device.is_cpu() ? page : hidden::flip(page),
                          .release = [](void* context) { munmap(context, kPage); },
                          .context = page};
  return Tensor::wrap_read_only(memory, {.sizes = {2, 3}, .strides = {3, 1}}, DType::Float32, device);
}

}  // namespace

TEST_CASE("a read-only tensor can be read everywhere") {
  load_cpu();
  kw::Library lib("test");
  kw::register_cpu_fallback(lib, lib.backend("rochip", hidden::kSeveralDevices));
  for (const kw::Device device : {"cpu", "rochip:1"}) {
    const kw::IncludeGuard verified(kw::find_type_id("Verify"));
    const Tensor x = mapped(device);
    CHECK((x.is_read_only() && x.type_set() == device.type() && IValue(x).type_set() == device.type()));
    CHECK(values_of(kw::square_out(x, kw::empty_like(x))) == Doubles{0, 1, 4, 9, 16, 25});
    CHECK(values_of(kw::square_(kw::clone(x))) == Doubles{0, 1, 4, 9, 16, 25});
    const Tensor tracked = kw::requires_grad(x);
    CHECK(values_of(kw::grad(kw::sum_to_size(kw::square(tracked), {}), {tracked})[0]) == Doubles{0, 2, 4, 6, 8, 10});
    CHECK(kw::to_string(x).ends_with("5.0]]"));
  }
}

TEST_CASE("writing to a read-only tensor or any view of it is refused and counts no write") {
  load_cpu();
  kw::Library lib("test");
  kw::register_cpu_fallback(lib, lib.backend("rochip", hidden::kSeveralDevices));
  for (const kw::Device device : {"cpu", "rochip:1"}) {
    const Tensor x = mapped(device);
    const Tensor replaced = on(device);
    kw::set_data(replaced, x);
    for (const Tensor& view : {x, x.alias(), kw::transpose(x, 0, 1), kw::select(x, 0, 1), kw::reshape(x, {6}),
                               kw::view(x, DType::Int32), kw::contiguous(x), replaced}) {
      const Tensor other = kw::clone(view);
      KEYWAY_REFUSES(kw::fill_(view, 1), InvalidArgument, "core::fill_", "'self'", "read-only");
      KEYWAY_REFUSES(kw::square_out(other, view), InvalidArgument, "'out'", "read-only");
      KEYWAY_REFUSES(kw::call("core::mul_", {view, 2}), InvalidArgument, "read-only");
      KEYWAY_REFUSES(kw::copy_(view, other), InvalidArgument, "read-only");
      KEYWAY_REFUSES(kw::copy_values(view, other), InvalidArgument, "read-only");
      KEYWAY_REFUSES(kw::resize_(view, {1}), InvalidArgument, "read-only");
      IValue result[1];
      const kw::OperatorHandle fill = kw::find_op("core::fill_");
      KEYWAY_REFUSES(fill.call_composite({view, 1}, result), InvalidArgument, "read-only");
      KEYWAY_REFUSES(fill.redispatch_boxed(device.type(), {view, 1}, result), InvalidArgument, "read-only");
      KEYWAY_REFUSES(kw::explain(fill, {view, 1}), InvalidArgument, "read-only");
    }
    CHECK(x.storage()->version() == 0);
    kw::set_data(replaced, on(device));
    CHECK(values_of(kw::fill_(replaced, 1)) == Doubles{1, 1});
  }
}

TEST_CASE("only the written parts of a nested argument must be writable") {
  kw::Library lib("test");
  using Pair = std::tuple<Tensor, Tensor>;
  lib.def("r::list(Tensor(a!)[] outs, Tensor!? maybe) -> ()", [](kw::ListRef<Tensor>, const std::optional<Tensor>&) {});
  lib.def("r::pair((Tensor!, Tensor) both) -> ()", [](const Pair&) {});
  lib.def("r::any(Any! x) -> ()", [](const IValue&) {});
  const Tensor fixed = mapped();
  const Tensor free = on("cpu");
  const auto list = kw::find_op("r::list").typed<void(kw::ListRef<Tensor>, std::optional<Tensor>)>();
  KEYWAY_REFUSES(list.call_unboxed({free, fixed}, {}), InvalidArgument, "'outs', which holds a read-only");
  KEYWAY_REFUSES(list.call_unboxed({free}, fixed), InvalidArgument, "'maybe'");
  KEYWAY_REFUSES(kw::call("r::list", {kw::list({free, fixed}), IValue()}), InvalidArgument, "'outs'");
  KEYWAY_REFUSES((kw::call_unboxed<"r::pair", void>(Pair(fixed, free))), InvalidArgument, "'both'");
  KEYWAY_REFUSES((kw::call_unboxed<"r::any", void>(kw::dict({{"k", fixed}}))), InvalidArgument, "'x'");
  KEYWAY_REFUSES(kw::call("r::any", {kw::tuple({1, fixed})}), InvalidArgument, "'x'");
  kw::call_unboxed<"r::pair", void>(Pair(free, fixed));
  kw::call("r::pair", {Pair(free, fixed)});
  CHECK(free.storage()->version() == 2);
}

TEST_CASE("C makes and recognizes a read-only tensor") {
  uint8_t bytes[2] = {0x38, 0xc0};
  const int64_t size = 2;
  const KwTensor asked{.data = bytes, .device = {0, -1}, .dtype = KEYWAY_FLOAT8_E4M3FN, .rank = 1, .sizes = &size};
  IValue value;
  REQUIRE(keyway_make_read_only_tensor(&asked, nullptr, nullptr, reinterpret_cast<KwValue*>(&value)) == nullptr);
  int32_t read_only = 0;
  REQUIRE(keyway_is_read_only(reinterpret_cast<KwValue*>(&value), &read_only) == nullptr);
  CHECK(read_only == 1);
  CHECK(values_of(value.to<Tensor>()) == Doubles{1, -2});
  KEYWAY_REFUSES(kw::fill_(value.to<Tensor>(), 1), InvalidArgument, "read-only");
}
