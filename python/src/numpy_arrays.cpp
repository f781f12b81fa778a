#include "numpy_arrays.h"

#include <numpy/arrayobject.h>

#include <array>

#include "small_types.h"

namespace keyway::python {

PyTypeObject* numpy_array_type = nullptr;

namespace {

// The base of an array that Keyway returns. It keeps the storage alive, and from growing. A capsule would do, but costs
// more, since Python's garbage collector knows of capsules.
struct Owner {
  PyObject head;
  Storage* storage;
};

PyTypeObject* owner_type = nullptr;

// NumPy's type numbers, indexed by DType. The other dtypes are those of ml_dtypes, which have Keyway's names.
constexpr std::array<int, kDTypeCount> kTypeNumbers = {
    NPY_BOOL,  NPY_UINT8,   NPY_UINT16, NPY_UINT32,  NPY_UINT64,  NPY_INT8,      NPY_INT16,     NPY_INT32,
    NPY_INT64, NPY_FLOAT16, NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

void load_api() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  numpy_array_type = &PyArray_Type;
}

bool is_numpy_in_use() {
  if (PyArray_API != nullptr) return true;
  if (!if_imported("numpy")) return false;
  load_api();
  return true;
}

DType dtype_of(PyArrayObject* array) {
  static constexpr auto kByNumber = [] {
    std::array<std::optional<DType>, NPY_NOTYPE + 1> dtypes{};
    for (size_t index = 0; index < kDTypeCount; ++index)
      dtypes.at(static_cast<size_t>(kTypeNumbers[index])) = static_cast<DType>(index);
    return dtypes;
  }();
  if (const int number = PyArray_TYPE(array); number < NPY_NOTYPE) {
    if (const std::optional<DType>& dtype = kByNumber[static_cast<size_t>(number)]) return *dtype;
  }
  return dtype_from(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
}

// A new reference, or null if NumPy has no such type.
PyArray_Descr* descriptor_for(DType dtype) {
  if (!is_storage_dtype(dtype) && dtype != DType::BFloat16)
    return PyArray_DescrFromType(kTypeNumbers[static_cast<size_t>(dtype)]);
  PyArray_Descr* found = nullptr;
  if (PyArray_DescrConverter(dtype_object(dtype).attr("name").ptr(), &found) == 0) PyErr_Clear();
  return found;
}

// Why a tensor cannot share an array's memory, or null if one can.
const char* obstacle_in(PyArrayObject* array, int64_t element_bytes) {
  if (PyArray_ISBYTESWAPPED(array)) return "has the other byte order";
  if (!PyArray_ISALIGNED(array)) return kIsMisaligned;
  if (PyArray_IS_C_CONTIGUOUS(array)) return nullptr;
  for (int dim = 0; dim < PyArray_NDIM(array); ++dim) {
    if (PyArray_DIM(array, dim) <= 1) continue;
    if (PyArray_STRIDE(array, dim) < 0) return kHasNegativeStrides;
    if (PyArray_STRIDE(array, dim) % element_bytes != 0) return kIsMisaligned;
  }
  return nullptr;
}

// The storage that an array came from, if that is Keyway's. Using it again lets its version count every write.
Storage* own_storage(PyArrayObject* array) {
  PyObject* base = PyArray_BASE(array);
  while (base != nullptr && PyArray_Check(base)) base = PyArray_BASE(reinterpret_cast<PyArrayObject*>(base));
  return base != nullptr && Py_TYPE(base) == owner_type ? reinterpret_cast<Owner*>(base)->storage : nullptr;
}

Tensor share(PyArrayObject* array, DType dtype) {
  const int64_t element_bytes = element_size(dtype);
  const auto rank = static_cast<size_t>(PyArray_NDIM(array));
  Geometry geometry{.sizes = ListRef<int64_t>(PyArray_DIMS(array), rank), .strides = Dims(rank)};
  // A stride that is never taken may be anything.
  for (size_t dim = 0; dim < rank; ++dim)
    geometry.strides[dim] =
        std::max<int64_t>(PyArray_STRIDES(array)[dim], 0) >> std::countr_zero(static_cast<uint64_t>(element_bytes));
  void* data = PyArray_DATA(array);
  const bool writable = PyArray_ISWRITEABLE(array);
  // An array with no elements does not share its storage, since as an `out` it would be resized over the others.
  if (Storage* own = own_storage(array);
      own != nullptr && own->is_read_only() != writable && PyArray_SIZE(array) != 0) {
    const int64_t start = static_cast<std::byte*>(data) - static_cast<std::byte*>(own->data());
    if (start >= 0 && start % element_bytes == 0) {
      geometry.offset = start / element_bytes;
      own->retain();
      return Tensor(make_ref<TensorImpl>(Ref<Storage>::adopt(own), std::move(geometry), dtype));
    }
  }
  const Memory memory{.data = data, .release = release_anywhere, .context = array};
  Tensor tensor = writable ? Tensor::wrap(memory, std::move(geometry), dtype)
                           : Tensor::wrap_read_only(memory, std::move(geometry), dtype);
  Py_INCREF(array);
  return tensor;
}

PyTypeObject* make_owner_type() {
  const destructor destroy = [](PyObject* self) {
    Ref<Storage>::adopt(reinterpret_cast<Owner*>(self)->storage)->unpin();
    PyObject_Free(self);
    Py_DECREF(owner_type);
  };
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(destroy)}, {}};
  PyType_Spec spec{"keyway.StorageOwner", sizeof(Owner), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE, slots};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

nb::object owner_of(Storage& storage) {
  auto* owner = PyObject_New(Owner, owner_type);
  if (owner == nullptr) throw nb::python_error();
  owner->storage = &storage;
  storage.retain();
  storage.pin();
  return nb::steal(&owner->head);
}

}  // namespace

void prepare_numpy_arrays() { owner_type = make_owner_type(); }

bool is_numpy_array(nb::handle object) { return is_numpy_in_use() && PyArray_Check(object.ptr()); }

bool is_numpy_scalar(nb::handle object) { return is_numpy_in_use() && PyArray_IsScalar(object.ptr(), Generic); }

[[gnu::flatten]] Imported from_numpy(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_CheckExact(array) && nb::hasattr(object, "_mask"))
    fail_unnamed(ErrorCode::TypeMismatch, "A masked array would lose its mask. Pass its filled() or its data.");
  const DType dtype = dtype_of(array);
  const char* obstacle = obstacle_in(array, element_size(dtype));
  if (obstacle == nullptr) return {.tensor = share(array, dtype)};
  const nb::object copy = checked(PyArray_FromArray(array, PyArray_DescrNewByteorder(PyArray_DESCR(array), NPY_NATIVE),
                                                    NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY));
  return {.tensor = share(reinterpret_cast<PyArrayObject*>(copy.ptr()), dtype), .copied_since = obstacle};
}

[[gnu::flatten]] nb::object to_numpy(const Tensor& tensor) {
  if (!tensor.device().is_cpu() || !tensor.has_storage()) return {};
  if (numpy_array_type == nullptr) load_api();
  prepare_export(tensor);
  nb::object owner = owner_of(*tensor.storage());
  // With no strides, NumPy takes it to be contiguous.
  Dims strides;
  if (!tensor.is_contiguous()) strides = tensor.strides();
  for (int64_t& stride : strides) stride *= tensor.element_size();
  // With null data, NumPy would allocate.
  void* data = tensor.numel() == 0 ? static_cast<void*>(tensor.storage().get()) : tensor.raw_data();
  PyArray_Descr* descriptor = descriptor_for(tensor.dtype());
  if (descriptor == nullptr) return {};
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(tensor.dim()), tensor.sizes().data(),
                                   tensor.is_contiguous() ? nullptr : strides.data(), data,
                                   tensor.is_read_only() ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) != 0)
    throw nb::python_error();
  return array;
}

}  // namespace keyway::python
