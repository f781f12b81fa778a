// DLPack against real PyTorch tensors, in both directions. It is built only where KEYWAY_PEERS has PyTorch.
#include <ATen/ATen.h>
#include <ATen/DLConvertor.h>
#include <keyway/dlpack.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include <iostream>

namespace kw = keyway;

namespace {

void require(bool condition, const char* what, at::ScalarType dtype) {
  if (!condition) kw::fail(kw::ErrorCode::Backend, what, " for ", c10::toString(dtype));
}

void exchange(at::ScalarType dtype) {
  at::Tensor theirs = at::arange(24).reshape({4, 6}).to(dtype).t().slice(0, 1, 6, 2);
  const at::Tensor expected = theirs.to(at::kComplexDouble).clone();
  const void* address = theirs.data_ptr();
  kw::Tensor ours =
      dtype == at::kFloat ? kw::from_dlpack(at::toDLPackVersioned(theirs)) : kw::from_dlpack(at::toDLPack(theirs));
  theirs.reset();
  require(ours.raw_data() == address && ours.strides() == kw::ListRef<int64_t>({2, 6}), "The import was copied", dtype);
  require(at::equal(at::fromDLPack(kw::to_dlpack(kw::to(ours, kw::DType::Complex128))), expected), "The values differ",
          dtype);

  const at::Tensor back = at::fromDLPackVersioned(kw::to_dlpack_versioned(ours));
  kw::fill_(ours, 1);
  ours = {};
  require(back.data_ptr() == address && back.scalar_type() == dtype, "The export was copied", dtype);
  require(at::equal(back.to(at::kComplexDouble), at::ones_like(expected)), "A write was not shared", dtype);
}

// PyTorch's name for each of these is ours with a capital.
void exchange_bytes(at::ScalarType dtype) {
  const at::Tensor theirs = at::arange(24).to(at::kByte).reshape({4, 6}).view(dtype);
  const kw::Tensor ours = kw::from_dlpack(at::toDLPackVersioned(theirs));
  require(
      kw::to_string(ours.dtype()).substr(1) == std::string_view(c10::toString(dtype)).substr(1) && ours.size(1) == 6,
      "The import differs", dtype);
  const at::Tensor back = at::fromDLPack(kw::to_dlpack(ours));
  require(back.scalar_type() == dtype && at::equal(back.view(at::kByte), theirs.view(at::kByte)), "The export differs",
          dtype);
}

}  // namespace

int main() try {
  for (const at::ScalarType dtype :
       {at::kBool, at::kByte, at::kUInt16, at::kUInt32, at::kUInt64, at::kChar, at::kShort, at::kInt, at::kLong,
        at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kComplexFloat, at::kComplexDouble}) {
    exchange(dtype);
  }
  for (const at::ScalarType dtype : {at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kFloat8_e4m3fnuz, at::kFloat8_e5m2fnuz,
                                     at::kFloat8_e8m0fnu, at::kFloat4_e2m1fn_x2}) {
    exchange_bytes(dtype);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
