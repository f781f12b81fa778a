#include <keyway/dlpack.h>
#include <keyway/named.h>

#include "support/test.h"

TEST_CASE("DLPack keeps the memory and the strides of every dtype") {
  for (const DType dtype : arithmetic_dtypes()) {
    const Tensor x = kw::as_strided(counting({20}, dtype), {2, 3}, {1, 5}, 2);
    const Tensor back = kw::from_dlpack(kw::to_dlpack(x));
    CHECK(back.raw_data() == x.raw_data());
    CHECK(back.dtype() == dtype);
    CHECK((back.sizes() == x.sizes() && back.strides() == x.strides()));
  }
  CHECK(kw::describe(kw::from_dlpack(kw::to_dlpack(counting({0, 3})))) == "float32[0, 3] on cpu");
}

TEST_CASE("an export keeps its memory alive and in place") {
  Tensor x = counting({100});
  const kw::Ref<kw::Storage> storage = x.storage();
  DLManagedTensor* exported = kw::to_dlpack(x);
  KEYWAY_REFUSES(kw::resize_(x, {1000}), InvalidArgument, "exported");
  kw::resize_(x, {2, 2});
  x = {};
  CHECK(exported->dl_tensor.shape[0] == 100);
  CHECK(storage->use_count() == 2);
  exported->deleter(exported);
  CHECK(storage->use_count() == 1);
  storage->reserve(4000);
}

TEST_CASE("an import is released once after its last view and never when it is refused") {
  alignas(8) int16_t data[] = {0, 1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3};
  int64_t strides[] = {-3, 1};
  int released = 0;
  DLManagedTensor managed{
      .dl_tensor =
          {.data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLInt, 16, 1}, .shape = shape, .byte_offset = 2},
      .manager_ctx = &released,
      .deleter = [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  const auto changed = [&](auto change) {
    DLManagedTensor copy = managed;
    change(copy.dl_tensor);
    kw::from_dlpack(&copy);
  };
  KEYWAY_REFUSES(changed([&](DLTensor& t) { t.strides = strides; }), InvalidArgument, "negative");
  KEYWAY_REFUSES(changed([](DLTensor& t) { t.dtype.lanes = 4; }), TypeMismatch, "4 lanes");
  KEYWAY_REFUSES(changed([](DLTensor& t) { t.byte_offset = 1; }), InvalidArgument, "aligned");
  KEYWAY_REFUSES(changed([](DLTensor& t) { t.device.device_type = kDLMetal; }), DeviceMismatch, "8");
  KEYWAY_REFUSES(changed([](DLTensor& t) { t.data = nullptr; }), InvalidArgument, "null");
  Tensor view = kw::transpose(kw::from_dlpack(&managed), 0, 1);
  CHECK(values_of(view) == Doubles{1, 4, 2, 5, 3, 6});
  CHECK(released == 0);
  view = {};
  CHECK(released == 1);
  KEYWAY_REFUSES(kw::to_dlpack(on("meta")), DeviceMismatch, "meta");
  KEYWAY_REFUSES(kw::to_dlpack(kw::with_names(on("cpu"), {"N"})), InvalidArgument, "Named");
}

TEST_CASE("memory that comes back through another library shares its storage unless that only borrows it") {
  const auto through_another = [](const Tensor& tensor, int& released) {
    DLManagedTensor* exported = kw::to_dlpack(tensor);
    static DLManagedTensor foreign;
    foreign = {.dl_tensor = exported->dl_tensor, .manager_ctx = &released, .deleter = [](DLManagedTensor* self) {
                 ++*static_cast<int*>(self->manager_ctx);
               }};
    Tensor back = kw::from_dlpack(&foreign);
    exported->deleter(exported);
    return back;
  };
  const Tensor owner = counting({100});
  const Tensor borrower = Tensor::wrap({.data = owner.raw_data()}, {.sizes = {1}, .strides = {1}}, DType::Float32);
  int released = 0;
  CHECK(through_another(kw::as_strided(owner, {2}, {1}, 7), released).storage() == owner.storage());
  CHECK(std::exchange(released, 0) == 1);
  const Tensor separate = through_another(borrower, released);
  CHECK((separate.storage() != borrower.storage() && released == 0));
  CHECK(kw::from_dlpack(kw::to_dlpack(borrower)).storage() == borrower.storage());
}

TEST_CASE("DLPack has the specification's code for each storage dtype") {
  std::vector<std::string> types;
  for (const DType dtype : storage_dtypes()) {
    DLManagedTensor* exported = kw::to_dlpack(kw::empty({3}, dtype));
    const DLDataType type = exported->dl_tensor.dtype;
    types.push_back(kw::concat(type.code, " ", type.bits, " ", type.lanes));
    CHECK(kw::describe(kw::from_dlpack(exported)) == kw::concat(dtype, "[3] on cpu"));
  }
  CHECK(types == std::vector<std::string>{"10 8 1", "12 8 1", "11 8 1", "13 8 1", "14 8 1", "17 4 2"});
}

// Through the templates behind the versioned forms, since Debian's header is too old to have those.
TEST_CASE("DLPack's read-only flag goes both ways") {
  struct Versioned {
    void* manager_ctx;
    void (*deleter)(Versioned*);
    uint64_t flags;
    DLTensor dl_tensor;
  };
  auto* exported = kw::detail::export_tensor<Versioned>(counting({3}));
  CHECK(std::exchange(exported->flags, 1) == 0);
  const Tensor fixed = kw::detail::import_tensor(exported);
  CHECK(values_of(fixed) == Doubles{0, 1, 2});
  KEYWAY_REFUSES(kw::fill_(fixed, 1), InvalidArgument, "read-only");
  KEYWAY_REFUSES(kw::to_dlpack(fixed), InvalidArgument, "to_dlpack_versioned");
  exported = kw::detail::export_tensor<Versioned>(fixed);
  CHECK(exported->flags == 1);
  CHECK(kw::detail::import_tensor(exported).is_read_only());
}
