#include "operator_object.h"

#include <keyway/call.h>
#include <keyway/effects.h>
#include <keyway/explain.h>
#include <keyway/shape_rule.h>
#include <nanobind/stl/string.h>
#include <structmember.h>

#include <map>

#include "call/scratch.h"
#include "errors.h"
#include "guards.h"
#include "last_choice.h"
#include "small_types.h"
#include "symbolic.h"
#include "values.h"

namespace keyway::python {
namespace {

struct Target {
  std::string name;  // as find_overloads takes it. Calls go by name, so that they follow a new definition.
  std::optional<OperatorHandle> handle;  // only for a layer
  LastChoice last_choice;
  nb::dict attributes;    // the overloads that have been asked for
  nb::object redispatch;  // for a layer, so that no call has to bind the method
};

struct OperatorObject {
  PyObject head;
  vectorcallfunc vectorcall;
  Target* target;
  PyObject* weak_references;
};

PyTypeObject* operator_type = nullptr;
PyObject* redispatch_name = nullptr;  // interned, as the names in Python's code are

Target& target_of(PyObject* self) { return *reinterpret_cast<OperatorObject*>(self)->target; }

// Runs the body of a function that Python calls directly, and turns an exception into Python's error.
template <class Body>
PyObject* for_python(const Body& body) noexcept {
  try {
    return body().release().ptr();
  } catch (...) {
    raise_in_python();
    return nullptr;
  }
}

// The arguments of a vectorcall.
struct Given {
  size_t count() const {
    return positional + (keywords != nullptr ? static_cast<size_t>(PyTuple_GET_SIZE(keywords)) : 0);
  }
  std::string_view keyword(size_t index) const { return text_of(nb::handle(keywords)[index - positional]); }

  PyObject* const* objects;
  size_t positional;
  PyObject* keywords;
};

[[noreturn, gnu::cold]] void fail_argument(const Target& target, const Given& given, size_t index, const Error& error) {
  fail(error.code(), target.name, ", argument ",
       index < given.positional ? concat(index + 1) : concat("'", given.keyword(index), "'"), ": ", error.what());
}

// `values`, but with an array in place of each of NumPy's scalars that stands where `schema` reads a tensor. It is
// empty if there is none.
std::vector<IValue> with_arrays_for(const Schema& schema, const Given& given, Arguments& arguments, Args values) {
  std::vector<IValue> changed;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto declared = i < given.positional
                              ? schema.arguments.begin() + static_cast<ptrdiff_t>(std::min(i, schema.arguments.size()))
                              : std::ranges::find(schema.arguments, given.keyword(i), &Argument::name);
    if (declared == schema.arguments.end() || declared->type.writes() || values[i].is_tensor() ||
        detail::converted_for(declared->type, values[i]))
      continue;
    const IValue as_array = arguments.take(with_scalars_as_arrays(given.objects[i]));
    if (!detail::converted_for(declared->type, as_array)) continue;
    if (changed.empty()) changed.assign(values.begin(), values.end());
    changed[i] = as_array;
  }
  return changed;
}

// Chooses the overload, when the last choice does not apply.
[[gnu::noinline]] void choose(Target& target, const Given& given, Arguments& arguments, std::span<IValue> values,
                              const LastChoice::Key& key, FunctionRef<void(const OperatorHandle&, Args)> use) {
  if (target.handle && given.keywords == nullptr && values.size() == target.handle->argument_count()) {
    target.last_choice.remember(key, *target.handle, Args(values));
    for (size_t i = 0; i < values.size(); ++i) {
      const Type& type = target.handle->schema().arguments[i].type;
      // A value that does not fit is left for the call to report.
      if (!type.accepts(values[i])) values[i] = detail::converted_for(type, values[i]).value_or(values[i]);
    }
    return use(*target.handle, Args(values));
  }
  bool is_bound = false;
  const auto bind_and_use = [&](Args all, const LastChoice::Key& remembered) {
    absl::InlinedVector<NamedArg, 2> named;
    for (size_t i = given.positional; i < all.size(); ++i)
      named.push_back({.name = std::string(given.keyword(i)), .value = detail::Boxes::borrow(all[i])});
    detail::with_bound_call(target.name, Args(all.data(), given.positional), named,
                            [&](const OperatorHandle& op, Args args) {
                              is_bound = true;
                              target.last_choice.remember(remembered, op, all);
                              use(op, args);
                            });
  };
  try {
    bind_and_use(Args(values), key);
  } catch (const Error&) {
    if (is_bound) throw;
    for (size_t i = 0; i < given.count(); ++i) {
      if (PyUnicode_Check(given.objects[i]) && load_backend(given.objects[i]))
        return choose(target, given, arguments, values, key, use);
    }
    // One of NumPy's scalars is a number wherever an overload takes that, and only otherwise a tensor.
    for (const OperatorHandle& op : find_overloads(target.name)) {
      const std::vector<IValue> changed = with_arrays_for(op.schema(), given, arguments, Args(values));
      try {
        if (!changed.empty()) return bind_and_use(changed, {});
      } catch (const Error&) {
        if (is_bound) throw;
      }
    }
    throw;
  }
}

// Converts the arguments, chooses the overload, and returns what `use(arguments, op, args)` does.
template <class Use>
nb::object with_overload(Target& target, const Given& given, const Use& use) {
  if (given.count() > kMaxArguments)
    fail(ErrorCode::Limit, target.name, " is given ", given.count(), " arguments: the limit is ", kMaxArguments, ".");
  Arguments arguments({given.objects, given.count()});
  nb::object returned;
  detail::with_scratch(given.count(), [&](std::span<IValue> values) {
    size_t index = 0;
    try {
      for (; index < values.size(); ++index) new (&values[index]) IValue(arguments.borrow(index));
    } catch (const Error& error) {
      fail_argument(target, given, index, error);
    }
    const auto run = [&](const OperatorHandle& op, Args args) { returned = use(arguments, op, args); };
    const LastChoice::Key key = LastChoice::key_of(Args(values), given.keywords);
    const OperatorHandle* known = target.last_choice.find(key);
    if (known == nullptr) return choose(target, given, arguments, values, key, run);
    const OperatorHandle op = *known;  // another thread may change the choice during the call
    if (target.last_choice.takes_as_given()) return run(op, Args(values));
    detail::Scratch<LastChoice::kMostArguments> args(op.argument_count());
    target.last_choice.arrange(Args(values), args.values());
    run(op, Args(args.values()));
  });
  return returned;
}

// Runs `call(op, args, results)` without the GIL, and returns its results as Python's objects.
template <class Call>
nb::object run_call(Target& target, const Given& given, const Call& call) {
  return with_overload(target, given, [&](const Arguments& arguments, const OperatorHandle& op, Args args) {
    arguments.prepare_writes(op, args);
    nb::object returned;
    detail::with_scratch(op.result_count(), [&](Results results) {
      arguments.run([&] { call(op, args, results); });
      returned = arguments.give_back_all(results);
    });
    return returned;
  });
}

// Offers a call to call_diverter. Returns whether it took the call, in which case `result` is what it gave.
[[gnu::noinline, gnu::cold]] bool divert(PyObject* self, const Given& given, PyObject*& result) {
  const nb::object diverter = nb::borrow(call_diverter);
  result = for_python([&] {
    nb::list args;
    nb::dict named;
    for (size_t i = 0; i < given.count(); ++i) {
      const nb::handle value = given.objects[i];
      if (i < given.positional) {
        args.append(value);
      } else {
        named[nb::object(nb::handle(given.keywords)[i - given.positional])] = value;
      }
    }
    return diverter(target_of(self).name, args, named);
  });
  if (result != Py_NotImplemented) return true;
  Py_DECREF(result);
  return false;
}

[[gnu::flatten]] PyObject* vectorcall(PyObject* self, PyObject* const* objects, size_t count, PyObject* keywords) {
  if (call_diverter != nullptr) [[unlikely]] {
    PyObject* result = nullptr;
    if (divert(self, {objects, static_cast<size_t>(PyVectorcall_NARGS(count)), keywords}, result)) return result;
  }
  return for_python([&] {
    return run_call(target_of(self), {objects, static_cast<size_t>(PyVectorcall_NARGS(count)), keywords},
                    [](const OperatorHandle& op, Args args, Results results) { op.call_boxed(args, results); });
  });
}

[[gnu::flatten]] PyObject* redispatch(PyObject* self, PyObject* const* objects, Py_ssize_t count, PyObject* keywords) {
  return for_python([&] {
    static const nb::handle kTypeSet = nb::type<TensorTypeSet>();
    if (count == 0 || !nb::handle(objects[0]).type().is(kTypeSet))
      fail(ErrorCode::TypeMismatch, "redispatch takes a TypeSet first, such as the `below` that a layer is given.");
    const TensorTypeSet below = *nb::inst_ptr<TensorTypeSet>(objects[0]);
    return run_call(
        target_of(self), {objects + 1, static_cast<size_t>(count - 1), keywords},
        [&](const OperatorHandle& op, Args args, Results results) { op.redispatch_boxed(below, args, results); });
  });
}

PyObject* explain_call(PyObject* self, PyObject* const* objects, Py_ssize_t count, PyObject* keywords) {
  return for_python([&] {
    return with_overload(target_of(self), {objects, static_cast<size_t>(count), keywords},
                         [](const Arguments& /*arguments*/, const OperatorHandle& op, Args args) {
                           return to_python(in_keyway([&] { return to_string(explain(op, args)); }));
                         });
  });
}

nb::object make_operator(Target target) {
  auto owned = std::make_unique<Target>(std::move(target));
  auto* object = PyObject_New(OperatorObject, operator_type);
  if (object == nullptr) throw nb::python_error();
  object->vectorcall = vectorcall;
  object->target = owned.release();
  object->weak_references = nullptr;
  return nb::steal(&object->head);
}

bool is_one_overload(const Target& target) { return target.name.find('.') != std::string::npos; }

// A name that is not an ordinary attribute is an overload's.
[[gnu::noinline]] PyObject* find_attribute(PyObject* self, PyObject* attribute) {
  return for_python([&] {
    Target& target = target_of(self);
    if (PyObject* known = PyDict_GetItem(target.attributes.ptr(), attribute)) return nb::borrow(known);
    const std::string_view name = text_of(attribute);
    PyObject* ordinary = PyObject_GenericGetAttr(self, attribute);
    if (ordinary != nullptr || is_one_overload(target) || name.starts_with("__") ||
        PyErr_ExceptionMatches(PyExc_AttributeError) == 0)
      return checked(ordinary);
    PyErr_Clear();
    const std::string full_name = concat(target.name, ".", name);
    try {
      find_overloads(full_name);
    } catch (const Error& error) {
      PyErr_Format(PyExc_AttributeError, "%s", error.what());
      throw nb::python_error();
    }
    nb::object overload = make_operator({.name = full_name});
    target.attributes[nb::handle(attribute)] = overload;
    return overload;
  });
}

PyObject* get_attribute(PyObject* self, PyObject* attribute) {
  const nb::object& bound = target_of(self).redispatch;
  return attribute == redispatch_name && bound ? bound.inc_ref().ptr() : find_attribute(self, attribute);
}

PyObject* reduce(PyObject* self, PyObject* /*unused*/) {
  return for_python([&] {
    return nb::make_tuple(nb::module_::import_("keyway").attr("find_op"), nb::make_tuple(target_of(self).name));
  });
}

nb::object name_of(const Target& target) {
  return to_python(target.name.ends_with(".default") ? target.name.substr(0, target.name.rfind('.')) : target.name);
}

nb::object schemas_of(const Target& target) {
  nb::list schemas;
  for (const OperatorHandle& op : find_overloads(target.name)) schemas.append(to_python(to_string(op.schema())));
  return schemas;
}

nb::object doc_of(const Target& target) {
  std::string text;
  for (const OperatorHandle& op : find_overloads(target.name)) {
    text += concat(text.empty() ? "" : "\n", op.schema());
    if (const std::optional<ShapeRule> rule = shape_rule_of(op)) text += concat("\n  shapes: ", rule->text());
    if (!is_pure(op)) text += "\n  not pure";
  }
  return to_python(text);
}

template <nb::object (*Get)(const Target&)>
PyObject* getter(PyObject* self, void* /*unused*/) {
  return for_python([&] { return Get(target_of(self)); });
}

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

nb::handle operator_object(const OperatorHandle& op) {
  // An operator's table lasts for the process, and so do these.
  static auto* const kKnown = new std::map<const void*, nb::handle>;
  static std::pair<const void*, nb::handle> last;
  if (last.first == &op.table()) return last.second;
  nb::handle& known = (*kKnown)[&op.table()];
  if (!known) {
    const nb::object made =
        make_operator({.name = op.schema().overload.empty() ? op.name() + ".default" : op.name(), .handle = op});
    target_of(made.ptr()).redispatch = made.attr("redispatch");
    known = made.inc_ref();
  }
  last = {&op.table(), known};
  return known;
}

void bind_operator(nb::module_& module) {
  static PyMethodDef methods[] = {
      {"redispatch", as_method(redispatch), METH_FASTCALL | METH_KEYWORDS,
       "redispatch($self, below, /, *args, **kwargs)\n--\n\n"
       "For a layer that passes its call on: runs the kernel for the highest id in `below`."},
      {"explain", as_method(explain_call), METH_FASTCALL | METH_KEYWORDS,
       "explain($self, /, *args, **kwargs)\n--\n\n"
       "Says which kernels a call with these arguments would run, and why, without running them."},
      {"__reduce__", reduce, METH_NOARGS},
      {}};
  static PyGetSetDef getters[] = {
      {"name", getter<name_of>, nullptr, "Such as `'core::pow'`, or `'core::pow.Scalar'` for one overload."},
      {"schemas", getter<schemas_of>, nullptr, "The schema of each overload that a call chooses among."},
      {"__name__", getter<name_of>},
      {"__doc__", getter<doc_of>},
      {}};
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(OperatorObject, vectorcall), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(OperatorObject, weak_references), READONLY},
      {}};
  const destructor destroy = [](PyObject* self) {
    PyObject_ClearWeakRefs(self);
    delete &target_of(self);
    PyObject_Free(self);
    Py_DECREF(operator_type);
  };
  const reprfunc describe = [](PyObject* self) {
    return PyUnicode_FromFormat("<keyway.Operator %s>", target_of(self).name.c_str());
  };
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                         {Py_tp_repr, reinterpret_cast<void*>(describe)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                         {Py_tp_methods, methods},
                         {Py_tp_getset, getters},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec{
      "keyway.Operator", sizeof(OperatorObject), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
      slots};
  const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  operator_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  redispatch_name = checked(PyUnicode_InternFromString("redispatch")).release().ptr();
  module.attr("Operator") = type;

  module.def("find_op", [](const std::string& name) {
    find_overloads(name);
    return make_operator({.name = name});
  });
}

}  // namespace keyway::python
