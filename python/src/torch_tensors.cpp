#include "torch_tensors.h"

#include <keyway/container_traits.h>
#include <keyway/overlap.h>

#include "dlpack_import.h"
#include "small_types.h"
#include "values.h"

namespace keyway::python {

PyTypeObject* torch_tensor_type = nullptr;

namespace {

// keyway._torch_tensors, and what each call needs of it. It is set once PyTorch has been imported. The GIL guards it.
struct {
  nb::handle module;
  nb::handle is_jit_tracing;
  nb::handle dispatch_globals;
  nb::handle forward_globals;
  nb::handle increment_version;
} helpers;

template <detail::Literal Method>
nb::object ask(nb::handle object) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), interned<Method>()));
}

// A quick test of whether a tracer or forward mode may be at work.
bool may_be_recording() {
  PyObject* level = PyDict_GetItem(helpers.forward_globals.ptr(), interned<"_current_level">());
  return level == nullptr || index_from(level) >= 0 ||
         PyDict_GetItem(helpers.dispatch_globals.ptr(), interned<"_is_in_torch_dispatch_mode">()) != Py_False ||
         is_true(helpers.is_jit_tracing());
}

[[noreturn]] void fail_no_memory(std::string_view reason) {
  fail_unnamed(
      ErrorCode::InvalidArgument, "This PyTorch tensor has no memory to share: ", reason,
      "\nInside PyTorch's transforms and compilers, make the operator one of PyTorch's with keyway.torch.expose.");
}

// PyTorch's export keeps only the tensor alive, which can be given another storage. So the storage is kept as well.
Imported share(nb::handle tensor) {
  try {
    const nb::object storage = ask<"untyped_storage">(tensor);
    const int64_t start = index_from(ask<"data_ptr">(storage));
    const bool by_exchange = exchange_api_of(tensor) != nullptr;
    Imported imported = import_dlpack(by_exchange ? nb::borrow(tensor) : ask<"detach">(tensor),
                                      {.array = tensor, .torch_storage = storage, .torch_address = start});
    if (imported.tensor.numel() == 0 || imported.copied_since != nullptr) return imported;
    // PyTorch adds the offset to a storage's address even if that is null.
    const int64_t end = reinterpret_cast<intptr_t>(imported.tensor.raw_data()) + span_of(imported.tensor);
    if (start == 0 || end > start + index_from(ask<"nbytes">(storage)))
      fail_no_memory("its storage does not hold its elements.");
    return imported;
  } catch (const nb::python_error& error) {
    fail_no_memory(nb::str(nb::str(error.value()).attr("partition")("\n")[0]).c_str());
  }
}

}  // namespace

bool is_torch_tensor(nb::handle object) {
  if (torch_tensor_type == nullptr) {
    const nb::object torch = if_imported("torch");
    if (!torch || !nb::hasattr(torch, "Tensor") || !nb::isinstance(object, torch.attr("Tensor"))) return false;
    const nb::handle module = nb::module_::import_("keyway._torch_tensors").release();
    const auto get = [&](const char* name) { return nb::getattr(module, name).release(); };
    helpers = {.module = module,
               .is_jit_tracing = get("is_jit_tracing"),
               .dispatch_globals = get("dispatch_globals"),
               .forward_globals = get("forward_globals"),
               .increment_version = get("increment_version")};
    torch_tensor_type = reinterpret_cast<PyTypeObject*>(nb::getattr(torch, "Tensor").release().ptr());
  }
  return PyObject_TypeCheck(object.ptr(), torch_tensor_type) != 0;
}

Imported from_torch(nb::handle tensor) {
  if (is_true(checked(PyObject_GetAttr(tensor.ptr(), interned<"requires_grad">()))) || may_be_recording()) {
    if (const nb::object loss = helpers.module.attr("what_a_call_would_lose")(tensor); !loss.is_none())
      fail_unnamed(ErrorCode::InvalidArgument, text_of(loss));
  }
  Imported imported = share(tensor);
  if (is_true(ask<"is_neg">(tensor)) ||
      (kind_of(imported.tensor.dtype()) == DTypeKind::Complex && is_true(ask<"is_conj">(tensor)))) {
    imported = share(ask<"resolve_neg">(ask<"resolve_conj">(tensor)));
    imported.copied_since = "is a conjugated or negated view";
  }
  return imported;
}

void check_torch_memory(const Storage& storage) {
  const Lender* lender = lender_of_storage(storage);
  if (lender == nullptr || !lender->torch_storage) return;
  const int64_t start = index_from(ask<"data_ptr">(lender->torch_storage));
  const int64_t end = start + index_from(ask<"nbytes">(lender->torch_storage));
  if (start == lender->torch_address && reinterpret_cast<intptr_t>(storage.data()) + storage.bytes() <= end) return;
  if (storage.bytes() == 0) return;
  fail_unnamed(ErrorCode::InvalidArgument, "PyTorch has moved or freed this tensor's memory, as resize_ and ",
               "share_memory_ do. Call from_dlpack on the PyTorch tensor again.");
}

void note_torch_write(nb::handle tensor) { helpers.increment_version(tensor); }

nb::object to_torch_view(nb::handle base, const Tensor& view) {
  const nb::object made =
      helpers.module.attr("view_of")(base, to_python(to_string(view.dtype())), to_python(view.sizes()),
                                     to_python(view.strides()), reinterpret_cast<intptr_t>(view.raw_data()));
  return made.is_none() ? nb::object() : made;
}

}  // namespace keyway::python
