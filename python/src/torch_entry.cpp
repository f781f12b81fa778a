#include "torch_entry.h"

#include <absl/cleanup/cleanup.h>
#include <keyway/call.h>
#include <keyway/detail/framework.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "errors.h"
#include "last_choice.h"
#include "small_types.h"
#include "torch_recorder.h"
#include "torch_tensors.h"
#include "values.h"

namespace keyway::python {
namespace {

bool is_simple(nb::handle object) {
  return object.is_none() || PyLong_Check(object.ptr()) || PyFloat_Check(object.ptr()) || PyUnicode_Check(object.ptr());
}

// The members of keyway.torch._entry that each call uses.
struct Helpers {
  static const Helpers& get() {
    static const Helpers kHelpers;
    return kHelpers;
  }
  nb::handle member(const char* name) const { return nb::getattr(module, name).release(); }
  template <class Function>
  Function* function(const char* name) const {
    return std::bit_cast<Function*>(index_from(member(name)));
  }

  nb::handle module = nb::module_::import_("keyway.torch._entry").release();
  nb::handle tensor_type = member("Tensor");
  nb::handle parameter_type = member("Parameter");
  nb::handle plain_types = member("plain_types");
  nb::handle is_grad_enabled = member("is_grad_enabled");
  nb::handle has_function_mode = member("has_function_mode");
  nb::handle has_transforms = member("has_transforms");
  nb::handle is_tracing = member("is_tracing");
  nb::handle is_wrapped = member("is_wrapped");
  nb::handle note_writes = member("note_writes");
  nb::handle forward_globals = member("forward_globals");
  nb::handle python_kernels = member("python_kernels");
  uint16_t autograd_key = static_cast<uint16_t>(index_from(member("autograd_key")));
  bool (*is_excluded)(uint16_t key) = function<bool(uint16_t)>("is_excluded");
  void (*set_excluded)(uint16_t key, bool) = function<void(uint16_t, bool)>("set_excluded");
};

using Tensors = absl::InlinedVector<nb::handle, 8>;

// Adds the tensors of an argument. Returns false if its type could make PyTorch run code of a user's.
bool gather_plain(nb::handle object, Tensors& tensors, bool is_item = false) {
  const Helpers& torch = Helpers::get();
  if (object.type().is(torch.tensor_type) || object.type().is(torch.parameter_type)) {
    tensors.push_back(object);
    return true;
  }
  if (is_simple(object)) return true;
  if (!is_sequence(object)) return PySet_Contains(torch.plain_types.ptr(), object.type().ptr()) == 1;
  return !is_item &&
         std::ranges::all_of(items_of(object), [&](nb::handle item) { return gather_plain(item, tensors, true); });
}

// Whether reverse-mode autograd is all that may want to see a call before PyTorch's dispatcher does.
bool is_plain_call(nb::handle args, nb::handle kwargs, Tensors& tensors) {
  const Helpers& torch = Helpers::get();
  PyObject* level = PyDict_GetItem(torch.forward_globals.ptr(), interned<"_current_level">());
  if (torch.is_excluded == nullptr || torch.set_excluded == nullptr || level == nullptr || index_from(level) >= 0 ||
      is_true(torch.has_function_mode()) || is_true(torch.has_transforms()))
    return false;
  const auto is_plain = [&](nb::handle each) { return gather_plain(each, tensors); };
  return std::ranges::all_of(items_of(args), is_plain) &&
         (!kwargs || std::ranges::all_of(items_of(nb::borrow<nb::dict>(kwargs).values()), is_plain));
}

// Calls PyTorch's own function for an operator. A kernel's exception comes out as it would from Keyway.
nb::object call_torch(nb::handle function, nb::handle args, nb::handle kwargs) {
  const ContextGuards guards;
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

// Tells autograd that an argument's tensors are being written.
void note_writes_to(nb::handle value, size_t depth = 0) {
  if (is_torch_tensor(value)) {
    Helpers::get().note_writes(nb::make_tuple(value));
  } else if (is_sequence(value) && depth < kMaxNesting) {
    for (const nb::handle item : items_of(value)) note_writes_to(item, depth + 1);
  }
}

// The function of one overload. The operator's Autograd kernel is written in Python, and PyTorch takes several times as
// long to call it as to call the rest. So this passes it by for a plain call, and does its work here.
struct TorchEntry {
  nb::object call(nb::handle args, nb::handle kwargs) const {
    const Helpers& torch = Helpers::get();
    Tensors tensors;
    if (!detour.is_none() || !is_plain_call(args, kwargs, tensors)) {
      // The Autograd kernel tells of writes, but does not run in inference mode.
      if (torch.is_excluded != nullptr && torch.is_excluded(torch.autograd_key)) note_writes(args, kwargs);
      nb::object returned = call_torch(detour.is_none() ? function : detour, args, kwargs);
      if (!follow_up.is_none()) follow_up(returned);
      return returned;
    }
    const bool was_excluded = torch.is_excluded(torch.autograd_key);
    const auto requires_grad = [](nb::handle tensor) {
      return is_true(checked(PyObject_GetAttr(tensor.ptr(), interned<"requires_grad">())));
    };
    const bool records =
        !was_excluded && is_true(torch.is_grad_enabled()) && std::ranges::any_of(tensors, requires_grad);
    if (records && !can_record(tensors)) return call_torch(function, args, kwargs);
    note_writes(args, kwargs);
    nb::object returned;
    {
      torch.set_excluded(torch.autograd_key, true);
      const absl::Cleanup restore = [&] { torch.set_excluded(torch.autograd_key, was_excluded); };
      returned = call_torch(function, args, kwargs);
    }
    return records ? nb::inst_ptr<TorchRecorder>(recorder)->record(args, kwargs, std::move(returned)) : returned;
  }

  // It cannot if the user has registered a backward, or if PyTorch would change the call on its way to autograd.
  bool can_record(const Tensors& tensors) const {
    const Helpers& torch = Helpers::get();
    return !recorder.is_none() && PySet_Contains(torch.python_kernels.ptr(), users_backward.ptr()) == 0 &&
           !is_true(torch.is_tracing()) &&
           std::ranges::none_of(tensors, [&](nb::handle tensor) { return is_true(torch.is_wrapped(tensor)); });
  }

  void note_writes(nb::handle args, nb::handle kwargs) const {
    for (const auto& [index, name] : written) {
      nb::handle value = index < items_of(args).size() ? items_of(args)[index] : nullptr;
      if (!value && kwargs) value = PyDict_GetItem(kwargs.ptr(), name.ptr());
      if (value) note_writes_to(value);
    }
  }

  nb::object function;
  std::vector<std::pair<size_t, nb::str>> written;  // the place and the name of each written argument
  nb::str users_backward;                           // what `python_kernels` holds if the user has registered one
  nb::object detour = nb::none();                   // if set, it takes every call in the place of `function`
  nb::object follow_up = nb::none();                // if set, it is given what each call returns that is not plain
  nb::object recorder = nb::none();                 // a TorchRecorder, or None to leave recording to the kernel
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
  nb::object call(nb::handle args, nb::handle kwargs) {
    nb::handle entry = choose(args, kwargs);
    if (!entry) {
      // PyTorch takes a tensor with one element for a number, which Keyway does not.
      const nb::list readings(Helpers::get().module.attr("with_numbers")(name, args, kwargs ? kwargs : nb::dict()));
      for (size_t i = 0; !entry && i < readings.size(); ++i) entry = choose(readings[i][0], readings[i][1]);
    }
    return entry ? nb::inst_ptr<TorchEntry>(entry)->call(args, kwargs) : call_torch(function, args, kwargs);
  }

  // Returns an invalid handle if Keyway chooses no overload, or one that has not been exposed.
  nb::handle choose(nb::handle args, nb::handle kwargs) try {
    absl::InlinedVector<IValue, 8> given;
    for (const nb::handle each : items_of(args)) given.push_back(example_of(each));
    std::vector<NamedArg> named;
    if (kwargs) {
      for (const auto& [key, value] : nb::borrow<nb::dict>(kwargs))
        named.push_back({.name = std::string(text_of(key)), .value = example_of(value)});
    }
    const LastChoice::Key key = named.empty() ? LastChoice::key_of(given, nullptr) : LastChoice::Key();
    if (key.kinds != 0 && key == last_key) return last_entry;
    detail::with_bound_call(name, given, named, [&](const OperatorHandle& op, Args /*bound*/) {
      const auto found = std::ranges::find(entries, op.name(), &decltype(entries)::value_type::first);
      last_key = key;
      last_entry = found != entries.end() ? nb::handle(found->second) : nb::handle();
    });
    return last_entry;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Ambiguous) throw;
    return {};
  }

  nb::object function;
  std::string name;
  std::vector<std::pair<std::string, nb::object>> entries;  // by the overload's name
  LastChoice::Key last_key{};                               // another call with this key would choose `last_entry` too
  nb::handle last_entry{};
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
  bind_entry<TorchEntry>(module, "TorchEntry")
      .def(nb::init<nb::object, decltype(TorchEntry::written), nb::str>())
      .def_rw("detour", &TorchEntry::detour)
      .def_rw("follow_up", &TorchEntry::follow_up)
      .def(
          "record_with", [](TorchEntry& self, const TorchRecorder* recorder) { self.recorder = nb::cast(recorder); },
          nb::arg().none());
  bind_entry<TorchChooser>(module, "TorchChooser")
      .def(nb::init<nb::object, std::string, decltype(TorchChooser::entries)>());
}

}  // namespace keyway::python
