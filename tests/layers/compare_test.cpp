// The layer Compare, and what Trace says of calls that fall back.
#include <keyway/check.h>
#include <keyway/compare.h>
#include <keyway/trace.h>

#include "devices/lazy_backend.h"

using Catch::Matchers::Contains;

namespace {

// A device with a right kernel for t::twice, and one for t::triple_ that is wrong where an element is over 4.
struct Chip : LazyBackend {
  Chip() {
    ops.def("t::twice(Tensor x) -> Tensor");
    ops.impl("t::twice", kw::kCPU, [](const Tensor& x) { return kw::mul(x, 2); });
    ops.impl("t::twice", id, [](const Tensor& x) { return kw::to(kw::mul(kw::to(x, kw::Device()), 2), x.device()); });
    ops.def("t::triple_(Tensor(a!) x) -> ()");
    ops.impl("t::triple_", kw::kCPU, [](const Tensor& x) { kw::copy_(x, kw::mul(x, 3)); });
    ops.impl("t::triple_", id, [](const Tensor& x) {
      const Tensor host = kw::copy_(kw::empty(x.sizes()), x);
      for (float& each : std::span(host.data<float>(), host.numel())) each *= each > 4 ? 4 : 3;
      kw::copy_(x, host);
    });
    ops.def("t::both(Tensor x) -> Tensor", [](const Tensor& x) {
      Tensor y = kw::call_unboxed<"t::twice">(x);
      kw::call("t::triple_", {y});
      return y;
    });
  }
  kw::Library ops{"t"};
};

Tensor sent(int64_t size) { return kw::to(counting({size}), kw::Device("lazy")); }

}  // namespace

TEST_CASE("Compare blames the kernel that is wrong and neither its caller nor later ones") {
  Chip chip;
  const Tensor right = sent(3);
  const Tensor wrong = sent(4);
  const kw::Compare compare;
  kw::call("t::both", {right});
  CHECK(compare.differences().empty());
  const Tensor result = kw::call_unboxed<"t::twice">(kw::call_unboxed<"t::both">(wrong));
  CHECK(values_of(result) == Doubles{0, 12, 24, 48});
  REQUIRE(compare.differences().size() == 1);
  const kw::Difference found = compare.differences()[0];
  CHECK(found.op == "t::triple_");
  CHECK_THAT(found.kernel, Contains("compare_test.cpp:"));
  CHECK_THAT(found.reason, Contains("'x'") && Contains("[3] is 24") && Contains("18"));
  CHECK_THAT(compare.report(), Contains(kw::concat("Call ", found.call, ", t::triple_ on lazy")));

  CHECK(compare.add_samples(chip.ops) == std::vector<std::string>{"t::both", "t::triple_", "t::twice"});
  CHECK(compare.add_samples(chip.ops).empty());
}

TEST_CASE("the check finds a bug from the samples of a Compare") {
  Chip chip;
  {
    const kw::Compare compare;
    for (const int64_t size : {1, 2, 3, 4, 6}) kw::call("t::triple_", {sent(size)});
    compare.add_samples(chip.ops);
  }
  const kw::CheckResult result = kw::run_checks("lazy", {.only = "t::triple_"});
  CHECK_FALSE(result.failures.empty());
  CHECK_THAT(to_string(result), Contains("The check of lazy") && Contains("(Lazy 0)"));
}

TEST_CASE("Compare takes a tolerance and leaves out what cannot be compared") {
  const Chip chip;
  const Tensor x = sent(6);
  kw::Compare compare(kw::testing::Tolerance{.rtol = 0.5});
  kw::square(counting({2}));
  kw::empty({2}, x.options());
  CHECK_THAT(compare.report(), Contains("nothing was compared"));
  kw::call("t::triple_", {x});
  CHECK(compare.differences().empty());
  const int64_t calls = compare.calls();
  compare.stop();
  kw::call("t::triple_", {x});
  CHECK(compare.calls() == calls);
}

TEST_CASE("a trace marks the calls that fell back") {
  const Chip chip;
  const Tensor x = sent(2);
  const kw::Trace trace;
  kw::call("t::twice", {x});
  kw::add(x, x);
  std::vector<std::string> marked;
  for (const kw::TracedCall& call : trace.calls()) {
    if (call.fell_back) marked.push_back(call.op);
  }
  CHECK(marked == std::vector<std::string>{"core::add.Tensor"});
  CHECK_THAT(trace.summary(), Contains("(1 fell back)"));
  CHECK_THAT(trace.chrome_json(), Contains(R"("fell_back":true)"));
}
