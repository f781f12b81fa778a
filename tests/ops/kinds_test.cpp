// Questions about tensors of different backends and classes.
#include <keyway/named.h>
#include <keyway/sparse.h>

#include <set>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

struct Blocked final : kw::TensorImpl {
  static constexpr uint64_t kKind = kw::type_code("test::Blocked");
  Blocked(kw::Device device, int64_t handle)
      : TensorImpl(kKind, {2}, DType::Float32, device, kw::Layout::Opaque), handle(handle) {}
  void share_fields(const TensorImpl& other) override { handle = static_cast<const Blocked&>(other).handle; }
  int64_t handle;
};

struct Tagged final : kw::TensorImpl {
  static constexpr uint64_t kKind = kw::type_code("test::Tagged");
  explicit Tagged(const Tensor& like) : TensorImpl(like.storage(), like.geometry(), like.dtype(), kKind) {}
};

struct Backends {
  Backends() {
    kw::register_sparse_backend(lib, "SparseAcc", dense);
    lib.backend("OpaqueAcc", dense, kw::Layout::Opaque);
    lib.backend("OpaqueCPU", kw::kCPU, kw::Layout::Opaque);
  }
  static Tensor opaque(kw::Device device, int64_t handle = 0) { return Tensor(kw::make_ref<Blocked>(device, handle)); }
  static Tensor sparse(kw::Device device) { return kw::to_sparse(kw::to(counting({2}), device)); }

  kw::Library lib{"test"};
  kw::TensorTypeId dense = lib.backend("acc", hidden::kSeveralDevices);
};

}  // namespace

TEST_CASE("an opaque tensor has a shape and a backend but no strides or storage") {
  Backends backends;
  const Tensor x = Backends::opaque("acc:1", 42);
  backends.lib.def("k::handle(Tensor x) -> int");
  backends.lib.impl("k::handle", kw::find_type_id("OpaqueAcc"),
                    [](const Tensor& self) { return self.impl_as<Blocked>()->handle; });
  CHECK(kw::call("k::handle", {x})[0] == IValue(42));
  CHECK(kw::to_string(x) == "opaque float32[2] on acc:1");
  CHECK(on("cpu").impl_as<Blocked>() == nullptr);
  KEYWAY_REFUSES(x.strides(), InvalidArgument, "no strides or storage");
  KEYWAY_REFUSES(x.raw_data(), InvalidArgument, "no strides or storage");
  KEYWAY_REFUSES(kw::square(x), NoKernel, "OpaqueAcc");
}

TEST_CASE("device type and layout map one to one onto backends") {
  const Backends backends;
  const std::vector<Tensor> all = {on("cpu"),
                                   on("meta"),
                                   on("acc"),
                                   Backends::sparse("cpu"),
                                   Backends::sparse("acc"),
                                   Backends::opaque("cpu"),
                                   Backends::opaque("acc:0")};
  std::set<size_t> ids;
  for (const Tensor& a : all) {
    ids.insert(a.backend().index());
    CHECK(a.type_set() == a.backend());
    for (const Tensor& b : all)
      CHECK(kw::type_equal(a, b) == (a.device().type() == b.device().type() && a.layout() == b.layout()));
  }
  CHECK(ids.size() == all.size());
  KEYWAY_REFUSES(kw::Library("other").backend("Again", backends.dense, kw::Layout::Sparse), Registration, "SparseAcc");
}

TEST_CASE("type_equal heeds the dtype and no layer or index") {
  Backends backends;
  CHECK(!kw::type_equal(counting({2}), counting({2}, DType::Int8)));
  CHECK(kw::type_equal(on("acc:0"), on("acc:1", {3})));
  const Tensor layered = kw::with_names(on("cpu"), {"N"});
  layered.impl().attach(backends.lib.layer("Extra"));
  const kw::IncludeGuard guard(kw::find_type_id("Trace"));
  CHECK(kw::type_equal(layered, on("cpu")));
  CHECK(!kw::type_equal(layered, kw::with_names(on("meta"), {"N"})));
}

TEST_CASE("set_data works between dense backends and between sparse ones") {
  load_cpu();
  const Backends backends;
  const Tensor x = kw::with_names(on("cpu"), {"N"});
  const Tensor source = kw::to(counting({3}, DType::Int8), kw::Device("acc:1"));
  kw::set_data(x, source);
  CHECK(kw::to_string(x) == "int8[3] on acc:1\n[0, 1, 2]");
  CHECK(x.storage() == source.storage());
  CHECK(kw::to_string(x.type_set()) == "Named, acc");

  const Tensor sparse = kw::empty({9}, kw::TensorOptions().layout(kw::Layout::Sparse));
  kw::set_data(sparse, Backends::sparse("acc:1"));
  CHECK(kw::to_string(sparse.type_set()) == "SparseAcc");
  CHECK(values_of(kw::to_dense(sparse)) == Doubles{0, 1});

  const Tensor opaque = Backends::opaque("cpu", 1);
  kw::set_data(opaque, Backends::opaque("cpu", 2));
  CHECK(opaque.impl_as<Blocked>()->handle == 2);
}

TEST_CASE("set_data refuses anything else with both names and changes nothing") {
  const Backends backends;
  const Tensor x = counting({2});
  KEYWAY_REFUSES(kw::set_data(x, Backends::sparse("cpu")), TypeMismatch, "a CPU tensor", "a SparseCPU tensor");
  KEYWAY_REFUSES(kw::set_data(Backends::opaque("cpu"), Backends::opaque("acc:0")), TypeMismatch, "OpaqueCPU",
                 "OpaqueAcc");
  const Tensor tagged(kw::make_ref<Tagged>(on("acc")));
  KEYWAY_REFUSES(kw::set_data(x, tagged), TypeMismatch, "CPU", "acc", "kinds");
  KEYWAY_REFUSES(kw::set_data(tagged, tagged), InvalidArgument, "share_fields");
  KEYWAY_REFUSES(kw::set_data(kw::with_names(x, {"N"}), counting({2, 2})), TypeMismatch, "number of dimensions");
  CHECK(kw::to_string(x) == "float32[2] on cpu\n[0.0, 1.0]");
}
