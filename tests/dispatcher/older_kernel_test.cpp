// Kernels that were built before their operator gained arguments with defaults.
#include <keyway/explain.h>

#include "support/test.h"

namespace {

int64_t older(const Tensor& /*x*/, int64_t n) { return n; }
int64_t newest(const Tensor& /*x*/, int64_t /*n*/, std::string_view /*mode*/, const std::optional<Tensor>& /*bias*/) {
  return -1;
}
constexpr const char* kNewSchema = "t::f(Tensor x, int n, str mode='plain', Tensor? bias=None) -> int";

int64_t boxed(std::initializer_list<IValue> args) { return kw::call("t::f", args)[0].to<int64_t>(); }

}  // namespace

TEST_CASE("an older kernel serves the calls that leave new arguments at their defaults") {
  kw::Library vendor("vendor");
  kw::Library author("t");
  const bool comes_first = GENERATE(true, false);
  if (comes_first) vendor.impl("t::f", kw::kCPU, older, {.rank = 1});
  author.def(kNewSchema);
  if (!comes_first) vendor.impl("t::f", kw::kCPU, older, {.rank = 1});
  const Tensor x = on("cpu");
  CHECK(boxed({x, 3}) == 3);
  CHECK(boxed({x, 3, "plain"}) == 3);
  KEYWAY_REFUSES(boxed({x, 3, "fancy"}), NoKernel, "t::f");

  author.impl("t::f", kw::kCPU, newest);
  CHECK(boxed({x, 3, "fancy"}) == -1);
  CHECK(boxed({x, 3, "plain", x}) == -1);
  const auto typed = kw::find_op("t::f").typed<decltype(newest)>();
  CHECK(typed.call_unboxed(x, 4, "plain", std::nullopt) == 4);
  CHECK(typed.call_unboxed(x, 4, "fancy", std::nullopt) == -1);
  CHECK_THAT(to_string(kw::explain(kw::find_op("t::f"), {x, 3, "fancy"})),
             Catch::Matchers::Contains("older than the schema"));
}

TEST_CASE("an older kernel keeps its condition and follows each new definition") {
  kw::Library vendor("vendor");
  vendor.impl("t::f", kw::kCPU, older, {.when = [](kw::Args args) { return args.back().to<int64_t>() > 0; }});
  const Tensor x = on("cpu");
  for (const int64_t usual : {5, 6}) {
    kw::Library author("t");
    author.def(kw::concat("t::f(Tensor x, int n, int extra=", usual, ") -> int"));
    CHECK(boxed({x, 1, usual}) == 1);
    KEYWAY_REFUSES(boxed({x, 1, 11 - usual}), NoKernel, "t::f");
    KEYWAY_REFUSES(boxed({x, 0}), NoKernel, "t::f");
  }
  kw::Library author("t");
  author.def("t::f(Tensor x, int n) -> int");
  CHECK(boxed({x, 2}) == 2);
}

TEST_CASE("a missing argument is still an error where it has no default or the kernel comes with its operator") {
  kw::Library vendor("vendor");
  kw::Library author("t");
  author.def("t::g(Tensor x, int n, int extra) -> int");
  KEYWAY_REFUSES(vendor.impl("t::g", kw::kCPU, older), Registration, "t::g");
  author.def(kNewSchema);
  KEYWAY_REFUSES(author.impl("t::f", kw::kCPU, older), Registration, "t::f");
}
