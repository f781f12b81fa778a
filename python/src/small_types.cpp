#include "small_types.h"

#include <keyway/container_traits.h>
#include <keyway/operator.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>

namespace keyway::python {
namespace {

using namespace nb::literals;

// nanobind would make an enum of DType itself, and importing Python's `enum` takes longer than the rest of Keyway.
struct DTypeObject {
  DType dtype;
};

std::array<PyObject*, kAllDTypeCount> dtype_objects;

std::string attribute_name(DType dtype) { return concat(dtype, dtype == DType::Bool ? "_" : ""); }

DType dtype_named(std::string_view name) {
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  fail_unnamed(ErrorCode::TypeMismatch, "Keyway has no dtype '", name, "'.");
}

std::optional<IValue> numpy_value(nb::handle object) {
  const nb::object numpy = if_imported("numpy");
  if (!numpy) return std::nullopt;
  const bool is_scalar_type = object.is_type() && nb::issubclass(object, numpy.attr("generic"));
  if (!is_scalar_type && !nb::isinstance(object, numpy.attr("dtype"))) return std::nullopt;
  return dtype_named(nb::str(numpy.attr("dtype")(object).attr("name")).c_str());
}

std::optional<IValue> torch_value(nb::handle object) {
  const std::string_view type = Py_TYPE(object.ptr())->tp_name;
  if (type == "torch.device") return Device(nb::str(object).c_str());
  if (type != "torch.dtype" && type != "torch.layout" && type != "torch.memory_format") return std::nullopt;
  const std::string name = nb::str(nb::str(object).attr("removeprefix")("torch.")).c_str();
  return type == "torch.dtype" ? IValue(dtype_named(name)) : IValue(name);
}

// Lets pickle and copy make an object again, from the tuple of its constructor's arguments that `arguments` gives.
template <class T, class Get>
void reduce_to(nb::class_<T>& type, Get arguments) {
  type.def("__reduce__", [arguments](const T& self) { return nb::make_tuple(nb::type<T>(), arguments(self)); });
}

// Gives a class ==, a hash and a repr, all from its text.
template <class T, class Text>
void compare_by_text(nb::class_<T>& type, Text text) {
  type.def("__repr__", [text](const T& self) { return text(self); })
      .def(
          "__eq__", [text](const T& self, const T& other) { return text(self) == text(other); }, nb::is_operator())
      .def("__hash__", [text](const T& self) { return nb::hash(nb::cast(text(self))); });
}

void bind_dtypes(nb::module_& module) {
  nb::class_<DTypeObject>(module, "DType", "The type of a tensor's elements, such as `keyway.float32`.")
      .def_prop_ro(
          "name", [](DTypeObject self) { return to_string(self.dtype); }, "Such as `\"float32\"`.")
      .def_prop_ro(
          "itemsize", [](DTypeObject self) { return element_size(self.dtype); }, "The bytes of one element.")
      .def("__str__", [](DTypeObject self) { return to_string(self.dtype); })
      .def("__reduce__", [](DTypeObject self) { return attribute_name(self.dtype); })
      .def("__repr__", [](DTypeObject self) { return "keyway." + attribute_name(self.dtype); });
  for (size_t index = 0; index < kAllDTypeCount; ++index) {
    const auto dtype = static_cast<DType>(index);
    dtype_objects.at(index) = nb::cast(DTypeObject{dtype}).release().ptr();
    module.attr(attribute_name(dtype).c_str()) = dtype_object(dtype);
  }
}

void bind_places(nb::module_& module) {
  nb::class_<Device> device(module, "Device", "Where a tensor lives, from a name such as `'cpu'` or `'cuda:1'`.");
  device.def(
            "__init__", [](Device* self, nb::handle name) { new (self) Device(device_from(name)); }, "name"_a)
      .def_prop_ro(
          "type", [](Device self) { return to_string(Device(self.type())); }, "Its name without the index.")
      .def_prop_ro(
          "index", [](Device self) { return self.index() < 0 ? nb::none() : nb::object(nb::int_(self.index())); },
          "None where the backend has one device, or for the current one.")
      .def("__str__", [](Device self) { return to_string(self); });
  reduce_to(device, [](Device self) { return nb::make_tuple(to_string(self)); });
  compare_by_text(device, [](Device self) { return concat("keyway.Device('", self, "')"); });

  nb::class_<TensorOptions> options(module, "TensorOptions",
                                    "A dtype and a device for a new tensor. Either one alone can stand in its place.");
  options
      .def(
          "__init__",
          [](TensorOptions* self, nb::handle dtype, nb::handle device) {
            TensorOptions made = dtype.is_none() ? TensorOptions() : TensorOptions(dtype_from(dtype));
            new (self) TensorOptions(device.is_none() ? made : made.device(device_from(device)));
          },
          "dtype"_a = nb::none(), "device"_a = nb::none())
      .def_prop_ro(
          "dtype", [](TensorOptions self) { return self.has_dtype() ? dtype_object(self.dtype()) : nb::none(); },
          "None if it was left open.")
      .def_prop_ro(
          "device", [](TensorOptions self) { return self.has_device() ? nb::cast(self.device()) : nb::none(); },
          "None if it was left open.");
  reduce_to(options, [](TensorOptions self) {
    const nb::object object = nb::cast(self);
    return nb::make_tuple(object.attr("dtype"), object.attr("device"));
  });
  compare_by_text(options, [](TensorOptions self) { return concat("keyway.TensorOptions(", self, ")"); });
}

void bind_type_sets(nb::module_& module) {
  nb::class_<TensorTypeSet> set(module, "TypeSet",
                                "A set of layers and backends, from their names. It has `|`, `-` and `name in set`.");
  set.def("__init__",
          [](TensorTypeSet* self, const nb::args& names) {
            TensorTypeSet made;
            for (const nb::handle name : names)
              made |= nb::isinstance<TensorTypeSet>(name) ? nb::cast<TensorTypeSet>(name) : find_type_id(text_of(name));
            new (self) TensorTypeSet(made);
          })
      .def("__contains__", [](TensorTypeSet self, std::string_view name) { return self.has(find_type_id(name)); })
      .def(
          "__or__", [](TensorTypeSet self, TensorTypeSet other) { return self | other; }, nb::is_operator())
      .def(
          "__sub__", [](TensorTypeSet self, TensorTypeSet other) { return self - other; }, nb::is_operator())
      .def("__len__", [](TensorTypeSet self) { return self.size(); });
  reduce_to(set, [](TensorTypeSet self) {
    nb::list names;
    for (const TensorTypeId id : self) names.append(id.name());
    return nb::tuple(names);
  });
  compare_by_text(set, [](TensorTypeSet self) { return concat("keyway.TypeSet(", self, ")"); });
}

}  // namespace

nb::object dtype_object(DType dtype) { return nb::borrow(dtype_objects.at(static_cast<size_t>(dtype))); }

std::optional<IValue> small_value(nb::handle object) {
  if (nb::isinstance<DTypeObject>(object)) return nb::cast<DTypeObject>(object).dtype;
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
  if (nb::isinstance<TensorOptions>(object)) return nb::cast<TensorOptions>(object);
  if (nb::isinstance<OpaqueValue>(object)) return nb::cast<const OpaqueValue&>(object).value;
  std::optional<IValue> value = torch_value(object);
  return value ? value : numpy_value(object);
}

DType dtype_from(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return dtype_named(text_of(object));
  const std::optional<IValue> value = small_value(object);
  if (value && value->kind() == IValue::Kind::DType) return value->to<DType>();
  fail(ErrorCode::TypeMismatch, nb::repr(object).c_str(), " is not a dtype.");
}

bool load_backend(nb::handle name) {
  return is_true(nb::module_::import_("keyway._plugins").attr("load_backend")(name));
}

Device device_from(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) {
    try {
      return {text_of(object)};
    } catch (const Error&) {
      if (!load_backend(object)) throw;
    }
    return {text_of(object)};
  }
  const std::optional<IValue> value = small_value(object);
  if (value && value->kind() == IValue::Kind::Device) return value->to<Device>();
  fail(ErrorCode::TypeMismatch, nb::repr(object).c_str(), " is not a device.");
}

std::string_view text_of(nb::handle object) {
  if (!nb::isinstance<nb::str>(object)) fail(ErrorCode::TypeMismatch, nb::repr(object).c_str(), " is not a name.");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

void bind_small_types(nb::module_& module) {
  bind_dtypes(module);
  bind_places(module);
  bind_type_sets(module);
  nb::class_<OpaqueValue>(module, "Opaque", "An object of a plugin's own type. Python can only pass it to operators.")
      .def("__repr__", [](const OpaqueValue& self) { return concat("<keyway.Opaque ", self.value.type_name(), ">"); });
}

}  // namespace keyway::python
