// The structs of DLPack 1.3 that older headers lack, laid out as its specification says.
#pragma once

#include <keyway/dlpack.h>

#include <cstddef>
#include <cstdint>

namespace keyway::python {

struct DlpackVersion {
  uint32_t major;
  uint32_t minor;
};
inline constexpr DlpackVersion kDlpackVersion{.major = 1, .minor = 1};

// DLManagedTensorVersioned.
struct VersionedTensor {
  DlpackVersion version;
  void* manager_ctx;
  void (*deleter)(VersionedTensor* self);
  uint64_t flags;
  DLTensor dl_tensor;
};

// DLPackExchangeAPI, which a type offers as `__dlpack_c_exchange_api__`. Each function returns 0, or sets Python's
// error.
struct ExchangeApi {
  DlpackVersion version;
  const ExchangeApi* older;
  void* allocate;
  int (*from_object)(void* object, VersionedTensor** tensor);
  int (*to_object)(VersionedTensor* tensor, void** object);  // takes over the tensor
  void* view_of_object;
  int (*current_stream)(DLDeviceType type, int32_t index, void** stream);
};

#if DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 3
static_assert(sizeof(VersionedTensor) == sizeof(DLManagedTensorVersioned) &&
              offsetof(VersionedTensor, deleter) == offsetof(DLManagedTensorVersioned, deleter) &&
              offsetof(VersionedTensor, flags) == offsetof(DLManagedTensorVersioned, flags) &&
              offsetof(VersionedTensor, dl_tensor) == offsetof(DLManagedTensorVersioned, dl_tensor));
static_assert(offsetof(ExchangeApi, from_object) ==
                  offsetof(DLPackExchangeAPI, managed_tensor_from_py_object_no_sync) &&
              offsetof(ExchangeApi, to_object) == offsetof(DLPackExchangeAPI, managed_tensor_to_py_object_no_sync) &&
              offsetof(ExchangeApi, current_stream) == offsetof(DLPackExchangeAPI, current_work_stream));
#endif

}  // namespace keyway::python
