#include "stable_abi.h"

#include <keyway/operator.h>

#include <algorithm>

namespace keyway::pytorch {

void* find_function(const char* name) {
  if (void* function = look_up(name)) return function;
  if (std::string_view(name).find("cuda_stream") != std::string_view::npos)
    fail(ErrorCode::DeviceMismatch, "An argument names a GPU, but this PyTorch was built without CUDA.");
  fail(ErrorCode::NotFound, "This needs PyTorch 2.10 or later to be loaded in the process, but ", name,
       " was not found.");
}

void fail_in_torch(const char* name) {
  // Before 2.13, PyTorch only prints the reason.
  const auto reason = reinterpret_cast<const char* (*)()>(look_up("torch_exception_get_what_without_backtrace"));
  fail_unnamed(ErrorCode::InvalidArgument, "PyTorch's ", name, " failed. ", reason != nullptr ? reason() : "");
}

StableAbi::StableAbi() {
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const auto each = static_cast<DType>(i);
    const std::string getter = concat("aoti_torch_dtype_", each);
    // The last two have had these numbers since before PyTorch 2.12 gave them functions.
    if (!is_convertible(each) && look_up(getter.c_str()) == nullptr) {
      dtypes[i] = each == DType::Float8E8M0FNU ? 44 : 45;
    } else {
      dtypes[i] = plain<int32_t()>(getter.c_str())();
    }
  }
}

DType to_dtype(int32_t number) {
  const auto index = static_cast<size_t>(std::ranges::find(abi().dtypes, number) - abi().dtypes.begin());
  if (index == kAllDTypeCount) fail_unnamed(ErrorCode::TypeMismatch, "Keyway lacks PyTorch's dtype ", number, ".");
  return static_cast<DType>(index);
}

Layout to_layout(int32_t number) {
  if (number != abi().strided && number != abi().sparse)
    fail_unnamed(ErrorCode::InvalidArgument, "Keyway lacks PyTorch's layout ", number, ".");
  return number == abi().strided ? Layout::Strided : Layout::Sparse;
}

int32_t number_of(Layout layout) {
  if (layout != Layout::Strided && layout != Layout::Sparse)
    fail_unnamed(ErrorCode::InvalidArgument, "PyTorch lacks the layout ", layout, ".");
  return layout == Layout::Strided ? abi().strided : abi().sparse;
}

Device to_device(TorchDevice device) {
  if (device.type == abi().cpu) return {};
  if (device.type == abi().meta) return Device(kMeta);
  if (device.type == abi().cuda) return Device(find_type_id("CUDA"), device.index);
  fail_unnamed(ErrorCode::DeviceMismatch, "PyTorch's device type ", device.type, " is neither the CPU nor CUDA.");
}

TorchDevice number_of(Device device) {
  if (device.is_cpu()) return {.index = -1, .type = abi().cpu};
  if (device.is_meta()) return {.index = -1, .type = abi().meta};
  if (device.type().name() == "CUDA") return {.index = device.index(), .type = abi().cuda};
  fail_unnamed(ErrorCode::DeviceMismatch, "PyTorch has no device ", device, ".");
}

void* current_cuda_stream(int index) {
  static const Checked<int32_t, void**> kGet("aoti_torch_get_current_cuda_stream");
  void* stream = nullptr;
  kGet(index, &stream);
  return stream;
}

}  // namespace keyway::pytorch
