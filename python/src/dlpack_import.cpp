#include "dlpack_import.h"

#include <cstring>
#include <memory>

#include "dlpack_abi.h"

namespace keyway::python {

// What a storage holds of another library's array. Its first four fields let it pass for a managed tensor.
struct Loan {
  DLTensor dl_tensor;
  uint64_t flags = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(Loan* self) = end;

  std::unique_ptr<void, void (*)(void*)> managed;
  Lender lender{};                  // the references in it are owned
  std::optional<Device> busy_on{};  // the GPU on which Keyway may still have work for this memory

  static void end(Loan* self) {
    const std::unique_ptr<Loan> ended(self);
    try {
      if (self->busy_on) current_stream(*self->busy_on).synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a stream that has failed or is captured runs no work
    }
    for (const nb::handle held : {self->lender.array, self->lender.torch_storage}) {
      if (held) release_anywhere(held.ptr());
    }
  }
};

namespace {

using namespace nb::literals;

// The function that releases the memory of every storage that has a Loan, once there has been one. The GIL guards it.
void (*release_loan)(void*) = nullptr;

// Why a tensor cannot share an array's memory. It is null if one can, or if the array is not on the CPU, where Keyway
// then refuses it.
const char* obstacle_in(const DLTensor& given) {
  if (given.device.device_type != kDLCPU || given.data == nullptr || given.shape == nullptr) return nullptr;
  const uintptr_t alignment = given.dtype.bits / (given.dtype.code == kDLComplex ? 16U : 8U);
  if (alignment > 1 && (reinterpret_cast<uintptr_t>(given.data) + given.byte_offset) % alignment != 0)
    return kIsMisaligned;
  for (int dim = 0; given.strides != nullptr && dim < given.ndim; ++dim) {
    if (given.strides[dim] < 0 && given.shape[dim] > 1) return kHasNegativeStrides;
  }
  return nullptr;
}

Tensor gathered(const DLTensor& given) {
  const ListRef<int64_t> sizes(given.shape, static_cast<size_t>(given.ndim));
  const Dims row_major = contiguous_strides(sizes);
  const int64_t* strides = given.strides != nullptr ? given.strides : row_major.data();
  Tensor copy = Tensor::allocate({.sizes = sizes, .strides = row_major}, detail::dtype_of(given.dtype));
  const int64_t bytes = copy.element_size();
  for (int64_t index = 0; index < copy.numel(); ++index) {
    int64_t offset = 0;
    for (size_t dim = 0; dim < sizes.size(); ++dim) offset += index / row_major[dim] % sizes[dim] * strides[dim];
    std::memcpy(static_cast<std::byte*>(copy.raw_data()) + (index * bytes),
                static_cast<const std::byte*>(given.data) + given.byte_offset + (offset * bytes),
                static_cast<size_t>(bytes));
  }
  return copy;
}

// Takes over `managed`.
template <class Managed>
std::unique_ptr<Loan> loan_of(Managed* managed) {
  std::unique_ptr<void, void (*)(void*)> owned(managed, call_deleter<Managed>);
  uint64_t flags = 0;
  if constexpr (detail::HasFlags<Managed>) {
    if (managed->version.major != kDlpackVersion.major)
      fail_unnamed(ErrorCode::InvalidArgument, "The array is of DLPack ", managed->version.major, ", not 1.");
    flags = managed->flags;
  }
  return std::unique_ptr<Loan>(new Loan{.dl_tensor = managed->dl_tensor, .flags = flags, .managed = std::move(owned)});
}

template <class Managed>
std::unique_ptr<Loan> consume(nb::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kFreshName<Managed>));
  if (managed == nullptr || PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>) != 0) throw nb::python_error();
  return loan_of(managed);
}

std::unique_ptr<Loan> borrow_by_exchange(const ExchangeApi& api, nb::handle object) {
  VersionedTensor* managed = nullptr;
  if (api.from_object(object.ptr(), &managed) != 0) throw nb::python_error();
  return loan_of(managed);
}

std::unique_ptr<Loan> borrow_by_protocol(nb::handle object) {
  nb::dict options;
  if (nb::hasattr(object, "__dlpack_device__")) {
    const nb::object place = object.attr("__dlpack_device__")();
    if (const int64_t type = index_from(place[0]); type == kDLCUDA || type == kDLCUDAManaged) {
      const Stream stream = current_stream(concat("cuda:", index_from(place[1])));
      options["stream"] = stream.handle() == nullptr ? kLegacyStream : std::bit_cast<intptr_t>(stream.handle());
    }
  }
  nb::object capsule;
  try {
    capsule = object.attr("__dlpack__")("max_version"_a = nb::make_tuple(kDlpackVersion.major, kDlpackVersion.minor),
                                        **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    if (std::string_view(Py_TYPE(error.value().ptr())->tp_name) == "ConcretizationTypeError") {
      error.value().attr("add_note")("Inside JAX's jit, grad or vmap, call the operator through keyway.jax.expose.");
      throw;
    }
    capsule = object.attr("__dlpack__")(**options);  // as the protocol says to do for an older producer
  }
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), kFreshName<VersionedTensor>) != 0;
  std::unique_ptr<Loan> loan = versioned ? consume<VersionedTensor>(capsule) : consume<DLManagedTensor>(capsule);
  if (is_immutable(object)) loan->flags |= detail::kReadOnlyBit;
  return loan;
}

}  // namespace

const ExchangeApi* exchange_api_of(nb::handle object) {
  // The last type that had an exchange API. It is kept alive, so that no other can take its address.
  static PyObject* known_type = nullptr;
  static const ExchangeApi* known_api = nullptr;
  if (object.type().ptr() == known_type) return known_api;
  const nb::object capsule = nb::getattr(object.type(), "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api != nullptr && api->version.major != kDlpackVersion.major) api = api->older;
  known_api = api;
  Py_XDECREF(std::exchange(known_type, object.type().inc_ref().ptr()));
  return api;
}

Stream producer_stream(const ExchangeApi& api, Device device) {
  void* handle = nullptr;
  if (api.current_stream(kDLCUDA, device.index(), &handle) != 0) throw nb::python_error();
  return stream_from(device, std::bit_cast<intptr_t>(handle));
}

bool is_immutable(nb::handle object) {
  const nb::str module(object.type().attr("__module__"));
  const std::string_view name = module.c_str();
  const std::string_view package = name.substr(0, name.find('.'));
  return package == "jax" || package == "jaxlib" || package == "tensorflow";
}

Imported import_dlpack(nb::handle object, const Lender& lender) {
  const ExchangeApi* api = exchange_api_of(object);
  std::unique_ptr<Loan> loan = api != nullptr ? borrow_by_exchange(*api, object) : borrow_by_protocol(object);
  if (const char* obstacle = obstacle_in(loan->dl_tensor))
    return {.tensor = gathered(loan->dl_tensor), .copied_since = obstacle};
  const char* copied_since = (loan->flags & kIsCopiedBit) != 0 ? "gave Keyway only a copy of itself" : nullptr;
  Imported imported{.tensor = detail::import_tensor(loan.get()), .copied_since = copied_since};
  // If the memory was Keyway's own, the tensor shares that storage again, and the loan has already ended.
  Loan* const taken = loan.release();
  const Memory& memory = imported.tensor.storage()->memory();
  if (memory.context != taken) return imported;
  release_loan = memory.release;
  taken->lender = lender;
  if (const Device device = imported.tensor.device(); !device.is_cpu()) {
    if (!lender.array) taken->lender.array = object;
    taken->busy_on = device;
    imported.loan = taken;
  }
  taken->lender.array.inc_ref();
  taken->lender.torch_storage.inc_ref();
  return imported;
}

const Lender* lender_of_storage(const Storage& storage) {
  const Memory& memory = storage.memory();
  if (memory.release == nullptr || memory.release != release_loan) return nullptr;
  const Lender& lender = static_cast<const Loan*>(memory.context)->lender;
  return lender.array ? &lender : nullptr;
}

// NOLINTNEXTLINE(bugprone-exception-escape): an imported tensor has a storage
void end_loan_with_call(const Imported& imported) noexcept {
  const Storage& storage = *imported.tensor.storage();
  if (imported.tensor.use_count() == 1 && storage.use_count() == 1 && storage.memory().context == imported.loan)
    imported.loan->busy_on.reset();
}

}  // namespace keyway::python
