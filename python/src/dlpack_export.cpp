#include "dlpack_export.h"

#include <keyway/ops.h>
#include <keyway/shapes.h>

#include "dlpack_abi.h"
#include "dlpack_import.h"
#include "guards.h"
#include "tensor_object.h"

namespace keyway::python {
namespace {

bool is_cuda(Device device) { return device.type().name() == "CUDA"; }

// The protocol's own exception for what cannot be exported.
[[noreturn]] void refuse_export(const std::string& reason) {
  PyErr_SetString(PyExc_BufferError, reason.c_str());
  throw nb::python_error();
}

template <class Managed>
Managed* export_managed(const Tensor& tensor) {
  prepare_export(tensor);
  auto* managed = detail::export_tensor<Managed>(tensor);
  if constexpr (detail::HasFlags<Managed>) managed->version = kDlpackVersion;
  return managed;
}

// A consumer may give memory back while its own work on that is still queued, and Keyway would then use the memory
// again on another stream. The consumer's stream may be gone by now, so this waits for the whole device.
template <class Managed>
void wait_and_release(Managed* managed) {
  try {
    synchronize(static_cast<detail::Export<Managed>*>(managed->manager_ctx)->storage->device());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a device that has failed reports it again at its next use
  }
  detail::Export<Managed>::release(managed);
}

template <class Managed>
nb::object capsule_of(const Tensor& tensor, uint64_t flags, bool on_other_stream) {
  auto* managed = export_managed<Managed>(tensor);
  if constexpr (detail::HasFlags<Managed>) managed->flags |= flags;
  if (on_other_stream) managed->deleter = wait_and_release<Managed>;
  PyObject* capsule = PyCapsule_New(managed, kFreshName<Managed>, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kFreshName<Managed>) != 0)
      call_deleter<Managed>(PyCapsule_GetPointer(self, kFreshName<Managed>));
  });
  if (capsule == nullptr) call_deleter<Managed>(managed);
  return checked(capsule);
}

// Makes the consumer's stream wait for the current one. Returns whether they are different streams.
bool order_consumer(Device device, intptr_t consumer) {
  if (device.is_cpu() || consumer == kNoOrdering) return false;
  const Stream current = current_stream(device);
  if (consumer == kPerThreadStream) return current.synchronize(), true;
  const Stream other = stream_from(device, consumer);
  other.wait(current);
  return other != current;
}

// The device on which the consumer wants the tensor.
Device wanted_device(const Tensor& tensor, nb::handle dl_device) {
  const nb::object place = dl_device.is_none() ? dlpack_device_of(tensor) : nb::borrow(dl_device);
  const int64_t type = index_from(place[0]);
  if (type == kDLCPU) return {};
  if (type == kDLCUDA) return concat("cuda:", index_from(place[1]));
  refuse_export(concat("The tensor is on ", tensor.device(), ", and DLPack can give it only on the CPU or CUDA. ",
                       "Ask for device='cpu', or move it with core::to."));
}

// An immutable array must not change when Keyway writes to a tensor, so it gets memory of its own. JAX also takes few
// strides.
Tensor for_immutable_array(const Tensor& tensor) {
  if (tensor.use_count() == 1 && tensor.storage()->use_count() == 1 && tensor.is_contiguous() && !tensor.is_read_only())
    return tensor;
  return in_keyway([&] { return copy_(empty(tensor.sizes(), tensor.options()), tensor); });
}

}  // namespace

bool is_exportable(const Tensor& tensor) {
  return tensor.has_storage() && tensor.type_set() == tensor.backend() &&
         (tensor.device().is_cpu() || is_cuda(tensor.device()));
}

nb::object to_exchange(const ExchangeApi& api, const Tensor& tensor) {
  void* object = nullptr;
  if (api.to_object(export_managed<VersionedTensor>(tensor), &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

nb::object to_library_of(nb::handle like, const Tensor& tensor) {
  const nb::object library =
      nb::hasattr(like, "__array_namespace__")
          ? like.attr("__array_namespace__")()
          : if_imported(nb::str(like.type().attr("__module__").attr("partition")(".")[0]).c_str());
  if (!library || !nb::hasattr(library, "from_dlpack")) return {};
  const nb::object given = tensor_object(is_immutable(like) ? for_immutable_array(tensor) : tensor);
  try {
    const nb::object array = library.attr("from_dlpack")(given);
    // A library may narrow a dtype without a word, as JAX does int64 unless it is told not to.
    const bool is_whole = !nb::hasattr(array, "__dlpack__") || import_dlpack(array).tensor.dtype() == tensor.dtype();
    return is_whole ? array : nb::object();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return {};
  }
}

nb::object dlpack_device_of(const Tensor& tensor) {
  const Device device = tensor.device();
  if (device.is_meta()) refuse_export("A tensor on meta has no values.");
  DLDeviceType type = device.type().name() == "OpenCL" ? kDLOpenCL : kDLExtDev;
  if (device.is_cpu() || is_cuda(device)) type = device.is_cpu() ? kDLCPU : kDLCUDA;
  return nb::make_tuple(static_cast<int>(type), std::max(device.index(), 0));
}

nb::object to_capsule(Tensor tensor, bool for_reading, nb::handle stream, nb::handle max_version, nb::handle dl_device,
                      nb::handle copy) {
  const Device wanted = wanted_device(tensor, dl_device);
  const bool moves = wanted != tensor.device();
  const bool copies = copy.is_none() ? moves : static_cast<bool>(nb::bool_(copy));
  if (moves && !copies)
    refuse_export(concat("The tensor is on ", tensor.device(), ", so it cannot be on ", wanted, " with copy=False."));
  const bool versioned = !max_version.is_none() && index_from(max_version[0]) >= 1;
  if (tensor.is_read_only() && !versioned && !copies)
    refuse_export("The tensor is read-only, which this consumer's DLPack cannot say. Export its core::clone.");
  const intptr_t consumer = stream.is_none() ? kLegacyStream : index_from(stream);
  const bool on_other_stream = in_keyway([&] {
    if (copies) tensor = moves ? keyway::to(tensor, wanted) : keyway::clone(tensor);
    return order_consumer(wanted, consumer);
  });
  const uint64_t if_shared = for_reading ? detail::kReadOnlyBit : 0;
  const uint64_t flags = copies ? kIsCopiedBit : if_shared;
  return versioned ? capsule_of<VersionedTensor>(tensor, flags, on_other_stream)
                   : capsule_of<DLManagedTensor>(tensor, flags, on_other_stream);
}

}  // namespace keyway::python
