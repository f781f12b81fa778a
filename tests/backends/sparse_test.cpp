#include <keyway/sparse.h>

#include <cmath>

#include "backends/target.h"

namespace {

// The targets with no sparse backend of their own get one.
void for_each_sparse_target(kw::FunctionRef<void(const Target&)> body) {
  for_each_target([&](const Target& target) {
    kw::Library lib("test");
    if (target.device.type().name() == "npu") kw::register_sparse_backend(lib, "SparseNpu", target.device.type());
    body(target);
  });
}

Tensor coo(const Target& target, const Ints& indices, const Doubles& values, const Ints& size,
           DType dtype = DType::Float32) {
  return kw::sparse_coo(target.put(kw::tensor<int64_t>(indices, {std::ssize(size), std::ssize(values)})),
                        target.make(values, dtype), size);
}

}  // namespace

TEST_CASE("a sparse tensor sums duplicates first and converts both ways") {
  for_each_sparse_target([](const Target& target) {
    for (const DType dtype : arithmetic_dtypes()) {
      CAPTURE(kw::to_string(dtype));
      const Tensor x = coo(target, {1, 0, 1, /**/ 2, 1, 2}, {1, 4, 2}, {2, 3}, dtype);
      const Tensor dense = kw::as_strided(target.make<double>({0, 4, 0, 0, 0, 3}, dtype), {2, 3}, {3, 1});
      CHECK(x.backend() == kw::backend_for(target.device, kw::Layout::Sparse));
      CHECK(values_of(kw::sparse_indices(x)) == Doubles{0, 1, 1, 2});
      CHECK(kw::equal(kw::to_dense(x), dense));
      CHECK(kw::equal(kw::sparse_values(kw::to_sparse(dense)), kw::sparse_values(x)));
      CHECK(kw::equal(kw::to_dense(kw::square(x)), kw::square(dense)));
      CHECK(kw::equal(kw::to_dense(kw::pow(x, 0.5)), kw::pow(dense, 0.5)));
      CHECK(kw::equal(kw::to(x, dense.options()), dense));
    }
  });
}

TEST_CASE("sparse equal compares values and not what is stored") {
  for_each_sparse_target([](const Target& target) {
    const Tensor x = coo(target, {3, 1, 1}, {5, 2, -2}, {int64_t{1} << 50});
    CHECK(kw::equal(x, coo(target, {3}, {5}, {int64_t{1} << 50}, DType::Int8)));
    CHECK(!kw::equal(x, coo(target, {2}, {5}, {int64_t{1} << 50})));
    CHECK(!kw::equal(x, coo(target, {3}, {5}, {4})));
    CHECK(kw::equal(target.make<float>({-0.0, 7}), coo(target, {1}, {7}, {2})));
    const Tensor nan = coo(target, {0}, {NAN}, {1});
    CHECK(!kw::equal(nan, nan));
    CHECK(kw::equal(kw::empty({2}, nan.options()), target.make<float>({0, 0})));
    CHECK(kw::equal(kw::square_(kw::to_sparse(target.put(kw::tensor<float>({3}, {})))), kw::tensor<float>({9}, {})));
    CHECK(kw::to(x, kw::Device()).backend().name() == "SparseCPU");
  });
}

TEST_CASE("bad sparse indices and exponents are refused") {
  for_each_sparse_target([](const Target& target) {
    KEYWAY_REFUSES(coo(target, {0, 3}, {1, 1}, {3}), InvalidArgument, "entry 1", "index 3", "[3]");
    KEYWAY_REFUSES(coo(target, {-1}, {1}, {3}), InvalidArgument, "index -1");
    const Tensor one = target.make<float>({1});
    KEYWAY_REFUSES(kw::sparse_coo(target.put(kw::tensor<uint64_t>({~uint64_t{0}}, {1, 1})), one, {3}), InvalidArgument,
                   "18446744073709551615");
    KEYWAY_REFUSES(kw::sparse_coo(one, one, {3}), TypeMismatch, "float32");
    KEYWAY_REFUSES(kw::sparse_coo(target.make<int64_t>({0}), one, {3}), ShapeMismatch, "[1, count]");
    const Tensor x = coo(target, {0}, {2}, {3});
    for (const double exponent : {0.0, -1.0, 1e-60, double{NAN}})
      KEYWAY_REFUSES(kw::pow(x, exponent), InvalidArgument, "positive");
    KEYWAY_REFUSES(kw::pow(x, x), NoKernel, "Sparse");
    KEYWAY_REFUSES(kw::transpose(x, 0, 0), InvalidArgument, "sparse", "no strides");
  });
}
