// keyway._core, and its functions for plugins, threads, devices and gradients.
#include <keyway/autograd.h>
#include <keyway/container_traits.h>
#include <keyway/parallel.h>
#include <keyway/plugin.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "checks.h"
#include "devices.h"
#include "errors.h"
#include "guards.h"
#include "model_calls.h"
#include "numpy_arrays.h"
#include "operator_object.h"
#include "registrations.h"
#include "small_types.h"
#include "symbolic.h"
#include "tensor_object.h"
#include "torch_entry.h"
#include "torch_recorder.h"
#include "values.h"

namespace keyway::python {
namespace {

void bind_plugins(nb::module_& module) {
  nb::class_<Plugin>(module, "Plugin", "A loaded plugin. Dropping this object does not unload it.")
      .def_prop_ro("name", &Plugin::name, "The name that it gives itself.")
      .def_prop_ro(
          "path", [](const Plugin& self) { return to_python(self.path()); }, "The file that it came from.")
      .def_prop_ro(
          "is_loaded", [](const Plugin& self) { return in_keyway([&] { return self.is_loaded(); }); },
          "False after `unload`.")
      .def("unload", &Plugin::unload, nb::call_guard<WithoutGil>(),
           "Removes its operators and kernels. Its tensors stay safe to hold and to drop.")
      .def("__repr__", [](const Plugin& self) { return concat("<keyway.Plugin ", self.name(), ">"); });
  module.def("load_plugin", [](const nb::bytes& path) {
    return in_keyway([file = std::string(path.c_str(), path.size())] { return load_plugin(file); });
  });
  module.def("list_plugins", list_plugins, nb::call_guard<WithoutGil>());
  module.def("load_default_plugins", [] {
    nb::list failures;
    for (const Error& error : in_keyway(load_default_plugins)) failures.append(exception_for(error));
    return failures;
  });
  module.def("set_num_threads", set_num_threads, nb::arg("count"),
             "Sets the most threads that the CPU's loops use, for the whole process. It takes the place of "
             "`KEYWAY_NUM_THREADS` and `OMP_NUM_THREADS`.");
  module.def("get_num_threads", get_num_threads,
             "The most threads that the CPU's loops use, which is never more than the cores that the process may use.");
  module.def("op_names", [] {
    nb::list names;
    for (const OperatorHandle& op : list_ops()) names.append(op.name());
    return names;
  });
  module.def("overload_names", detail::overload_names);
  module.def("type_names", [] {
    nb::list names;
    for (const TensorTypeId id : list_type_ids()) names.append(id.name());
    return names;
  });
}

Tensor tensor_from(Arguments& arguments, nb::handle object) {
  const IValue value = arguments.take(with_scalars_as_arrays(object));
  if (!value.is_tensor()) fail(ErrorCode::TypeMismatch, "A tensor or an array is needed, not ", value.type_name(), ".");
  return value.to<Tensor>();
}

// Makes an imported copy read-only, since nothing written to it would reach the array.
Tensor read_only_view(const Tensor& copy) {
  auto held = std::make_unique<Tensor>(copy);
  const Memory memory{.data = copy.storage()->data(),
                      .release = [](void* kept) { delete static_cast<Tensor*>(kept); },
                      .context = held.get()};
  Tensor view = Tensor::wrap_read_only(memory, copy.geometry(), copy.dtype(), copy.device());
  std::ignore = held.release();
  return view;
}

// Returns the tensor, and whether the array had to be copied.
nb::object from_dlpack(nb::handle object) {
  Arguments arguments;
  const Tensor tensor = tensor_from(arguments, object);
  const bool copied = arguments.has_copied();
  return nb::make_tuple(arguments.give_back_own(copied ? read_only_view(tensor) : tensor), copied);
}

void bind_tensor_functions(nb::module_& module) {
  using Tensors = std::vector<Tensor>;
  using Named = std::pair<const char*, Tensor (*)(const Tensor&)>;
  module.def("from_dlpack", from_dlpack);
  module.def("is_array", is_array, nb::arg().none());
  for (const auto& [name, function] : {Named{"requires_grad", &requires_grad}, Named{"detach", &detach}}) {
    module.def(name, [function](nb::handle object) {
      Arguments arguments;
      return arguments.give_back_own(
          in_keyway([&, tensor = tensor_from(arguments, object)] { return function(tensor); }));
    });
  }
  module.def("grad", [](const nb::tuple& objects, bool create_graph) {
    const IValue given = value_from(with_scalars_as_arrays(objects));
    const Tensor dy = given.at(2).is_none() ? Tensor() : given.at(2).to<Tensor>();
    const Tensors gradients = in_keyway(
        [&] { return grad(given.at(0).to<Tensor>(), given.at(1).to<Tensors>(), dy, {.create_graph = create_graph}); });
    wait_for_shared_gpus();
    return to_python(gradients);
  });
  module.def("synchronize", [](Device device) { synchronize(device); }, nb::call_guard<WithoutGil>());
  module.def("current_stream",
             [](Device device) { return reinterpret_cast<uintptr_t>(current_stream(device).handle()); });
}

}  // namespace
}  // namespace keyway::python

NB_MODULE(_core, module) {
  using namespace keyway::python;
  nb::set_leak_warnings(false);  // the registry keeps Python's kernels to the end, on purpose
  module.attr("version") = KEYWAY_VERSION;
  prepare_numpy_arrays();
  bind_errors();
  bind_small_types(module);
  bind_tensor(module);
  bind_operator(module);
  bind_guards(module);
  bind_checks(module);
  bind_trace(module);
  bind_compare(module);
  bind_devices(module);
  bind_model_calls(module);
  bind_registrations(module);
  bind_symbolic(module);
  bind_torch_recorder(module);
  bind_torch_entries(module);
  bind_plugins(module);
  bind_tensor_functions(module);
}
