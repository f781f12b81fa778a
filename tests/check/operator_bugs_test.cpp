// Bugs planted in an author's operator, which is t::twice unless a test says otherwise.
#include <keyway/autograd.h>
#include <keyway/cpu_fallback.h>
#include <keyway/overlap.h>
#include <keyway/shapes.h>
#include <keyway/structured.h>

#include <cmath>
#include <numeric>

#include "check/planted.h"
#include "support/hidden_memory.h"

namespace {

using kw::testing::random_tensor;

Tensor times(const Tensor& x, double factor) { return kw::contiguous(kw::mul(x, factor)); }
Tensor twice(const Tensor& x) { return times(x, 2); }

struct Author {
  explicit Author(kw::SampleOptions options = {}) {
    load_cpu();
    lib.def("t::twice(Tensor x) -> Tensor");
    kw::add_samples(
        lib, "t::twice", [] { return std::vector<kw::Sample>{{random_tensor({3, 5})}, {random_tensor({64})}}; },
        std::move(options));
  }
  // With a right kernel.
  Author& right() {
    lib.impl<twice>("t::twice", kw::kCPU);
    return *this;
  }
  template <class F>
  void has_bug(const char* op, std::string_view part, F kernel, kw::KernelOptions options = {},
               kw::KernelKey key = kw::kCPU) {
    lib.impl(op, key, kernel, options);
    expect_found("cpu", {.only = "t::*"}, part);
  }

  kw::Library lib{"test"};
};

void check_passes(kw::Device device = {}) { kw::testing::assert_checks(device, "t::*"); }

// Each dot product is summed in `lanes` parts.
Tensor matmul(const Tensor& a, const Tensor& b, int64_t lanes) {
  Tensor c = kw::empty({a.size(0), b.size(1)});
  const int64_t count = a.size(1);
  const int64_t along_row = a.stride(1);
  const int64_t down_column = b.stride(0);
  for (int64_t i = 0; i < c.numel(); ++i) {
    const float* row = a.data<float>() + (i / c.size(1) * a.stride(0));
    const float* column = b.data<float>() + (i % c.size(1) * b.stride(1));
    std::vector<float> parts(static_cast<size_t>(lanes));
    for (int64_t k = 0; k < count; ++k)
      parts[static_cast<size_t>(k % lanes)] += row[k * along_row] * column[k * down_column];
    c.data<float>()[i] = std::accumulate(parts.begin(), parts.end(), 0.0F);
  }
  return c;
}

}  // namespace

TEST_CASE("a matrix product passes in any order of summing and at any scale, and a dropped term does not") {
  load_cpu();
  kw::Library lib("test");
  lib.def("t::mm(Tensor a, Tensor b) -> Tensor");
  lib.impl("t::mm", kw::kCPU, [](const Tensor& a, const Tensor& b) { return matmul(a, b, 1); });
  lib.impl("t::mm", kw::kCPU, [](const Tensor& a, const Tensor& b) { return matmul(a, b, 16); }, {.rank = 1});
  const kw::TensorTypeId chip = lib.backend("chip", hidden::kOneDevice);
  lib.impl("t::mm", chip, [](const Tensor& a, const Tensor& b) {
    return kw::to(matmul(kw::to(a, kw::Device()), kw::to(b, kw::Device()), 64), a.device());
  });
  kw::add_samples(lib, "t::mm", [] {
    std::vector<kw::Sample> samples;
    for (const double scale : {1e-12, 1.0, 1e12})
      samples.push_back({kw::mul(random_tensor({12, 4096}), scale), random_tensor({4096, 9}, {}, 1)});
    return samples;
  });
  check_passes();
  check_passes("chip");
  lib.impl("t::mm", kw::kCPU,
           [](const Tensor& a, const Tensor& b) { return matmul(kw::slice(a, 1, 1), kw::slice(b, 0, 1), 16); },
           {.rank = 2});
  const kw::CheckResult result = kw::run_checks("cpu", {.only = "t::mm"});
  for (const char* name : {"t::mm/0", "t::mm/1", "t::mm/2"})
    CHECK(std::ranges::count(result.failures, name, &kw::CheckResult::Failure::name) == 1);
}

TEST_CASE("planted: a CPU kernel multiplies by 999 beside a composite") {
  Author author;
  author.lib.impl<twice>("t::twice", kw::kComposite);
  author.has_bug("t::twice", "in the composite kernel", [](const Tensor& x) { return times(x, 999); });
}

TEST_CASE("planted: the only kernel disagrees with the reference") {
  Author({.reference = [](kw::Args args) {
    return std::vector<IValue>{twice(args[0].to<Tensor>())};
  }}).has_bug("t::twice", "the reference gives", [](const Tensor& x) { return times(x, 2.001); });
}

TEST_CASE("planted: a conditional kernel is wrong") {
  Author().right().has_bug("t::twice", "in the CPU kernel of rank 5", [](const Tensor& x) { return times(x, -2); },
                           {.rank = 5, .when = [](kw::Args args) { return args[0].to<Tensor>().numel() % 8 == 0; }});
}

TEST_CASE("planted: a kernel that a higher one hides is wrong") {
  Author author;
  author.right().lib.impl<twice>("t::twice", kw::kCPU, {.rank = 2});
  author.has_bug("t::twice", "in the CPU kernel of rank 1", [](const Tensor& x) { return times(x, 3); }, {.rank = 1});
}

TEST_CASE("planted: the Meta kernel gives another shape") {
  Author().right().has_bug(
      "t::twice", "its Meta kernel gives", [](const Tensor& x) { return kw::empty({x.numel()}, x.options()); }, {},
      kw::kMeta);
}

TEST_CASE("planted: an operator reads its input as contiguous") {
  Author().has_bug("t::twice", "with strides [1, 3]", [](const Tensor& x) {
    return twice(x.view({x.sizes(), kw::contiguous_strides(x.sizes()), x.storage_offset()}));
  });
}

TEST_CASE("planted: an operator reads from the start of the storage") {
  Author().has_bug("t::twice", "for the sample itself",
                   [](const Tensor& x) { return twice(x.view({x.sizes(), x.strides()})); });
}

TEST_CASE("planted: an operator leaves part of its result unwritten") {
  Author().has_bug("t::twice", "is it ever written?", [](const Tensor& x) {
    Tensor y = kw::empty(x.sizes());
    kw::copy_(kw::slice(y, 0, 1), kw::slice(twice(x), 0, 1));
    return y;
  });
}

TEST_CASE("planted: an operator adds to fresh memory") {
  Author().has_bug("t::twice", "is nan", [](const Tensor& x) { return kw::add(kw::empty(x.sizes()), twice(x)); });
}

TEST_CASE("planted: an operator writes past its result") {
  Author().has_bug("t::twice", "past the end", [](const Tensor& x) {
    Tensor y = twice(x);
    y.data<float>()[y.numel()] = 1;
    return y;
  });
}

TEST_CASE("planted: the out form takes its output as contiguous") {
  Author author;
  author.right().lib.def("t::twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)");
  author.has_bug("t::twice.out", "argument 'out'", [](const Tensor& x, const Tensor& out) {
    kw::resize_(out, x.sizes());
    kw::copy_(out.view({x.sizes(), kw::contiguous_strides(x.sizes()), out.storage_offset()}), twice(x));
    return out;
  });
}

TEST_CASE("planted: the out form takes its input as contiguous") {
  Author author;
  author.right().lib.def("t::twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)");
  author.has_bug("t::twice.out", "argument 'out'", [](const Tensor& x, const Tensor& out) {
    kw::resize_(out, x.sizes());
    return kw::copy_(out, twice(x.view({x.sizes(), kw::contiguous_strides(x.sizes()), x.storage_offset()})));
  });
}

TEST_CASE("planted: the in-place form takes its input as contiguous") {
  Author author;
  author.right().lib.def("t::twice_(Tensor(a!) x) -> Tensor(a!)");
  author.has_bug("t::twice_", "argument 'x'", [](const Tensor& x) {
    return kw::copy_(x, twice(x.view({x.sizes(), kw::contiguous_strides(x.sizes()), x.storage_offset()})));
  });
}

TEST_CASE("planted: the in-place form differs") {
  Author author;
  author.right().lib.def("t::twice_(Tensor(a!) x) -> Tensor(a!)");
  author.has_bug("t::twice_", "argument 'x'", [](const Tensor& x) { return kw::copy_(x, times(x, 4)); });
}

TEST_CASE("planted: a kernel reads its output, or takes two tensors as laid out alike") {
  load_cpu();
  kw::Library lib("test");
  lib.def("t::into(Tensor! out, Tensor x) -> ()");
  const auto samples = [] { return std::vector<kw::Sample>{{kw::zeros({3, 5}), random_tensor({3, 5})}}; };
  const auto accumulate = [](const Tensor& out, const Tensor& x) { kw::call("core::add_", {out, x}); };
  SECTION("it reads its output") {
    kw::add_samples(lib, "t::into", samples);
    lib.impl("t::into", kw::kCPU, accumulate);
    CHECK(expect_found("cpu", {.only = "t::*"}, "is nan").failures.at(0).name == "t::into/0:poisoned");
  }
  SECTION("which is no bug if its author says so") {
    kw::add_samples(lib, "t::into", samples, {.outputs = std::vector<std::string>()});
    lib.impl("t::into", kw::kCPU, accumulate);
    check_passes();
  }
  SECTION("it takes them as laid out alike") {
    kw::add_samples(lib, "t::into", samples);
    lib.impl("t::into", kw::kCPU, [](const Tensor& out, const Tensor& x) {
      kw::copy_(out, kw::is_dense(x) && kw::is_dense(out) ? x.view({x.sizes(), out.strides(), x.storage_offset()}) : x);
    });
    CHECK(expect_found("cpu", {.only = "t::*"}, "differ").failures.at(0).name == "t::into/0:transposed-0");
  }
}

TEST_CASE("planted: a derivative is wrong, and a right one passes at a kink") {
  load_cpu();
  const double error = GENERATE(1.0, 1.02, -1.0);
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  CAPTURE(error, dtype);
  kw::Library lib("test");
  lib.def("t::size(Tensor x, Tensor scale) -> Tensor");
  lib.impl("t::size", kw::kCPU, [dtype](const Tensor& x, const Tensor& scale) {
    KEYWAY_CHECK(x.element_size() <= kw::element_size(dtype));
    return kw::mul(kw::pow(kw::square(x), 0.5), scale);
  });
  kw::def_derivative(lib, "t::size", [error](const kw::Backward& call) -> std::vector<IValue> {
    const Tensor x = call.arg(0).to<Tensor>();
    const Tensor size = kw::pow(kw::square(x), 0.5);
    const Tensor sign = kw::mul(x, kw::pow(kw::add(size, 1e-30), -1));
    return {kw::mul(call.grad(), kw::mul(sign, call.arg(1).to<Tensor>())), kw::mul(call.grad(), kw::mul(size, error))};
  });
  kw::add_samples(lib, "t::size", [] {
    return std::vector<kw::Sample>{
        {kw::tensor<float>({-3, 0, 1e-9F, 0.5, 20, 1}, {2, 3}), kw::tensor<float>({1, -2, 3})}};
  });
  if (error != 1) return void(expect_found("cpu", {.only = "t::*"}, "of argument 'scale'"));
  const kw::CheckResult result = kw::run_checks("cpu", {.only = "t::size/0:derivative"});
  INFO(kw::to_string(result));
  CHECK(result.rows.at(0).native == 1);
}

TEST_CASE("planted: derivatives that are wrong only where few samples would look") {
  load_cpu();
  kw::Library lib("test");
  const double factor = GENERATE(1.0, 0.0, 999.0);
  const auto check = [&](auto kernel, auto gradient, const Tensor& x) {
    lib.def("t::f(Tensor x) -> Tensor");
    lib.impl("t::f", kw::kCPU, kernel);
    kw::def_derivative(lib, "t::f", [=](const kw::Backward& call) {
      return std::vector<IValue>{kw::mul(gradient(call.arg(0).to<Tensor>(), call.grad()), factor)};
    });
    kw::add_samples(lib, "t::f", [x] { return std::vector<kw::Sample>{{x}}; });
    const kw::CheckResult result = kw::run_checks("cpu", {.only = "t::f/0:derivative"});
    INFO(factor << "\n" << kw::to_string(result));
    CHECK((factor == 1 ? result.rows.at(0).native : result.rows.at(0).failed) == 1);
  };
  SECTION("a wide norm, whose gradient along its own input is zero") {
    const auto scale = [](const Tensor& x) { return kw::pow(kw::sum_to_size(kw::square(x), {1}), -0.5); };
    const auto gradient = [=](const Tensor& x, const Tensor& dy) {
      const Tensor along = kw::mul(kw::sum_to_size(kw::mul(x, dy), {1}), kw::mul(kw::square(scale(x)), -1));
      return kw::mul(kw::add(dy, kw::mul(x, along)), scale(x));
    };
    check([=](const Tensor& x) { return kw::mul(x, scale(x)); }, gradient, random_tensor({4096}));
  }
  SECTION("a look-up of one row of many") {
    const auto gradient = [](const Tensor& x, const Tensor& dy) {
      Tensor all = kw::zeros(x.sizes(), x.options());
      kw::copy_(kw::select(all, 0, 77), dy);
      return all;
    };
    check([](const Tensor& x) { return kw::clone(kw::select(x, 0, 77)); }, gradient, random_tensor({1000, 4}));
  }
  SECTION("a result with an infinity") {
    const auto masked = [](const Tensor& x) { return kw::add(x, kw::tensor<float>({0, -INFINITY, 0})); };
    check(masked, [](const Tensor& /*x*/, const Tensor& dy) { return dy; }, random_tensor({3}));
  }
  SECTION("a kernel that computes in float16") {
    const auto rounded = [](const Tensor& x) { return kw::to(twice(kw::to(x, DType::Float16)), x.dtype()); };
    check(rounded, [](const Tensor& /*x*/, const Tensor& dy) { return twice(dy); }, random_tensor({50}));
  }
}

TEST_CASE("planted: a faster kernel refuses what the plain one takes") {
  const auto fast = [](const Tensor& x) {
    if (!x.is_contiguous()) throw std::out_of_range("vector::at");
    return twice(x);
  };
  Author().right().has_bug("t::twice", "give it a condition: vector::at", fast, {.rank = 1});
}

TEST_CASE("planted: an unwritten element should be what the poison is") {
  load_cpu();
  kw::Library lib("test");
  lib.def("t::padding() -> Tensor", [] { return kw::empty({2}, DType::Int64); });
  kw::add_samples(lib, "t::padding", [] { return std::vector<kw::Sample>(1); },
                  {.reference = [](kw::Args) { return std::vector<IValue>{kw::tensor<int64_t>({-1, -1})}; }});
  expect_found("cpu", {.only = "t::*"}, "is 0, but the reference gives -1");
}

TEST_CASE("the check names a kernel that no sample reaches") {
  Author author;
  author.right().lib.impl<twice>("t::twice", kw::kCPU, {.rank = 7, .when = [](kw::Args) { return false; }});
  CHECK(kw::run_checks("cpu", {.only = "t::*"})
            .notes.back()
            .starts_with("No sample of t::twice reaches the CPU kernel of rank 7"));
}

TEST_CASE("samples with only ulps hold a device to the CPU's call and let kernels sum in any order") {
  load_cpu();
  kw::Library lib("test");
  kw::register_cpu_fallback(lib, lib.backend("chip", hidden::kOneDevice));
  lib.def("t::mm(Tensor a, Tensor b) -> Tensor");
  lib.impl("t::mm", kw::kCPU, [](const Tensor& a, const Tensor& b) { return matmul(a, b, 1); });
  lib.impl("t::mm", kw::kCPU, [](const Tensor& a, const Tensor& b) { return matmul(a, b, 4); }, {.rank = 1});
  kw::add_samples(
      lib, "t::mm", [] { return std::vector<kw::Sample>{{random_tensor({4, 999}), random_tensor({999, 4}, {}, 1)}}; },
      4);
  check_passes();
  check_passes("chip");
  lib.impl("t::mm", kw::find_type_id("chip"), [](const Tensor& a, const Tensor& b) {
    return kw::to(matmul(kw::to(a, kw::Device()), kw::to(b, kw::Device()), 1), a.device());
  });
  expect_found("chip", {.only = "t::*"}, "by more than 4 ULP");
}

TEST_CASE("planted: a device's kernel ignores an argument that has a default") {
  load_cpu();
  kw::Library lib("test");
  const kw::TensorTypeId id = lib.backend("chip", hidden::kOneDevice);
  lib.def("t::count(Tensor[] x, int k=1) -> int[]");
  lib.impl("t::count", kw::kCPU, [](kw::ListRef<Tensor> x, int64_t k) { return Ints{k * x[0].numel()}; });
  lib.impl("t::count", id, [](kw::ListRef<Tensor> x, int64_t) { return Ints{x[0].numel()}; });
  kw::add_samples(
      lib, "t::count",
      [] { return std::vector<kw::Sample>{{kw::list({counting({3})})}, {kw::list({counting({3})}), 2}, {1}}; }, 0);
  const kw::CheckReport report = kw::check_backend("chip", "t::count");
  CHECK(report.rows.at(0).native == 3);
  CHECK(report.failures.at(0).reason.find("result 0: in item 0, it is 3, but the CPU kernel of rank 0") !=
        std::string::npos);
  CHECK(report.failures.back().reason.find("must be Tensor[]") != std::string::npos);
}

TEST_CASE("an author's tolerances and refusals are respected") {
  const auto passes_with = [](kw::SampleOptions options) {
    Author author(std::move(options));
    author.right().lib.impl("t::twice", kw::kCPU, [](const Tensor& x) { return times(x, 2.002); }, {.rank = 1});
    return kw::run_checks("cpu", {.only = "t::twice"}).failures.empty();
  };
  using kw::testing::Tolerance;
  CHECK(!passes_with({}));
  CHECK(passes_with({.tolerance = Tolerance{.rtol = 2e-3, .atol = 0}}));
  CHECK(passes_with({.tolerance = Tolerance{.atol = 0.1}}));
  CHECK(passes_with({.tolerance = Tolerance{.ulps = 20'000}}));
  CHECK(passes_with({.tolerance = Tolerance(), .tolerance_for = {{DType::Float32, {.rtol = 2e-3}}}}));
  CHECK(!passes_with({.tolerance_for = {{DType::Float64, {.rtol = 2e-3}}}}));

  Author picky;
  picky.lib.impl("t::twice", kw::kCPU, [](const Tensor& x) {
    KEYWAY_CHECK(x.is_contiguous());
    return twice(x);
  });
  const kw::CheckResult result = kw::run_checks("cpu", {.only = "t::*"});
  CHECK((result.failures.empty() && result.rows.at(0).unsupported == 3));
  CHECK(result.notes.at(0).starts_with("t::twice has one kernel and no reference"));
  CHECK(result.notes.at(1).starts_with("t::twice refuses some variants"));
}

TEST_CASE("the check lists the operators with no samples") {
  Author author;
  author.right().lib.def<twice>("t::twice.other(Tensor x) -> Tensor");
  author.lib.def<twice>("u::lonely(Tensor x) -> Tensor");
  author.lib.def("t::twice_(Tensor(a!) x) -> Tensor(a!)", [](const Tensor& x) { return kw::copy_(x, twice(x)); });
  const kw::CheckResult result = kw::run_checks("cpu", {.only = "t::*"});
  CHECK(result.without_samples == std::vector<std::string>{"t::twice.other"});
  CHECK(kw::to_string(result).find("kw::add_samples(lib, \"t::twice.other\"") != std::string::npos);
  KEYWAY_REFUSES(kw::run_checks("cpu", {.only = "u::*"}), NotFound, "no samples", "u::lonely", "add_samples");

  kw::add_samples(author.lib, "u::lonely", [] { return std::vector<kw::Sample>(); });
  kw::add_samples(author.lib, "u::absent", [] { return std::vector<kw::Sample>{{1}}; });
  const kw::CheckResult broken = kw::run_checks("cpu", {.only = "u::*"});
  CHECK(broken.failures.at(0).reason.find("u::absent") != std::string::npos);
  CHECK(broken.failures.at(1).reason.ends_with("gave none."));
}

TEST_CASE("a result with nothing to say has no text, so assert_checks gives no warning") {
  CHECK(kw::to_string(kw::CheckResult{}).empty());
}

TEST_CASE("the check names the kernels whose operators are not defined") {
  Author author;
  author.right().lib.impl<twice>("later::twice", kw::kCPU);
  author.lib.impl<twice>("later::elsewhere", kw::kMeta);
  CHECK(kw::to_string(kw::run_checks("cpu", {.only = "*::twice"})).find("defined them: later::twice.") !=
        std::string::npos);
  KEYWAY_REFUSES(kw::run_checks("cpu", {.only = "later::*"}), NotFound, "defined them: later::twice.", "Compare");
}

TEST_CASE("the check does not say that a kernel which failed was never reached") {
  Author author;
  author.lib.impl("t::twice", kw::kCPU, [](const Tensor& x) { return x; });
  const kw::CheckResult result = kw::run_checks("cpu", {.only = "t::*"});
  CHECK(!result.failures.empty());
  CHECK(kw::to_string(result).find("No sample") == std::string::npos);
}

TEST_CASE("JUnit's XML keeps what a kernel said as text") {
  Author author;
  author.lib.impl("t::twice", kw::kCPU,
                  [](const Tensor&) -> Tensor { throw std::runtime_error("<a b=\"größe\">&\x01\xff\xed\xa0\x80]]>"); });
  author.lib.def<twice>("t::other(Tensor x) -> Tensor");
  const std::string xml = kw::junit_xml(kw::run_checks("cpu", {.only = "t::*"}));
  INFO(xml);
  CHECK(xml.find(R"(tests="2" failures="1" errors="0" skipped="1")") != std::string::npos);
  CHECK(xml.find(R"(&#60;a b=&#34;größe&#34;&#62;&#38;\x01\xff\xed\xa0\x80]]&#62;)") != std::string::npos);
}

TEST_CASE("planted: a derivative assumes the strides of its gradient, or writes to it") {
  const auto has_bug = [](std::string_view part, Tensor (*gradient)(const Tensor& dy)) {
    Author author;
    kw::def_derivative(author.right().lib, "t::twice",
                       [=](const kw::Backward& call) { return std::vector<IValue>{gradient(call.grad())}; });
    expect_found("cpu", {.only = "t::*"}, part);
  };
  static constexpr auto kAsContiguous = [](const Tensor& dy) {
    return dy.view({dy.sizes(), kw::contiguous_strides(dy.sizes()), dy.storage_offset()});
  };
  has_bug("gradient is transposed", [](const Tensor& dy) { return twice(kw::is_dense(dy) ? kAsContiguous(dy) : dy); });
  has_bug("gradient is expanded", [](const Tensor& dy) { return twice(dy.stride(-1) == 0 ? kAsContiguous(dy) : dy); });
  has_bug("wrote to gradient 0", [](const Tensor& dy) {
    for (int64_t i = 0; i < dy.numel(); ++i) dy.data<double>()[i] *= 2;
    return dy;
  });
}
