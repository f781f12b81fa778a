#include "torch_entry.h"

#include <absl/cleanup/cleanup.h>
#include <keyway/call.h>
#include <keyway/detail/framework.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "errors.h"
#include "numpy_arrays.h"
#include "small_types.h"
#include "torch_tensors.h"
#include "values.h"

namespace keyway::python {
namespace {

bool is_true(const nb::object& answer) { return answer.ptr() == Py_True; }
bool is_sequence(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }
bool is_simple(nb::handle object) {
  return object.is_none() || PyLong_Check(object.ptr()) || PyFloat_Check(object.ptr()) || PyUnicode_Check(object.ptr());
}
std::span<PyObject* const> items_of(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

// The members of keyway.torch._entry that each call uses.
struct Helpers {
  static const Helpers& get() {
    static const Helpers kHelpers;
    return kHelpers;
  }
  nb::handle member(const char* name) const { return nb::getattr(module, name).release(); }

  nb::handle module = nb::module_::import_("keyway.torch._entry").release();
  nb::handle tensor_type = member("Tensor");
  nb::handle parameter_type = member("Parameter");
  nb::handle inert_types = member("inert_types");
  nb::handle is_grad_enabled = member("is_grad_enabled");
  nb::handle has_function_mode = member("has_function_mode");
  nb::handle is_wrapped = member("is_wrapped");
  nb::handle below_autograd = member("below_autograd");
  nb::handle note_write = member("note_write");
  nb::handle forward_globals = member("forward_globals");
  nb::handle level_key = nb::handle(PyUnicode_InternFromString("_current_level"));
  nb::handle requires_grad_key = nb::handle(PyUnicode_InternFromString("requires_grad"));
};

// Whether autograd has nothing to do with an argument, and no code of a user's can run because of its type.
bool is_inert(nb::handle object, bool is_grad_enabled) {
  const Helpers& torch = Helpers::get();
  if (object.type().is(torch.tensor_type) || object.type().is(torch.parameter_type)) {
    // One of torch.func's wrappers may hide a tensor that needs a gradient.
    return !is_grad_enabled ||
           (!is_true(nb::getattr(object, torch.requires_grad_key)) && !is_true(torch.is_wrapped(object)));
  }
  if (is_simple(object)) return true;
  if (!is_sequence(object)) return PySet_Contains(torch.inert_types.ptr(), object.type().ptr()) == 1;
  // PyTorch will refuse a list that holds itself.
  return std::ranges::all_of(items_of(object),
                             [&](nb::handle item) { return !is_sequence(item) && is_inert(item, is_grad_enabled); });
}

bool needs_no_autograd(nb::handle args, nb::handle kwargs) {
  const Helpers& torch = Helpers::get();
  PyObject* level = PyDict_GetItem(torch.forward_globals.ptr(), torch.level_key.ptr());
  if (level == nullptr || index_from(level) >= 0 || is_true(torch.has_function_mode())) return false;
  const auto inert = [enabled = is_true(torch.is_grad_enabled())](nb::handle each) { return is_inert(each, enabled); };
  return std::ranges::all_of(items_of(args), inert) &&
         (!kwargs || std::ranges::all_of(items_of(nb::borrow<nb::dict>(kwargs).values()), inert));
}

// Calls PyTorch's own function for an operator. A kernel's exception comes out as it would from Keyway.
nb::object call_torch(nb::handle function, nb::handle args, nb::handle kwargs) {
  std::exception_ptr failure;
  const absl::Cleanup restore = [outer = std::exchange(detail::kernel_failure, &failure)] {
    detail::kernel_failure = outer;
  };
  PyObject* result = or_sleep_at_exit([&] { return PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr()); });
  release_any_waiting();
  if (result != nullptr || !failure) return checked(result);
  PyErr_Clear();
  throw_from_exposed(failure);
}

// The function of one overload. The operator's Autograd kernel is written in Python, so this passes it by where it
// would have nothing to do, and then itself tells autograd of the call's writes.
struct TorchEntry {
  nb::object call(nb::handle args, nb::handle kwargs) const {
    if (!needs_no_autograd(args, kwargs)) return call_torch(function, args, kwargs);
    const Helpers& torch = Helpers::get();
    for (const auto& [index, name] : written) {
      nb::handle value = index < items_of(args).size() ? items_of(args)[index] : nullptr;
      if (!value && kwargs) value = PyDict_GetItem(kwargs.ptr(), name.ptr());
      if (!value) continue;
      const nb::tuple items = is_sequence(value) ? nb::tuple(value) : nb::make_tuple(value);
      for (const nb::handle item : items) {
        if (is_torch_tensor(item)) torch.note_write(nb::make_tuple(item));
      }
    }
    const nb::object guard = torch.below_autograd();  // which lasts until the object is dropped
    return call_torch(function, args, kwargs);
  }

  nb::object function;
  std::vector<std::pair<size_t, nb::str>> written;  // the place and the name of each written argument
};

// A value of the same type as an argument, which is enough to choose an overload. It throws if there is none.
IValue example_of(nb::handle object, size_t depth = 0) {
  if (is_simple(object) || PyComplex_Check(object.ptr())) return value_from(object);
  if (is_torch_tensor(object)) return Tensor();
  if (is_sequence(object) && depth < kMaxNesting) {
    std::vector<IValue> items;
    for (const nb::handle item : nb::tuple(object)) items.push_back(example_of(item, depth + 1));
    return list(items);
  }
  return value_from(Helpers::get().module.attr("example_of")(object));
}

// The function of an operator with several overloads. It chooses as Keyway does. PyTorch would take the first that it
// can convert the arguments for, and would format them for each one before that.
struct TorchChooser {
  nb::object call(nb::handle args, nb::handle kwargs) const {
    nb::handle entry;
    try {
      absl::InlinedVector<IValue, 8> given;
      for (const nb::handle each : items_of(args)) given.push_back(example_of(each));
      std::vector<NamedArg> named;
      for (const auto& [key, value] : kwargs ? nb::borrow<nb::dict>(kwargs) : nb::dict())
        named.push_back({.name = std::string(text_of(key)), .value = example_of(value)});
      detail::with_bound_call(name, given, named, [&](const OperatorHandle& op, Args /*bound*/) {
        const auto found = std::ranges::find(entries, op.name(), &decltype(entries)::value_type::first);
        if (found != entries.end()) entry = found->second;
      });
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Ambiguous) throw;
    }
    // PyTorch converts some arguments that Keyway does not, such as a 0-d tensor to a float.
    return entry ? nb::inst_ptr<TorchEntry>(entry)->call(args, kwargs) : call_torch(function, args, kwargs);
  }

  nb::object function;
  std::string name;
  std::vector<std::pair<std::string, nb::object>> entries;  // by the overload's name
};

template <class Entry>
nb::class_<Entry> bind_entry(nb::module_& module, const char* name) {
  constexpr ternaryfunc kCall = [](PyObject* self, PyObject* args, PyObject* kwargs) -> PyObject* {
    try {
      return nb::inst_ptr<Entry>(self)->call(args, kwargs).release().ptr();
    } catch (...) {
      raise_in_python();
      return nullptr;
    }
  };
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(kCall)}, {0, nullptr}};
  return nb::class_<Entry>(module, name, nb::type_slots(kSlots))
      .def_ro("function", &Entry::function)
      .def("__getattr__", [](const Entry& self, const nb::str& key) { return nb::getattr(self.function, key); });
}

}  // namespace

void bind_torch_entries(nb::module_& module) {
  bind_entry<TorchEntry>(module, "TorchEntry").def(nb::init<nb::object, decltype(TorchEntry::written)>());
  bind_entry<TorchChooser>(module, "TorchChooser")
      .def(nb::init<nb::object, std::string, decltype(TorchChooser::entries)>());
}

}  // namespace keyway::python
