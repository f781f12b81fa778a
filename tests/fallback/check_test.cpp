#include <keyway/check.h>
#include <keyway/core_kernels.h>
#include <keyway/cpu_fallback.h>
#include <keyway/overlap.h>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

Tensor to_host(const Tensor& x) { return kw::to(x, kw::Device()); }

// The report on a backend that has one kernel of its own.
template <class F>
kw::CheckReport check_with(const char* op, F kernel) {
  load_cpu();
  kw::Library lib("test");
  const kw::TensorTypeId id = lib.backend("suspect", hidden::kOneDevice);
  kw::register_cpu_fallback(lib, id);
  lib.impl(op, id, kernel);
  kw::CheckReport report = kw::check_backend("suspect", op);
  if (!report.failures.empty())
    CHECK(kw::check_backend("suspect", report.failures[0].name).failures.at(0).reason == report.failures[0].reason);
  return report;
}

void check_first_failure(const kw::CheckReport& report, std::string_view part) {
  REQUIRE(!report.failures.empty());
  const std::string text = report.failures[0].arguments + report.failures[0].reason;
  INFO(text);
  CHECK(text.find(part) != std::string::npos);
  CHECK(report.rows.at(0).native > 0);
  CHECK(report.rows.at(0).failed == std::ssize(report.failures));
  CHECK(report.failures[0].command.ends_with("check suspect --only " + report.failures[0].name));
}

}  // namespace

TEST_CASE("the check passes a right kernel and counts it as native") {
  const kw::CheckReport report =
      check_with("core::square", [](const Tensor& x) { return kw::to(kw::square(to_host(x)), x.device()); });
  INFO(kw::to_string(report));
  CHECK(report.failures.empty());
  REQUIRE(report.rows.size() == 2);
  CHECK((report.rows[0].native > 100 && report.rows[0].fallback == 0));
  CHECK((report.rows[1].op == "core::square.out" && report.rows[1].fallback > 100));
}

TEST_CASE("the check catches a backend that ignores strides") {
  check_first_failure(
      check_with("core::equal",
                 [](const Tensor& a, const Tensor& b) {
                   const auto flat = [](const Tensor& x) {
                     return to_host(kw::is_dense(x) ? kw::as_strided(x, x.sizes(), kw::contiguous_strides(x.sizes()))
                                                    : x);
                   };
                   return kw::equal(flat(a), flat(b));
                 }),
      "with strides [1, 3]");
}

TEST_CASE("the check catches a backend that gets minus zero wrong") {
  check_first_failure(check_with("core::pow.Tensor_Scalar",
                                 [](const Tensor& x, const kw::Scalar& exponent) {
                                   const Tensor y = kw::pow(to_host(x), exponent);
                                   for (int64_t i = 0; y.dtype() == DType::Float32 && i < y.numel(); ++i)
                                     y.data<float>()[i] += 0.0F;
                                   return kw::to(y, x.device());
                                 }),
                      "is 0.0, but the CPU gives -0.0");
}

TEST_CASE("the check catches a backend that writes to its input") {
  check_first_failure(check_with("core::pow.Scalar",
                                 [](const kw::Scalar& base, const Tensor& x) {
                                   Tensor y = kw::to(kw::pow(base, to_host(x)), x.device());
                                   if (x.is_contiguous()) kw::fill_(x, 1);
                                   return y;
                                 }),
                      "wrote to argument 'exponent'");
}

TEST_CASE("the check runs an author's samples") {
  load_cpu();
  kw::Library lib("test");
  const kw::TensorTypeId id = lib.backend("suspect", hidden::kOneDevice);
  lib.def("t::count(Tensor[] x, int k=1) -> int[]");
  lib.impl("t::count", kw::kCPU, [](kw::ListRef<Tensor> x, int64_t k) { return Ints{k * x[0].numel()}; });
  lib.impl("t::count", id, [](kw::ListRef<Tensor> x, int64_t) { return Ints{x[0].numel()}; });
  kw::add_samples(lib, "t::count", [] {
    return std::vector<kw::Sample>{{kw::list({counting({3})})}, {kw::list({counting({3})}), 2}, {1}};
  });
  const kw::CheckReport report = kw::check_backend("suspect", "t::count");
  REQUIRE(report.failures.size() == 2);
  CHECK(report.rows.at(0).native == 1);
  CHECK(report.failures[0].reason == "result 0: in item 0, it is 3, but the CPU gives 6");
  CHECK(report.failures[1].reason.find("must be Tensor[]") != std::string::npos);
  KEYWAY_REFUSES(kw::check_backend("suspect", "t::cuont"), NotFound, "t::cuont");
  KEYWAY_REFUSES(kw::check_backend("meta"), InvalidArgument, "no values");
}

TEST_CASE("the check catches lost precision and a missing refusal") {
  check_first_failure(check_with("core::square",
                                 [](const Tensor& x) {
                                   const bool wide = x.dtype() == DType::Float64;
                                   return kw::to(kw::square(wide ? kw::to(to_host(x), DType::Float32) : to_host(x)),
                                                 wide ? x.options() : x.device());
                                 }),
                      "float64[7]");
  check_first_failure(check_with("core::pow.Tensor_Scalar",
                                 [](const Tensor& x, const kw::Scalar& exponent) {
                                   const bool lax =
                                       kw::kind_of(x.dtype()) == kw::DTypeKind::Integer && exponent.to<int64_t>() < 0;
                                   return kw::to(kw::pow(to_host(x), lax ? 0 : exponent), x.device());
                                 }),
                      "Meta kernel refuses");
}

TEST_CASE("the check finds bugs in shape operators and in 8-bit floats") {
  check_first_failure(check_with("core::clone",
                                 [](const Tensor& x, std::optional<int64_t> /*format*/) {
                                   const Tensor copy = kw::allocate_like(x, x.dtype(), x.device());
                                   return kw::copy_(copy, x.view({x.sizes(), kw::contiguous_strides(x.sizes())}));
                                 }),
                      "element");
  // It saturates, where the right answer is NaN.
  check_first_failure(check_with("core::to",
                                 [](const Tensor& x, kw::TensorOptions options) {
                                   const Tensor host =
                                       kw::to(kw::copy_(kw::empty(x.sizes(), x.dtype()), x), options.dtype());
                                   for (int64_t i = 0; host.dtype() == DType::Float8E4M3FN && i < host.numel(); ++i) {
                                     uint8_t& bits = host.data<kw::Float8E4M3FN>()[i].bits;
                                     if (bits == 0x7f) bits = 0x7e;
                                   }
                                   if (options.dtype() == x.dtype()) return x;
                                   return kw::copy_(kw::allocate_like(x, host.dtype(), x.device()), host);
                                 }),
                      "is 448.0, but the CPU gives nan");
}
